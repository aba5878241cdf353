"""Writes the docs' tables from the declarations of settings and features: `./dev docs`."""

import dataclasses
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from features.schema import CAN, IP
from gatewayd.commands.flags import choices_of
from gatewayd.config import Can, Config, Mqtt, Source
from gatewayd.options import Evaluating, Reading, Training
from gatewayd.rules import Rule

PAGES = sorted(Path(__file__).parents[1].glob("docs/*.md"))


def settings(section):
    yield "Key", "Default", "Meaning"
    for field in filter(lambda field: field.metadata, dataclasses.fields(section)):
        about, default = field.metadata["about"], field.default
        if within := field.metadata["within"]:
            about += f" From {within[0]:,} to {within[1]:,}."
        if get_origin(field.type) is Literal:
            about += f" One of {', '.join(f'`{choice}`' for choice in get_args(field.type))}."
        shown = "required" if default is dataclasses.MISSING else "" if default in (None, ()) else f"`{default}`"
        yield f"`{field.name}`", shown.lower(), about


def options(section):
    yield "Option", "Default", "Meaning"
    for field in dataclasses.fields(section):
        about, default, flag = field.metadata["about"], field.default, field.name.replace("_", "-")
        if choices := choices_of(field.type):
            about += f" From {', '.join(f'`{choice}`' for choice in choices)}."
        shown = ",".join(default) if isinstance(default, tuple) else "on" if default is True else default
        yield (
            f"`--{'[no-]' * (default is True)}{flag}`",
            "" if shown in (None, "") or shown is False else f"`{shown}`",
            about,
        )


def features(schema):
    yield "Feature", "Unit", "Meaning"
    yield from ((f"`{feature.name}`", feature.unit, feature.words) for feature in schema.features)


def gauges(schema):
    yield "Gauge", "Unit", "Meaning"
    yield from ((f"`{gauge.name}`", gauge.unit, gauge.words) for gauge in schema.gauges)


def up_to_date(text):
    """Fills whatever lies between `<!-- table NAME -->` and `<!-- end -->`."""
    tables = {section.__name__.lower(): settings(section) for section in (Config, Source, Can, Mqtt, Rule)}
    tables |= {section.__name__.lower(): options(section) for section in (Reading, Training, Evaluating)}
    tables |= {f"{schema.domain}-features": features(schema) for schema in (IP, CAN)}
    tables |= {f"{schema.domain}-gauges": gauges(schema) for schema in (IP, CAN)}

    def fill(match):
        header, *rows = (f"| {' | '.join(row)} |" for row in tables[match[1]])
        return "\n".join([f"<!-- table {match[1]} -->", header, "|---|---|---|", *rows, "<!-- end -->"])

    return re.sub(r"<!-- table (\S+) -->.*?<!-- end -->", fill, text, flags=re.DOTALL)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(up_to_date(page.read_text(encoding="utf-8")), encoding="utf-8")
