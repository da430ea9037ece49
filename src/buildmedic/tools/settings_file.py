"""Add a setting to the text of a project's TOML file, keeping its comments and layout."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Value = bool | str | list[str] | dict[str, str]


class Setting(NamedTuple):
    file: str
    table: tuple[str, ...]
    key: str
    value: Value
    """A list or table is merged into the present one."""
    command: tuple[str, ...] = ()
    """The tool's own command for this edit, if it has one."""

    @property
    def lines(self) -> list[str]:
        """The setting as a table of its own."""
        return [f"[{'.'.join(map(_key, self.table))}]", f"{_key(self.key)} = {_toml(self.value)}"]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _toml(value: Value) -> str:
    import json

    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(k)} = {_toml(v)}" for k, v in value.items()) + " }"
    return json.dumps(value)


def add_setting(text: str, setting: Setting) -> str:
    """Return the edited text. Raises ValueError if it is not TOML, or has another type there."""
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    crlf, bom = "\r\n" in text, "\ufeff" if text.startswith("\ufeff") else ""
    text = text.removeprefix(bom).replace("\r\n", "\n")
    try:
        document = tomlkit.parse(text)
        table: Any = document
        for name in setting.table:
            table = table.get(name) if isinstance(table, Mapping) else None
        if table is None:
            text = "\n".join([*([text.removesuffix("\n"), ""] if text else []), *setting.lines, ""])
        else:
            _merge(table, setting.key, setting.value)
            text = tomlkit.dumps(document)
        tomlkit.parse(text)
    except (TOMLKitError, TypeError, AttributeError) as error:
        raise ValueError(str(error)) from None
    return bom + (text.replace("\n", "\r\n") if crlf else text)


def _merge(table: Any, key: str, value: Value) -> None:
    import tomlkit

    old = table.get(key)
    if isinstance(value, list) and isinstance(old, Sequence) and not isinstance(old, str):
        table[key].extend(item for item in value if item not in old)
    elif isinstance(value, dict) and isinstance(old, Mapping):
        table[key].update(value)
    elif old is not True:
        table[key] = tomlkit.value(_toml(value))


def make_diff(file: str, old: str, new: str) -> str:
    """Return a unified diff that `patch -p1` and `git apply` accept."""
    from difflib import unified_diff

    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old, new))
    lines = unified_diff(before, after, f"a/{file}", f"b/{file}", n=2)
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
