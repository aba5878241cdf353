"""Trains the default models: `python -m gatewayd.training.defaults DATA_FOLDER`.

Each detector is one LightGBM forest that tells one family from everything else in one kind of window. It sees only
the features that bear on that family, which leaves it little by which to recognise a network, and its score may
only rise with the evidence (+) and fall with signs of ordinary use (-), so it holds beyond the rates it was shown.
"""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import lightgbm
import numpy as np
import treelite
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from features.schema import CAN, IP, Schema
from gatewayd.pipeline import DEFAULT_MODELS
from gatewayd.training import corpus
from gatewayd.training.labelling import SceneRows
from gatewayd.training.scenes import Scene, edited_drives, generated_drive, generated_networks, recorded_networks
from runtime.bundle import BENIGN, Bundle, Detector, Gate
from runtime.compiler import compile_forest

SEED = 1
THRESHOLD = 0.9
IP_SCENES = 8400
CAN_SCENES_PER_VEHICLE = 600
GENERATED_VEHICLES = 60
TREES = 120
ROWS_PER_SCENE = 120  # of each class, so that a long scene does not outweigh a short one
RECORDED_WEIGHT = 10  # a recorded scene gives this many times more benign rows
PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.12,
    "max_depth": 5,
    "num_leaves": 24,
    "min_data_in_leaf": 30,
    "lambda_l2": 5,
    "feature_fraction": 0.6,
    "monotone_constraints_method": "intermediate",
    "seed": SEED,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 2,
    "verbose": -1,
}


@dataclass(frozen=True)
class Task:
    kind: str
    family: str
    features: str  # names, each used at every scale
    floor: tuple[str, float]  # a window with less than this in the column is no example, and is never flagged
    unsure: frozenset[str] = field(default_factory=frozenset)  # families whose windows are no counter-example


FLOODS = frozenset({"DoS", "DDoS"})
SHAPE = "packet_size syn_share tcp_share udp_share"
TASKS = {
    "ip": (
        Task("flow", "DoS", f"+packets +syns replies_per_packet {SHAPE}", ("packets_1s", 100), FLOODS),
        Task(
            "pair",
            "DoS",
            f"+flows +syns ports_per_flow packets_per_flow -exchange_share -ended_share stray_share echo_share "
            f"-reply_bytes_per_flow {SHAPE}",
            ("flows_10s", 100),
            FLOODS,
        ),
        Task(
            "pair",
            "Recon",
            "+ports ports_per_flow -answered_share +refused_share -exchange_share -echo_share -bytes_per_flow "
            "-packets_per_flow -group_share",
            ("ports_300s", 20),
        ),
        Task(
            "pair",
            "BruteForce",
            "+logins -bytes_per_flow -reply_bytes_per_flow -ports_per_flow packets_per_flow",
            ("logins_300s", 10),
        ),
        Task(
            "source",
            "Recon",
            "+peers peers_per_flow -answered_share -exchange_share -echo_share -bytes_per_flow -packets_per_flow "
            "stray_share arp_share syn_share",
            ("peers_300s", 40),
        ),
        Task(
            "destination",
            "DDoS",
            f"+peers +flows +syns -exchange_share packets_per_flow -reply_bytes_per_flow stray_share echo_share "
            f"fragment_share -group_share {SHAPE}",
            ("flows_1s", 40),
        ),
    ),
    "can": (
        Task(
            "id",
            "DoS",
            "+frames +surplus unknown_share +outranking_share repeat_share flip_share",
            ("frames_100ms", 40),
        ),
        Task(
            "id",
            "Injection",
            "+surplus +surplus_share +early_share rate_ratio +odd_bit_share +flap_share repeat_share flip_share",
            ("surplus_1s", 3),
            FLOODS,
        ),
        Task(
            "bus",
            "Fuzzing",
            "+newcomers +unknown_ids newcomer_share unknown_share ids",
            ("newcomers_1s", 15),
        ),
    ),
}
Examples = tuple[NDArray[np.float32], NDArray[np.bool_]]


def examples(task: Task, schema: Schema, scene: SceneRows, rng: np.random.Generator) -> Examples:
    ours = scene.subjects["kind"] == schema.kinds.index(task.kind)
    attack, unsure = np.zeros((2, len(ours)), np.bool_)
    for episode in scene.episodes:
        involved = scene.involved(episode, after_ns=2 * schema.step_ns)  # until the short window has emptied
        same_family = episode.family == task.family
        if same_family and episode.kind == task.kind:
            enough = scene.rows[:, schema.index[task.floor[0]]] >= task.floor[1]
            attack |= scene.involved(episode) & enough & (scene.subjects["last_ns"] >= episode.evident_s * 1e9)
            unsure |= involved
        elif episode.family in task.unsure and not (same_family and episode.kind == "destination"):
            unsure |= involved
    benign_rows = ROWS_PER_SCENE * (RECORDED_WEIGHT if scene.recorded else 1)
    chosen = np.concatenate(
        [
            _busiest_and_some(
                np.flatnonzero(ours & ~unsure), scene.rows[:, schema.index[task.floor[0]]], benign_rows, rng
            ),
            rng.permutation(np.flatnonzero(ours & attack))[:ROWS_PER_SCENE],
        ]
    )
    return scene.rows[chosen], attack[chosen]


def _busiest_and_some(
    places: NDArray[np.intp], evidence: NDArray[np.float32], count: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Half are those that look most like the attack, which a random sample would miss."""
    places = places[np.argsort(-evidence[places], kind="stable")]
    return np.concatenate([places[: count // 2], rng.permutation(places[count // 2 :])[: count // 2]])


def fit(task: Task, schema: Schema, rows: NDArray[np.float32], labels: NDArray[np.bool_]) -> Detector:
    signs = {word.lstrip("+-"): {"+": 1, "-": -1}.get(word[0], 0) for word in task.features.split()}
    columns = np.array([i for i, column in enumerate(schema.columns) if column.feature.name in signs], np.int32)
    rows = rows[:, columns]
    constraints = [signs[schema.columns[index].feature.name] for index in columns]
    booster = lightgbm.train(
        PARAMETERS | {"monotone_constraints": constraints}, lightgbm.Dataset(rows, labels.astype(np.int8)), TREES
    )
    questions = np.concatenate([rows[side][:: side.sum() // 16][:16] for side in (labels, ~labels)])
    return Detector(
        task.kind,
        (BENIGN, task.family),
        THRESHOLD,
        columns,
        np.nanmedian(rows[~labels], axis=0),
        compile_forest(treelite.frontend.from_lightgbm(booster)),
        questions,
        np.asarray(booster.predict(questions)).reshape(-1, 1),
        Gate(columns.tolist().index(schema.index[task.floor[0]]), float(task.floor[1])),
    )


def ip_scenes(data: Path, rng: np.random.Generator) -> Iterator[Scene]:
    yield from recorded_networks(data, "training")
    yield from generated_networks(IP_SCENES, rng)


def can_scenes(data: Path, rng: np.random.Generator) -> Iterator[Scene]:
    for files in corpus.TRAINING_DRIVES.values():
        yield from edited_drives([corpus.can_frames(data, *file) for file in files], CAN_SCENES_PER_VEHICLE, rng)
    for _ in range(GENERATED_VEHICLES):
        yield from edited_drives([generated_drive(rng)], 16, rng)


def train(schema: Schema, scenes: Iterable[SceneRows], trained_on: list[str]) -> Bundle:
    rng = np.random.default_rng(SEED)
    tasks = TASKS[schema.domain]
    progress = track(scenes, f"{schema.domain}: making rows", console=Console(stderr=True))
    by_scene = [[examples(task, schema, scene, rng) for task in tasks] for scene in progress]
    detectors, counts = [], {}
    for task, parts in zip(tasks, zip(*by_scene, strict=True), strict=True):
        rows, labels = map(np.concatenate, zip(*parts, strict=True))
        detectors.append(fit(task, schema, rows, labels))
        counts[f"{task.kind} {task.family}"] = {"benign": int((~labels).sum()), "attack": int(labels.sum())}
    provenance = {"library": f"LightGBM {lightgbm.__version__}", "seed": SEED, "data": trained_on, "rows": counts}
    return Bundle(f"default-{schema.domain}", schema, tuple(detectors), provenance)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains the default models.")
    parser.add_argument("data", type=Path, help="the folder that holds pcap/ and can/")
    parser.add_argument("--domain", choices=TASKS, action="append", help="default: both")
    parser.add_argument("-o", "--output", type=Path, default=DEFAULT_MODELS, help="the folder for the bundles")
    arguments = parser.parse_args()
    networks = {capture.network for capture in corpus.ip_captures(arguments.data) if capture.role == "training"}
    for schema, scenes, data in ((IP, ip_scenes, networks), (CAN, can_scenes, corpus.TRAINING_DRIVES)):
        if schema.domain in (arguments.domain or TASKS):
            rows = (SceneRows(schema.domain, scene) for scene in scenes(arguments.data, np.random.default_rng(SEED)))
            bundle = train(schema, rows, [*sorted(data), "generated"])
            (arguments.output / f"{schema.domain}.bundle").write_bytes(bundle.to_bytes())
            print(bundle.label, bundle.provenance["rows"])


if __name__ == "__main__":
    main()
