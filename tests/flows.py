"""Small labelled tables with a known answer."""

import csv

import numpy as np

from gatewayd.options import Reading
from gatewayd.progress import Progress
from gatewayd.tables.reading import read_tables

QUICK = {  # options that make each recipe take seconds
    "dals": {"folds": 3, "trees": 12, "rounds": 40},
    "adapt": {"preset": "edge", "epochs": 25, "rounds": 40},
    "gtmlp": {"folds": 3, "rounds": 20, "epochs": 3},
}


def flows(count, seed=0):
    """`Flood` has many packets, `Port Scan` has a state of its own, and the other columns say nothing."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(["BENIGN", "Flood", "Port Scan"], count, p=[0.6, 0.3, 0.1])
    return {
        "Flow Packets": (rng.lognormal(2, 0.7, count) * np.where(labels == "Flood", 200, 1)).round(2),
        "State": np.where(labels == "Port Scan", "rej", rng.choice(["est", "fin"], count)),
        "Mean Size": rng.normal(500, 100, count).round(1),
        "Idle": np.where(rng.random(count) < 0.2, np.nan, rng.exponential(3, count).round(3)),
        "Label": labels,
    }


def write_csv(path, columns):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read(*paths, timed=False, **options):
    return read_tables(paths, Reading(**options), Progress(), timed=timed)


def content(data):
    """Whatever a model could learn from, in a form that compares."""
    return [list(map(str, column)) for column in data.columns], [data.classes[label] for label in data.labels]
