"""Read the named parts of a message into a typed record."""

from collections.abc import Mapping


class Parts:
    """A subclass declares the parts that its module reads, each as `str` or `bool`.

    A part that the message lacks is "" or False. A `bool` says only whether the part is there.
    """

    def __init__(self, values: Mapping[str, str]) -> None:
        for name, kind in type(self).__annotations__.items():
            setattr(self, name, kind(values.get(name, "")))
