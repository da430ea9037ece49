"""From source to wheels that are shown to work, for each of several interpreters."""
