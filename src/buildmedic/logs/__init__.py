"""Reads a build log, however it was saved or pasted, into lines, messages and facts."""
