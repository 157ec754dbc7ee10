"""What the files beside the store hold, compared with it. Nothing here writes to the home."""
