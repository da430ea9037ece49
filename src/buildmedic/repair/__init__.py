"""The watched run, applying fixes, and the loop that retries."""
