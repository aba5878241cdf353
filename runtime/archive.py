"""A bundle's file: a zip of one JSON manifest, plain number tables and ONNX graphs. No pickle, no code.

The manifest has `format`, `version` and the fields of Bundle, and under it those of its parts, by name. In place of
a table it has {"file", "type", "shape"}, for a member of little-endian numbers; in place of a graph, {"file"}.
So the field names of Bundle, Detector, Model and their parts are the format: changing one needs a new version.
"""

import dataclasses
import hashlib
import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capture.errors import InputError
from runtime.bundle import Bundle, Detector, Gate, Input, Order, Screen
from runtime.forest import Forest
from runtime.model import Known, Member, Model
from runtime.network import Network

FORMAT = "gatewayd-bundle"
VERSION = 1
MAX_BYTES = 1 << 28  # packed or unpacked
MAX_MANIFEST_BYTES = 1 << 24
MANIFEST = "manifest.json"


def pack(bundle: Bundle) -> bytes:
    """The same bundle always gives the same bytes."""
    files: dict[bytes, str] = {}  # by content, so that a part that is used twice is stored once

    def plain(part: Any) -> Any:
        if isinstance(part, bytes):
            return {"file": files.setdefault(part, f"{len(files)}.onnx")}
        if isinstance(part, np.ndarray):
            table = part.astype(part.dtype.newbyteorder("<"))
            name = files.setdefault(table.tobytes(), f"{len(files)}.bin")
            return {"file": name, "type": table.dtype.str, "shape": table.shape}
        if dataclasses.is_dataclass(part):
            return {field.name: plain(getattr(part, field.name)) for field in dataclasses.fields(part)}
        if hasattr(part, "_asdict"):
            return {name: plain(value) for name, value in part._asdict().items()}
        return list(map(plain, part)) if isinstance(part, tuple) else part

    manifest = {"format": FORMAT, "version": VERSION, **plain(bundle)}
    del manifest["digest"]
    members = {MANIFEST: json.dumps(manifest, allow_nan=False).encode()} | {name: data for data, name in files.items()}
    if sum(map(len, members.values())) > MAX_BYTES or len(members[MANIFEST]) > MAX_MANIFEST_BYTES:
        raise InputError(f"the model is over the limit of {MAX_BYTES >> 20} MiB; train on fewer classes or trees")
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def unpack(packed: bytes) -> Bundle:
    """For what `pack` has just made."""
    return _Reader(zipfile.ZipFile(io.BytesIO(packed))).bundle()


def load(path: Path) -> Bundle:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES >> 20} MiB")
        with zipfile.ZipFile(path) as archive:
            return _Reader(archive).bundle()
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),
        *(ValueError, LookupError, TypeError, OverflowError),
    ) as error:
        raise InputError(f"{path}: damaged, or not a gatewayd bundle ({error})") from error


class _Reader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._files: dict[str, bytes] = {}
        self._room = MAX_BYTES

    def bundle(self) -> Bundle:
        if self._archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
            raise ValueError(f"its manifest is over {MAX_MANIFEST_BYTES >> 20} MiB")
        entry = json.loads(self.file(MANIFEST))
        if entry["format"] != FORMAT:
            raise ValueError(f"its format is {entry['format']!r}")
        if entry["version"] != VERSION:
            raise InputError(f"bundle format {entry['version']!r}, but this release reads {VERSION}; upgrade gatewayd")
        detectors = tuple(map(self.detector, entry["detectors"]))
        order = entry["order"]
        digest = hashlib.sha256(json.dumps(entry["detectors"]).encode())
        for name, content in self._files.items():
            digest.update(content if name != MANIFEST else b"")
        return Bundle(
            str(entry["name"]),
            entry["domain"],
            detectors,
            dict(entry["provenance"]),
            str(entry["layout"]),
            _order(order) if order else None,
            digest.hexdigest()[:8],
        )

    def detector(self, entry: dict[str, Any]) -> Detector:
        screen, gate = entry["screen"], entry["gate"]
        return Detector(
            str(entry["kind"]),
            tuple(map(str, entry["classes"])),
            tuple(
                Input(str(one["name"]), _number(one["usual"]), tuple(map(str, one["categories"])), one["version"])
                for one in entry["inputs"]
            ),
            self.model(entry["model"]),
            Screen(self.model(screen["model"]), float(screen["clears"])) if screen else None,
            Gate(int(gate["feature"]), float(gate["least"])) if gate else None,
        )

    def model(self, entry: dict[str, Any]) -> Model:
        weights, bias, leanings = (self.table(entry[name], "<f8") for name in ("weights", "bias", "leanings"))
        members, mlp = tuple(map(self.member, entry["members"])), self.network(entry["mlp"])
        return Model(members, weights, bias, leanings, _number(entry["threshold"]), mlp, bool(entry["vote"]))

    def member(self, entry: dict[str, Any]) -> Member:
        known = entry["known"]
        return Member(
            str(entry["name"]),
            self.table(entry["columns"], "<i4"),
            self.forest(entry["forest"]) if entry["forest"] else None,
            Known(self.table(known["questions"], "<f4"), self.table(known["answers"], "<f8")) if known else None,
            self.network(entry["network"]),
        )

    def forest(self, entry: dict[str, Any]) -> Forest:
        types = {"nodes": "<i4", "trees": "<i4", "leaves": "<f8", "shares": "<f4", "base": "<f8"}
        tables = {name: self.table(entry[name], kind) for name, kind in types.items()}
        return Forest(**tables, feature_count=int(entry["feature_count"]), link=entry["link"])

    def network(self, entry: dict[str, Any] | None) -> Network | None:
        if not entry:
            return None
        questions, answers = (self.table(entry[name], "<f4") for name in ("questions", "answers"))
        return Network(self.file(entry["graph"]["file"]), questions, answers)

    def table(self, entry: dict[str, Any], kind: str) -> NDArray[Any]:
        if entry["type"] != kind:
            raise ValueError(f"{entry['file']} is not of type {kind}")
        return np.frombuffer(self.file(entry["file"]), kind).reshape(entry["shape"])

    def file(self, name: str) -> bytes:
        member = self._archive.getinfo(name)
        self._room -= member.file_size  # at each use, which also bounds the time that checking takes
        if self._room < 0:
            raise ValueError(f"it unpacks to over {MAX_BYTES >> 20} MiB")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others inflate unbounded
            raise ValueError(f"{name} is neither stored nor deflated")
        if name not in self._files:
            with self._archive.open(member) as file:
                self._files[name] = file.read(member.file_size)
        return self._files[name]


def _order(entry: dict[str, Any]) -> Order:
    first, *more = map(str, entry["time"])
    return Order((first, *more), tuple(map(str, entry["entity"])), bool(entry["cic_clock"]))


def _number(value: Any) -> float | None:
    return None if value is None else float(value)
