"""Stored runs, and what they show over time: new failures, flaky tests and slower steps."""
