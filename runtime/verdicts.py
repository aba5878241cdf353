"""Scores rows with a bundle's detectors, and says why a row was flagged."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runtime.bundle import Bundle, Detector, json_number

REASONS = 3


class Verdict(NamedTuple):
    """A flagged window. The arrays are valid until the next rows are written."""

    family: str
    score: float
    row: NDArray[np.float32]
    subject: np.void
    detector: Detector


def judge(bundle: Bundle, rows: NDArray[np.float32], subjects: NDArray[np.void]) -> Iterator[Verdict]:
    """In the order of the rows, and at most one for each: that of the detector with the highest score.

    A window in which the entity did nothing that an incident would count has nothing new to be flagged for.
    """
    flagged: dict[int, Verdict] = {}
    kinds = np.where(subjects["fresh"] > 0, subjects["kind"], len(bundle.schema.kinds))
    for detector in bundle.detectors:
        asked = kinds == bundle.schema.kinds.index(detector.kind)
        if detector.gate:
            asked &= rows[:, detector.columns[detector.gate.feature]] >= detector.gate.least
        places = asked.nonzero()[0]
        if not len(places):
            continue
        outputs = detector.forest.predict(rows[places], detector.columns)
        scores = _scores(outputs)
        for hit in np.flatnonzero(scores >= detector.threshold).tolist():
            place = int(places[hit])
            if place not in flagged or scores[hit] > flagged[place].score:
                family = detector.classes[1 + outputs[hit, 1 - len(detector.classes) :].argmax()]
                flagged[place] = Verdict(family, float(scores[hit]), rows[place], subjects[place], detector)
    return (flagged[place] for place in sorted(flagged))


def explain(bundle: Bundle, verdict: Verdict) -> list[dict[str, Any]]:
    """The features that would lower the score most if each, at all its time scales, took its usual value."""
    detector = verdict.detector
    columns = [bundle.schema.columns[index] for index in detector.columns]
    values = verdict.row[detector.columns]
    siblings = np.array([[other.feature is column.feature for other in columns] for column in columns])
    trials = np.where(np.vstack([siblings, np.eye(len(columns), dtype=bool)]), detector.usual, values)
    with_siblings, alone = _scores(detector.forest.predict(trials)).reshape(2, -1)
    reasons: dict[str, dict[str, Any]] = {}
    for index in np.lexsort((alone, with_siblings)):
        if with_siblings[index] < verdict.score and np.isfinite(values[index]):
            reason = {"feature": columns[index].name, "words": columns[index].words}
            numbers = {"value": json_number(values[index]), "usual": json_number(detector.usual[index])}
            reasons.setdefault(columns[index].feature.name, reason | numbers)
    return list(reasons.values())[:REASONS]


def _scores(outputs: NDArray[np.float64]) -> NDArray[np.float64]:
    return outputs[:, 0] if outputs.shape[1] == 1 else 1 - outputs[:, 0]
