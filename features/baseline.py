"""What was learned of a vehicle or a network, and its file: JSON with `format`, `version` and all fields by name."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from capture.errors import InputError
from features.network.baseline import NetworkBaseline
from features.vehicle.baseline import BusBaseline, id_tag, id_text

FORMAT = "gatewayd-baseline"
VERSION = 3
MAX_FILE_BYTES = 1 << 26

_fields: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


@dataclasses.dataclass(frozen=True)
class Baseline:
    buses: dict[str, BusBaseline]
    network: NetworkBaseline | None = None

    def fitted_to(self, buses: Sequence[str]) -> "Baseline":
        """Buses go by name, but a baseline of one bus also fits a source of one bus with another name."""
        if len(buses) == len(self.buses) == 1:
            return Baseline(dict(zip(buses, self.buses.values(), strict=True)), self.network)
        return self


def dump_baseline(baseline: Baseline) -> str:
    return json.dumps({"format": FORMAT, "version": VERSION, **_plain(baseline)}, separators=(",", ":"))


def load_baseline(path: Path) -> Baseline:
    try:
        with path.open("rb") as file:
            document = json.loads(file.read(MAX_FILE_BYTES))
        if document["format"] != FORMAT:
            raise ValueError(f"its format is {document['format']!r}")
        if document["version"] != VERSION:
            advice = "upgrade gatewayd" if document["version"] > VERSION else "learn it again"
            raise InputError(
                f"{path}: baseline format {document['version']}, but this release reads {VERSION}; {advice}"
            )
        baseline: Baseline = _typed(document, Baseline)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; `gatewayd learn` makes a baseline") from error
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: damaged, or not a baseline from `gatewayd learn` ({error})") from error
    return baseline


def _plain(part: Any) -> Any:
    if dataclasses.is_dataclass(part) or hasattr(part, "_fields"):
        return {name: _plain(getattr(part, name)) for name in _fields(type(part))}
    if isinstance(part, dict):
        return {key if isinstance(key, str) else id_text(key): _plain(value) for key, value in part.items()}
    return list(map(_plain, part)) if isinstance(part, tuple) else part


def _typed(value: Any, kind: Any) -> Any:
    if kind in (int, float, bool, str):
        if type(value) is not kind and (type(value), kind) != (int, float):
            raise TypeError(f"{str(value)[:20]!r} is not of type {kind.__name__}")
        return kind(value)
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None if value is None else _typed(value, arguments[0])
    if origin is tuple:
        return tuple(_typed(item, arguments[0]) for item in value)
    if origin is dict:
        return {key if arguments[0] is str else id_tag(key): _typed(one, arguments[1]) for key, one in value.items()}
    return kind(**{name: _typed(value[name], part) for name, part in _fields(kind).items()})
