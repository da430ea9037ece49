"""Dated facts about packages and releases. Each lookup answers None past its table's last row.

A table is a text file under `data/`, read the first time something asks for it.
"""
