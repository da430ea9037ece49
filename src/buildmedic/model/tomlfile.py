"""Read a TOML file as people save it: with a byte-order mark, as UTF-16, or with old line ends."""

import codecs
import sys
from pathlib import Path
from typing import Any

from buildmedic.model.errors import InputError


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return parse_toml(decode_document(path.read_bytes()), path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def decode_document(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
