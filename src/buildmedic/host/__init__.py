"""Probes of the live machine. They return facts, never findings."""
