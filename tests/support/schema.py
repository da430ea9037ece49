"""Hold a report to the JSON Schema that ships in the package."""

import json
from functools import cache
from importlib.resources import files

from jsonschema import Draft202012Validator

from buildmedic import Report


def shipped_schema():
    return json.loads(files("buildmedic").joinpath("report.schema.json").read_text("utf-8"))


def _closed(schema):
    """Readers must allow new fields, but we may not write one that the schema does not describe."""
    if isinstance(schema, list):
        return [_closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {key: _closed(value) for key, value in schema.items()}
    if "required" in schema and "properties" in schema:
        closed["additionalProperties"] = False
    return closed


@cache
def _validator():
    return Draft202012Validator(_closed(shipped_schema()))


def _not_json(constant):
    raise AssertionError(f"{constant} is not JSON")


def valid_report(report):
    """Check a `Report`, the text of `--json` or its parsed form, and return the parsed form."""
    if isinstance(report, Report):
        report = report.to_json()
    text = report if isinstance(report, str | bytes) else json.dumps(report)
    document = json.loads(text, parse_constant=_not_json)
    faults = [f"{e.json_path}: {e.message[:200]}" for e in _validator().iter_errors(document)]
    assert not faults, "\n".join(["the report breaks report.schema.json", *faults[:10]])
    return document
