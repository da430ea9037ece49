"""Typed records of a message's parts."""

import ast
import re
from pathlib import Path

import buildmedic
from buildmedic.catalog.registry import PROBLEM_FILES
from buildmedic.model.parts import Parts

SOURCE = Path(buildmedic.__file__).parent


def test_an_absent_part_is_empty_and_a_flag_is_a_bool():
    class Loader(Parts):
        library: str
        version: str
        musl: bool
        apple: bool

    parts = Loader({"library": "libz.so", "musl": "ld-musl", "other": "x"})
    assert vars(parts) == {"library": "libz.so", "version": "", "musl": True, "apple": False}


def list_written_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in (
            "with_values",
            "as_problem",
        ):
            yield from (keyword.arg for keyword in node.keywords)
        elif isinstance(node, ast.Dict):
            yield from (key.value for key in node.keys if isinstance(key, ast.Constant))


def test_every_part_that_code_reads_is_written_by_a_rule_or_by_code():
    rules = "\n".join(path.read_text("utf-8") for path in PROBLEM_FILES.glob("*.toml"))
    written = set(re.findall(r"\(\?P<(\w+)>", rules))
    for table in re.findall(r"(?m)^values = \{(.*)\}", rules):
        written.update(re.findall(r"(\w+) = ", table))
    read = set()
    for path in SOURCE.rglob("*.py"):
        text = path.read_text("utf-8")
        if "values" not in text:
            continue
        tree = ast.parse(text)
        written.update(list_written_names(tree))
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and "Parts" in map(ast.unparse, node.bases):
                read |= {(path.name, field.target.id) for field in node.body}
    assert len(read) > 100
    assert [(file, name) for file, name in sorted(read) if name not in written] == []
