"""The report for programs."""

import json

from buildmedic.model import Report
from buildmedic.render import Style


def render(report: Report, style: Style) -> str:
    return json.dumps(report.to_json(), indent=2) + "\n"
