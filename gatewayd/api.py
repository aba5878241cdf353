"""The Python API: the jobs of `train`, `predict`, `evaluate` and `model inspect`. docs/api.md describes it."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from capture.errors import InputError
from gatewayd.inspection import describe_bundle
from gatewayd.options import Evaluating, Reading, Training, sort_options
from gatewayd.prediction import Predictions, predict_tables
from gatewayd.progress import Progress
from gatewayd.tables.files import open_tables
from gatewayd.tables.memory import InMemory
from gatewayd.training import recipes
from gatewayd.training.recordings import files_behind, read_inputs
from gatewayd.writing import replacing
from runtime import archive
from runtime.bundle import Bundle

__all__ = ["InputError", "Model", "Predictions", "evaluate", "load", "train"]

File: TypeAlias = str | PathLike[str]
Files: TypeAlias = File | Sequence[File]
Show: TypeAlias = Callable[[str, float], None] | None


class Model:
    """A bundle, checked and ready to score."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle

    @property
    def classes(self) -> tuple[str, ...]:
        return self._bundle.classes

    def inspect(self) -> dict[str, Any]:
        return describe_bundle(self._bundle)

    def predict(self, rows: Files | Mapping[str, Any], *, explain: bool = False) -> Predictions:
        """From tables on disk, or from columns by name, such as a dict of lists or a DataFrame."""
        parts = list(self.predict_in_parts(rows, explain=explain))
        starts = np.cumsum([0, *(len(part.picked) for part in parts)]).tolist()
        return Predictions(
            self.classes,
            np.concatenate([np.empty(0, np.intp), *(part.picked for part in parts)]),
            np.concatenate([np.empty((0, len(self.classes))), *(part.probabilities for part in parts)]),
            self._bundle.benign,
            {
                start + row: why
                for start, part in zip(starts, parts, strict=False)
                for row, why in part.explanations.items()
            },
            {},
        )

    def predict_in_parts(
        self, rows: Files | Mapping[str, Any], *, explain: bool = False, keep: Sequence[str] = (), progress: Show = None
    ) -> Iterator[Predictions]:
        """The same, a stretch of rows at a time, for tables too large to hold."""
        tables = [InMemory(rows)] if hasattr(rows, "keys") else open_tables(_paths(rows))  # type: ignore[arg-type]
        return predict_tables(self._bundle, tables, Progress(progress), explain, keep)


def load(path: File) -> Model:
    bundle = archive.load(Path(path))
    try:
        bundle.start()
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return Model(bundle)


def train(inputs: Files, output: File, *, progress: Show = None, **options: object) -> Model:
    """Writes the bundle, and returns it as it loads."""
    reading, training = sort_options(options, Reading, Training)
    paths, bar = _paths(inputs), Progress(progress)
    recipes.load_recipe(training.recipe)
    with replacing(Path(output), files_behind(paths, reading)) as draft:
        data, _ = read_inputs(paths, reading, bar.part(0, 10), training.seed, training.recipe == "adapt")
        recipes.check_classes(data, training.folds, copies_count=True)
        recipes.check_budget(data, training.false_alarms)
        bundle = recipes.train(recipes.with_enough_rows(data, training.folds), training, bar.part(1, 10, parts=9))
        draft.write_bytes(packed := archive.pack(bundle))
    return Model(archive.unpack(packed))


def evaluate(
    inputs: Files, *, output: File | None = None, report: File | None = None, progress: Show = None, **options: object
) -> dict[str, Any]:
    """Returns the results. It writes them to `output` as JSON, and to `report` as an HTML page."""
    recipes.load_recipe("dals")
    from gatewayd.evaluation import study
    from gatewayd.evaluation.page import page

    if isinstance(options.get("test"), str | PathLike):
        options["test"] = [options["test"]]
    evaluating, reading, training = sort_options(options, Evaluating, Reading, Training)
    paths = _paths(inputs)
    writers = [(Path(file), form) for file, form in ((output, json.dumps), (report, page)) if file]
    if len({file.resolve() for file, _ in writers}) < len(writers):
        raise InputError(f"{report}: is named for both the JSON and the page")
    read = [*files_behind([*paths, *evaluating.test], reading), evaluating.model]
    with ExitStack() as stack:
        drafts = [(stack.enter_context(replacing(file, read)), form) for file, form in writers]
        results = study.run(paths, evaluating, reading, training, Progress(progress))
        for draft, form in drafts:
            draft.write_text(form(results), encoding="utf-8", errors="replace")
    return results


def _paths(files: Files) -> list[Path]:
    return [Path(files)] if isinstance(files, str | PathLike) else list(map(Path, files))
