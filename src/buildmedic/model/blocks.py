"""Shapes for what a command shows beside its findings, so that every format can draw them."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Fields:
    title: str
    rows: tuple[tuple[str, str], ...]
    kind: Literal["fields"] = "fields"


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    kind: Literal["table"] = "table"


@dataclass(frozen=True, slots=True)
class Bar:
    label: str
    amount: float
    text: str
    """The amount in words, with its unit."""


@dataclass(frozen=True, slots=True)
class Bars:
    title: str
    bars: tuple[Bar, ...]
    kind: Literal["bars"] = "bars"


@dataclass(frozen=True, slots=True)
class Node:
    text: str
    children: tuple["Node", ...] = ()


@dataclass(frozen=True, slots=True)
class Tree:
    title: str
    nodes: tuple[Node, ...]
    kind: Literal["tree"] = "tree"


Block = Fields | Table | Bars | Tree
