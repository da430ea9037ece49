"""The ways in which a log reaches us. Each takes clean text and returns the bytes of a file."""

import codecs
import html
import json
import textwrap


def _prefixed(prefix):
    return lambda text: "".join(f"{prefix}{line}\n" for line in text.split("\n")).encode()


def _coloured(text):
    text = text.replace("error:", "\x1b[01;31m\x1b[Kerror:\x1b[m\x1b[K")
    return "".join(f"\x1b[1m{line}\x1b[0m\n" for line in text.split("\n")).encode()


def _notebook(text):
    output = {"name": "stdout", "output_type": "stream", "text": text.splitlines(keepends=True)}
    cell = {"cell_type": "code", "outputs": [output], "source": ["raise ImportError('typed')\n"]}
    return json.dumps({"cells": [cell], "nbformat": 4}, indent=1).encode()


def _ansible_json(text):
    result = {"rc": 1, "stderr": text, "stderr_lines": text.split("\n"), "stdout": ""}
    return f"TASK [Build] ****\nfatal: [host]: FAILED! => {json.dumps(result)}\n".encode()


def _ansible_yaml(text):
    block = textwrap.indent(text, "    ")
    return (
        f"TASK [Build] ****\nfatal: [host]: FAILED! => \n  rc: 1\n  stderr: |-\n{block}\n".encode()
    )


def _cut_at(width):
    def cut(text):
        rows = (
            line[at : at + width]
            for line in text.split("\n")
            for at in range(0, len(line) or 1, width)
        )
        return "\n".join(rows).encode()

    return cut


def _wrapped(text):
    options = {"width": 78, "break_long_words": False, "break_on_hyphens": False}
    return "\n".join(textwrap.fill(line, **options) for line in text.split("\n")).encode()


# These keep every line's number.
DECORATIONS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "colour": _coloured,
    "actions": _prefixed("2025-02-05T16:10:20.3181330Z "),
    "gh-run-view": _prefixed("build (3.12)\tInstall\t2025-02-05T16:10:20.3181330Z "),
    "gitlab": _prefixed("2025-02-05T16:10:20.318133Z 01E "),
    "jenkins": _prefixed("[2025-02-05T16:10:20.318Z] "),
    "jenkins-clock": _prefixed("16:10:20 "),
    "buildkit": _prefixed("#14 3.019 "),
    "compose": _prefixed("trainer-1  | "),
    "rank": _prefixed("[rank3]: "),
    "mpirun": _prefixed("[1,0]<stderr>:"),
    "mail": _prefixed("> > "),
    "progress": _prefixed(" 10%|#\r 90%|#########\r"),
    "html": lambda text: f"<html><body><pre class='log'>{html.escape(text)}</pre></body>".encode(),
}

# These keep every line whole, but move it.
ENCODINGS = {
    "markdown": lambda text: (
        f"My build fails, and I do not see why:\n\n```\n{text}\n```\n\nThanks!\n".encode()
    ),
    "json": lambda text: json.dumps({"id": 7, "body": text}, indent=2).encode(),
    "json-html": lambda text: json.dumps({"body": f"<pre>{html.escape(text)}</pre>"}).encode(),
    "json-lines": lambda text: "".join(
        json.dumps({"log": f"{line}\n", "stream": "stderr"}) + "\n" for line in text.split("\n")
    ).encode(),
    "html-breaks": lambda text: f"<p>{html.escape(text).replace(chr(10), '<br>')}</p>".encode(),
    "notebook": _notebook,
    "ansible-json": _ansible_json,
    "ansible-yaml": _ansible_yaml,
    "old-mac": lambda text: text.replace("\n", "\r").encode(),
    "repeated": lambda text: f"{text}\n{text}\n".encode(),
}

# These lose where lines end, which can only be guessed back.
DAMAGE = {
    "flattened": lambda text: " ".join(text.split()).encode(),
    "cut-at-80": _cut_at(80),
    "word-wrapped": _wrapped,
    "unindented": lambda text: "\n".join(line.strip() for line in text.split("\n")).encode(),
}
