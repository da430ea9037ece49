"""The six steps that one interpreter goes through, a module each."""
