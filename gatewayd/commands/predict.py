"""`gatewayd predict`: one row out for each row in."""

import csv
import json
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from capture.errors import InputError
from gatewayd import api
from gatewayd.log import log
from gatewayd.tables.cells import inert, translated
from gatewayd.tables.files import table_files
from gatewayd.terminal import plural, progress_bar
from gatewayd.writing import replacing


def main(arguments: Namespace) -> bool:
    if arguments.output.suffix.lower() in (".parquet", ".gz", ".xz", ".bz2", ".zip", ".json"):
        raise InputError(f"{arguments.output}: predictions are written as plain CSV; name a .csv file")
    model = api.load(arguments.bundle)
    keep = list(dict.fromkeys(name.strip() for names in arguments.keep for name in names.split(",") if name.strip()))
    header = [*keep, "prediction", "score", *(f"p_{name}" for name in model.classes)]
    counts: Counter[str] = Counter()
    with (
        replacing(
            arguments.output, [arguments.bundle, *(file for path in arguments.files for file in table_files(path))]
        ) as draft,
        draft.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
        progress_bar() as show,
    ):
        table = csv.writer(file, lineterminator="\n")
        table.writerow(map(inert, header + ["why", "explanation"] * arguments.explain))
        for part in model.predict_in_parts(arguments.files, explain=arguments.explain, keep=keep, progress=show):
            table.writerows(zip(*_columns(part, keep, arguments.explain), strict=True))
            counts.update(part.labels)
    log.info(
        "%s", plural(counts.total(), "row") + "".join(f"; {count:,} {name}" for name, count in counts.most_common(8))
    )
    return True


def _columns(part: api.Predictions, keep: list[str], explained: bool) -> list[Iterable[Any]]:
    columns: list[Iterable[Any]] = [translated(part.kept[name], inert) for name in keep]
    columns.append(np.array(list(map(inert, part.classes)), object)[part.picked])
    columns += [translated(numbers.round(6), repr) for numbers in (part.scores, *part.probabilities.T)]
    if explained:
        found = [part.explanations.get(row) for row in range(len(part.picked))]
        columns.append(one and inert("; ".join(map(_reason, one["why"]))) for one in found)
        columns.append(one and json.dumps(one) for one in found)
    return columns


def _reason(reason: dict[str, Any]) -> str:
    value, usual = (
        f"{one:g}" if isinstance(one, float) else one or "missing or new" for one in (reason["value"], reason["usual"])
    )
    return f"{reason['feature']} is {value} (usual: {usual})"
