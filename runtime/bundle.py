"""A bundle is a model as data: one zip file of a JSON manifest and plain number tables. No pickle, no code.

manifest.json       format, version, name, domain, provenance, and for each detector its kind, classes,
                    threshold, gate, link, features (name, version, usual value) and the shapes of its tables
<n>/<table>         detector n's tables, as little-endian numbers: the forest's nodes, trees, leaves and base,
                    and `questions` and `answers`, rows with the outputs that the training library gave
"""

import hashlib
import io
import json
import math
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from capture.errors import InputError
from features.schema import SCHEMAS, Schema
from runtime.forest import Forest

FORMAT = "gatewayd-bundle"
VERSION = 1
MAX_BYTES = 1 << 26  # packed or unpacked
MAX_DETECTORS = 64
MAX_QUESTIONS = 256
TOLERANCE = 1e-5
TABLES = {"nodes": "<i4", "trees": "<i4", "leaves": "<f8", "base": "<f8", "questions": "<f4", "answers": "<f8"}
BENIGN = "Benign"


class Gate(NamedTuple):
    """Windows with less than this in one feature are benign, and the forest is not asked.

    A forest has seen no attack there, so it could only guess.
    """

    feature: int  # among the detector's own
    least: float


@dataclass(frozen=True)
class Detector:
    """A forest that judges the windows of one kind of entity."""

    kind: str
    classes: tuple[str, ...]  # BENIGN, then families
    threshold: float  # on the score, which is 1 - P(benign)
    columns: NDArray[np.int32]  # where its features are in the schema's rows
    usual: NDArray[np.float32]  # each feature's median in benign training traffic
    forest: Forest
    questions: NDArray[np.float32]
    answers: NDArray[np.float64]
    gate: Gate | None = None

    def __post_init__(self) -> None:
        outputs = len(self.forest.base)
        if self.classes[:1] != (BENIGN,) or len(self.classes) != max(outputs, 2) or not 0 < self.threshold <= 1:
            raise ValueError("a detector's classes or threshold do not fit its forest")
        if self.gate and not (0 <= self.gate.feature < len(self.columns) and math.isfinite(self.gate.least)):
            raise ValueError("a detector's gate is out of range")
        if self.questions.ndim != 2 or not 0 < len(self.questions) <= MAX_QUESTIONS:
            raise ValueError(f"a detector needs 1 to {MAX_QUESTIONS} known answers")
        given = self.forest.predict(self.questions)
        if given.shape != self.answers.shape or not np.allclose(given, self.answers, rtol=0, atol=TOLERANCE):
            raise ValueError("a forest does not give its known answers")


@dataclass(frozen=True)
class Bundle:
    name: str
    schema: Schema
    detectors: tuple[Detector, ...]
    provenance: dict[str, Any]

    @cached_property
    def label(self) -> str:
        """Names this model in incidents, and changes whenever its verdicts could."""
        digest = hashlib.blake2s(digest_size=4)
        for detector in self.detectors:
            digest.update(repr((detector.kind, detector.classes, detector.threshold, detector.gate)).encode())
            for table in (detector.columns, detector.forest.nodes, detector.forest.leaves, detector.forest.base):
                digest.update(table.tobytes())
        return f"{self.name}-{digest.hexdigest()}"

    def to_bytes(self) -> bytes:
        files: dict[str, bytes] = {}
        entries = []
        for number, detector in enumerate(self.detectors):
            tables = {name: (vars(detector.forest) | vars(detector))[name] for name in TABLES}
            files |= {f"{number}/{name}": table.astype(TABLES[name]).tobytes() for name, table in tables.items()}
            columns = [self.schema.columns[index] for index in detector.columns]
            entries.append(
                {
                    "kind": detector.kind,
                    "classes": detector.classes,
                    "threshold": detector.threshold,
                    "gate": detector.gate and detector.gate._asdict(),
                    "link": detector.forest.link,
                    "features": [
                        {"name": column.name, "version": column.feature.version, "usual": json_number(usual)}
                        for column, usual in zip(columns, detector.usual, strict=True)
                    ],
                    "shapes": {name: table.shape for name, table in tables.items()},
                }
            )
        manifest = {"format": FORMAT, "version": VERSION, "name": self.name, "domain": self.schema.domain}
        manifest |= {"provenance": self.provenance, "detectors": entries}
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, content in {"manifest.json": json.dumps(manifest, indent=1).encode(), **files}.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # undated: reproducible
        return packed.getvalue()

    @classmethod
    def load(cls, path: Path) -> "Bundle":
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ValueError(f"it is over {MAX_BYTES >> 20} MiB")
            with zipfile.ZipFile(path) as archive:
                return _read(archive)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except OSError as error:
            raise InputError(f"{path}: {error.strerror or error}") from error
        except (
            *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),
            *(ValueError, LookupError, TypeError, OverflowError),
        ) as error:
            raise InputError(f"{path}: damaged, or not a gatewayd bundle ({error})") from error


def json_number(value: float | np.floating) -> float | None:
    """Six significant digits, and null for NaN, which JSON lacks."""
    return float(f"{value:.6g}") if math.isfinite(value) else None


def _read(archive: zipfile.ZipFile) -> Bundle:
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise ValueError(f"it unpacks to over {MAX_BYTES >> 20} MiB")
    manifest = json.loads(_member(archive, "manifest.json"))
    if manifest["format"] != FORMAT:
        raise ValueError(f"its format is {manifest['format']!r}")
    if manifest["version"] != VERSION:
        raise InputError(f"bundle format {manifest['version']!r}, but this release reads {VERSION}; upgrade gatewayd")
    if not 0 < len(manifest["detectors"]) <= MAX_DETECTORS or not str(manifest["name"]).isprintable():
        raise ValueError(f"it needs a printable name and 1 to {MAX_DETECTORS} detectors")
    schema = SCHEMAS[manifest["domain"]]
    detectors = tuple(
        _read_detector(archive, number, entry, schema) for number, entry in enumerate(manifest["detectors"])
    )
    return Bundle(str(manifest["name"]), schema, detectors, dict(manifest["provenance"]))


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others inflate unbounded
        raise ValueError(f"{name} is neither stored nor deflated")
    with archive.open(member) as file:
        return file.read(member.file_size)


def _read_detector(archive: zipfile.ZipFile, number: int, entry: dict[str, Any], schema: Schema) -> Detector:
    supplied = {(column.name, column.feature.version) for column in schema.columns}
    for feature in entry["features"]:
        if (feature["name"], feature["version"]) not in supplied:
            raise InputError(
                f"needs feature {feature['name']!r} version {feature['version']!r}, which this release lacks"
            )
    if entry["kind"] not in schema.kinds:
        raise ValueError(f"{schema.domain} has no windows of kind {entry['kind']!r}")
    nodes, trees, leaves, base, questions, answers = (
        np.frombuffer(_member(archive, f"{number}/{name}"), dtype).reshape(entry["shapes"][name])
        for name, dtype in TABLES.items()
    )
    return Detector(
        entry["kind"],
        tuple(map(str, entry["classes"])),
        float(entry["threshold"]),
        np.array([schema.index[feature["name"]] for feature in entry["features"]], np.int32),
        np.array([feature["usual"] for feature in entry["features"]], np.float32),
        Forest(nodes, trees, leaves, base, len(entry["features"]), entry["link"]),
        questions,
        answers,
        Gate(int(entry["gate"]["feature"]), float(entry["gate"]["least"])) if entry["gate"] else None,
    )
