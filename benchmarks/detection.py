"""Scores IP detection on networks left out of training: `python -m benchmarks.detection DATA_FOLDER [--shipped]`.

Each fold's model is trained as the shipped one is, without any traffic of that fold's networks.
gatewayd/evaluation/replay.py says when an attack is found. An incident that matches no labelled attack is false, even
in the unlabelled background of an attack's recording.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks import anomalies
from benchmarks.cells import screens_of
from benchmarks.scores import Results, has_family, print_each, print_table
from features.schema import IP
from gatewayd.evaluation.replay import watch
from gatewayd.pipeline import Models
from gatewayd.progress import Progress
from gatewayd.synthetic import attacks
from gatewayd.training import corpus, defaults
from gatewayd.training.labelfile import Capture
from gatewayd.training.labelling import SceneRows
from gatewayd.training.scenes import generated_networks, recorded
from gatewayd.training.tasks import RULES, TASKS, Rule
from runtime.bundle import Bundle

RATES = (("destination", "DoS", "packets_1s"), ("source", "Recon", "flows_10s"), ("pair", "BruteForce", "logins_300s"))
GENERATED_SCENES = 1200

Bundles = Callable[[str], Bundle]  # for a network


def by_fold(make: Callable[[Sequence[str]], Bundle]) -> Bundles:
    """`make` is told which networks to leave out."""
    cached = cache(make)
    return lambda network: cached(corpus.FOLDS[corpus.fold_of(network)])


def cascades(data: Path) -> Bundles:
    gathered = defaults.gather_networks(data, Progress(None))

    def make(left_out: Sequence[str]) -> Bundle:
        kept = {name: part for name, part in gathered.items() if name not in left_out}
        return defaults.train(IP, defaults.joined(kept.values()), list(kept), Progress(None))

    return by_fold(make)


def thresholds(captures: Sequence[Capture]) -> Bundles:
    """Three rates, each as low as it can be with no false incident on the other folds' benign captures."""
    peaks: defaultdict[str, list[list[float]]] = defaultdict(list)
    for capture in (one for one in captures if not one.episodes):
        for scene in recorded([capture]):
            seen = SceneRows("ip", scene)
            rates = (
                seen.rows[seen.subjects["kind"] == IP.kinds.index(kind), IP.index[name]] for kind, _, name in RATES
            )
            peaks[capture.network].append([rate.max(initial=0) for rate in rates])

    def make(left_out: Sequence[str]) -> Bundle:
        most = np.max([row for network, rows in peaks.items() if network not in left_out for row in rows], axis=0)
        rules = (
            Rule(kind, family, {name: int(top) + 1}) for (kind, family, name), top in zip(RATES, most, strict=True)
        )
        return bundle_of(list(rules))

    return by_fold(make)


def bundle_of(rules: Sequence[Rule]) -> Bundle:
    return Bundle("rules", "ip", tuple(defaults.fixed(IP, rule) for rule in rules))


def score(captures: Sequence[Capture], bundle_for: Bundles) -> Results:
    return [(one, watch(scene, bundle_for(one.network))) for one in captures for scene in recorded([one])]


def report_generated(bundle: Bundle) -> None:
    print("\nGenerated, with the shipped model")
    tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for scene in generated_networks(
        GENERATED_SCENES, np.random.default_rng(2), attacks.ATTACKS + attacks.RULE_BREACHES
    ):
        outcome = watch(scene, bundle)
        tallies[scene.name].update(scenes=1, attacks=len(outcome.attacks), false=len(outcome.false))
        for episode, hits, _ in outcome.attacks:
            tallies[scene.name].update(found=bool(hits), right_family=has_family(episode, hits), incidents=len(hits))
    for name, tally in (*sorted(tallies.items()), ("all", sum(tallies.values(), Counter()))):
        print(f"  {name:20}", ", ".join(f"{key.replace('_', ' ')} {count}" for key, count in tally.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores IP detection on networks left out of training.")
    parser.add_argument("data", type=Path)
    parser.add_argument("--shipped", action="store_true", help="a quick check with the shipped model, which saw most")
    arguments = parser.parse_args()
    captures, shipped = corpus.ip_captures(arguments.data), Models([])["ip"]
    bundle_for = (lambda _: shipped) if arguments.shipped else cascades(arguments.data)
    rules = bundle_of(RULES["ip"])
    gates = bundle_of([Rule(task.kind, task.family, {task.floor[0]: int(task.floor[1])}) for task in TASKS["ip"]])
    methods: dict[str, Bundles] = {
        "Tuned rate thresholds": thresholds(captures),
        "The fixed trees alone": lambda _: rules,
        "With the gates": lambda _: replace(gates, detectors=gates.detectors + rules.detectors),
        "With the screens": lambda network: screens_of(bundle_for(network)),
        "With the full models": bundle_for,
    }
    results = {name: score(captures, method) for name, method in methods.items()}
    print_each(results["With the full models"])
    print_table(results)
    anomalies.report(captures, bundle_for)
    report_generated(shipped)


if __name__ == "__main__":
    main()
