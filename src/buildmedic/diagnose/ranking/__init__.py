"""From the errors in a log to its root cause, by ordered decisions and not by weights.

`hits` lists everything that looks like an error. `harmless` strikes out what the build survived.
`choice` picks the root among the rest, and the failures that are independent of it. `wording`
turns those into findings.
"""
