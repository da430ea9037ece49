"""A command whose report and history options may stand in `[tool.buildmedic]`."""

from typing import Any

import click

from buildmedic.diagnose.settings import read_settings


class Configured(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not (ctx.resilient_parsing or {"-h", "--help"} & set(args)):
            settings = read_settings()
            defaults: dict[str, Any] = {}
            for key in ("job",) if "--json" in args else ("job", "format"):
                defaults.update((key, text) for text in settings.texts(key))
            for key in ("db", "output"):
                defaults.update((key, str(path)) for path in settings.paths(key))
            ctx.default_map = defaults
        return super().parse_args(ctx, args)
