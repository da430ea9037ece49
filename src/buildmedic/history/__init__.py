"""Stored runs, and what they show over time: new failures, flaky tests and slower steps."""

from importlib.util import find_spec

from buildmedic.model import UsageError

# A Python compiled by hand lacks it if SQLite's headers were missing. Only history needs it.
if find_spec("_sqlite3") is None and find_spec("_sqlite3_cffi") is None:
    raise UsageError("history needs the sqlite3 module, and this Python was built without it")
