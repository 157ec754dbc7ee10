"""What all jobs share. docs/adding-a-job.md shows how the parts fit."""
