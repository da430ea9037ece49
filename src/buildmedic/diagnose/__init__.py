"""Turns facts into ranked findings. Nothing else makes one."""
