"""Every change to the store is a job: plan it, run it, and take a receipt. See `base.Job`."""
