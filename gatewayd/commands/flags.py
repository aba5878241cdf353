"""The options of `train` and `evaluate`, as flags."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from gatewayd.options import Evaluating, Reading, Training

KINDS: dict[str, tuple[type, ...]] = {"train": (Reading, Training), "evaluate": (Evaluating, Reading, Training)}
SPELLINGS = {
    "drop": "COL,COL",
    "keep": "COL,COL",
    "entity": "COL,COL",
    "label": "COL",
    "time": "COL,COL",
    "group": "COL",
}


def choices_of(kind: Any) -> tuple[str, ...]:
    if get_origin(kind) is Literal:
        return get_args(kind)
    return tuple(choice for part in get_args(kind) for choice in choices_of(part))


def add_flags(parser: ArgumentParser, command: str) -> None:
    added = set()
    for kind in KINDS[command]:
        group = parser.add_argument_group(str(kind.__doc__).rstrip(".").lower())
        for field in fields(kind):
            if field.name not in added:
                added.add(field.name)
                group.add_argument(f"--{field.name.replace('_', '-')}", help=_help(field), **_form(field))


def _help(field: Field[Any]) -> str:
    default = ",".join(field.default) if isinstance(field.default, tuple) else field.default
    shown = ("on" if default else "") if isinstance(default, bool) else "" if default is None else str(default)
    return str(field.metadata["about"]).replace("`", "") + f" Default: {shown}." * bool(shown)


def _form(field: Field[Any]) -> dict[str, Any]:
    if field.type is bool:
        return {"action": BooleanOptionalAction if field.default else "store_true", "default": None}
    if field.type == tuple[Path, ...]:
        return {"action": "extend", "nargs": "+", "metavar": "INPUT"}
    form: dict[str, Any] = {"metavar": "|".join(choices_of(field.type)) or SPELLINGS.get(field.name)}
    return form | (
        {"action": "extend", "type": lambda text: text.split(",")} if get_origin(field.type) is tuple else {}
    )


def given(arguments: Namespace) -> dict[str, Any]:
    values = {field.name: getattr(arguments, field.name) for kind in KINDS[arguments.command] for field in fields(kind)}
    return {name: value for name, value in values.items() if value is not None}
