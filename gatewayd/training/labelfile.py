"""Reads a label file: a table with a row for each attack in a recording, or for a recording with none."""

import ipaddress
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from capture.errors import InputError
from features.vehicle.baseline import id_tag
from gatewayd.synthetic.episode import Episode
from gatewayd.tables.cells import folded, key
from gatewayd.tables.files import open_tables
from gatewayd.tables.layouts import BENIGN_LABELS
from gatewayd.tables.times import seconds_of

COLUMNS = {  # each with the keys that it may have
    "file": ("file",),
    "family": ("family", "label"),
    "start": ("start",),
    "end": ("end",),
    "attackers": ("attackers", "attacker", "attackeraddresses"),
    "victims": ("victims", "victim", "victimaddresses"),
    "can_id": ("canid",),
    "network": ("network", "vehicle"),
    "baseline": ("baseline",),
}
NO_ADDRESS = re.compile(r"many|any|\*|-|", re.IGNORECASE)
MAC_ADDRESS = re.compile(r"([0-9a-f]{2}[:-]){5}[0-9a-f]{2}", re.IGNORECASE)


@dataclass
class Capture:
    name: str
    path: Path
    network: str
    baseline: Path | None
    episodes: list[Episode] = field(default_factory=list)


def read_label_file(path: Path) -> list[Capture]:
    """Its paths count from its own folder."""
    table = open_tables([path])[0]
    found = {name: next((one for one in keys if one in table.columns), None) for name, keys in COLUMNS.items()}
    for name in ("file", "family"):
        table.find(found[name] or name, "a label file needs")
    present = {name: column for name, column in found.items() if column}
    chunks = list(table.chunks([], list(present.values())))
    if not chunks:
        raise InputError(f"{path}: names no recording")
    places = np.concatenate([chunk.places for chunk in chunks])
    cells = {name: np.full(len(places), "", object) for name in COLUMNS}
    cells |= {name: np.concatenate([chunk.texts[column] for chunk in chunks]) for name, column in present.items()}
    starts, ends = (
        seconds_of(np.concatenate([cells["start"], cells["end"]]), str(path), order_only=False).reshape(2, -1).tolist()
    )
    captures: dict[Path, Capture] = {}
    for number, place in enumerate(places):
        row = {name: values[number].strip() for name, values in cells.items()}
        if not row["file"] or not row["family"]:
            raise InputError(f"{table.where(place)}: needs a file and a family")
        file, baseline = path.parent / row["file"], path.parent / row["baseline"] if row["baseline"] else None
        capture = captures.setdefault(
            file.resolve(), Capture(row["file"], file, folded(row["network"]) or row["file"], baseline)
        )
        if not re.fullmatch(BENIGN_LABELS, key(row["family"])):
            try:
                capture.episodes.append(_episode(row, starts[number], ends[number]))
            except ValueError as error:
                raise InputError(f"{table.where(place)}: {error}") from error
    return list(captures.values())


def _episode(row: dict[str, str], start_s: float, end_s: float) -> Episode:
    """Its kind is that of the windows that show it. On CAN, one with no ID shows in the bus's."""
    if start_s > end_s:
        raise ValueError("the attack ends before it starts")
    times = (0.0 if math.isnan(start_s) else start_s, math.inf if math.isnan(end_s) else end_s)
    if row["can_id"]:
        return Episode(row["family"], "id", *times, tag=id_tag(row["can_id"]))
    attackers, victims = _networks(row["attackers"]), _networks(row["victims"])
    kind = "source" if "/" in "".join(victims) else "pair"
    if key(row["family"]) in ("dos", "ddos") and (not attackers or "/" in attackers[0]):
        kind = "destination"
    if key(row["family"]) == "spoofing" and (station := MAC_ADDRESS.search(row["attackers"])):
        kind, attackers = "station", (*attackers, station[0].lower().replace("-", ":"))
    elif not attackers and MAC_ADDRESS.search(row["attackers"]):
        kind = ""  # only a spoofer has a window by its MAC address
    return Episode(row["family"], kind, *times, attackers, victims)


def _networks(cell: str) -> tuple[str, ...]:
    names = [
        name for name in re.split(r"[;,\s]+", cell) if not (NO_ADDRESS.fullmatch(name) or MAC_ADDRESS.fullmatch(name))
    ]
    return tuple(
        str(ipaddress.ip_network(name, strict=False) if "/" in name else ipaddress.ip_address(name)) for name in names
    )


def captures_among(paths: Sequence[Path], labels: Path, baseline: Path | None) -> list[Capture]:
    """The labelled recordings that these paths name, or that lie in these folders."""
    captures = read_label_file(labels)
    chosen: dict[Path, Capture] = {}
    for path in paths:
        own = [capture for capture in captures if capture.path.resolve().is_relative_to(path.resolve())]
        namesakes = [
            capture for capture in captures if Path(capture.name).name == path.name and not capture.path.exists()
        ]
        if not own and len(namesakes) != 1:
            raise InputError(f"{path}: has no row in {labels}; label it, if only as Benign")
        for capture in own or [replace(namesakes[0], path=path)]:
            chosen[capture.path.resolve()] = replace(capture, baseline=capture.baseline or baseline)
    return list(chosen.values())
