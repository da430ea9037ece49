"""A model of a link: what a command line asks for, and what the linker would make of its inputs.

No program named on a line is ever run. What a compiler driver adds is read from its installation.
"""
