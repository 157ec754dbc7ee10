"""Where the space went: the file's parts, what to do about them, and how they grew."""
