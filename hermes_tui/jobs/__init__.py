"""Every change is a job: `engine` plans and runs it, and `registry` lists them all."""
