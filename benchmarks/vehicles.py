"""Scores CAN detection on vehicles that the model never saw: `python -m benchmarks.vehicles DATA_FOLDER`.

The shipped model scores the vehicles that are not among its training drives. For each one that is, a model is
trained in the same way without it. docs/benchmarks.md describes the measures.
"""

import argparse
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks import cells
from benchmarks.drives import ATTACKED, CLEAN, Trial, clean_trials
from capture.batch import Batch, Records
from capture.records import FRAME
from features.baseline import Baseline
from features.schema import CAN
from features.vehicle.baseline import BusBaseline, id_text
from features.vehicle.frames import tags_of
from features.vehicle.learner import learned_from
from gatewayd.evaluation.replay import Outcome, watch
from gatewayd.pipeline import Models
from gatewayd.progress import Progress
from gatewayd.synthetic import tampering
from gatewayd.synthetic.episode import Episode
from gatewayd.training import defaults, drives
from gatewayd.training.scenes import Scene
from runtime.bundle import Bundle

NAMED_IDS = 4  # an attack on up to so many IDs must be found on each of them, and a wider one on any
INJECTED = {"Masquerade": (tampering.masquerade, 20), "Suspension": (tampering.suspend, 20)}  # for each half drive

Bundles = Callable[[str], Bundle]


def bundles_without(data: Path, shipped_only: bool) -> Bundles:
    gathered = {} if shipped_only else defaults.gather_vehicles(data, Progress(None))
    shipped = Models([])["can"]

    @cache
    def bundle(vehicle: str) -> Bundle:
        if vehicle not in gathered:
            return shipped
        others = {name: windows for name, windows in gathered.items() if name != vehicle}
        return defaults.train(CAN, defaults.joined(others.values()), list(others), Progress(None))

    return bundle


def prepared(data: Path, trial: Trial) -> tuple[Records, Records, BusBaseline]:
    learned = [part.frames(data) for part in trial.learned]
    return trial.scored.frames(data), np.concatenate([np.empty(0, FRAME), *learned], dtype=FRAME), learned_from(learned)


def replayed(frames: Records, known: BusBaseline | None, episodes: list[Episode], bundle: Bundle) -> Outcome:
    return watch(Scene("", [Batch(frames)], episodes, Baseline({"": known}) if known and known.ids else None), bundle)


def score_attacks(data: Path, bundles: Bundles) -> dict[str, list[float]]:
    print("\nAttacks: delay in seconds on each attacked ID, the families reported, and cell F1 by method")
    scores: dict[str, list[float]] = defaultdict(list)
    for trial in ATTACKED:
        frames, learned, known = prepared(data, trial)
        false = frames[trial.truth(frames, learned)]
        tags, start_s = np.unique(tags_of(false)).tolist(), false["time_ns"][0] / 1e9
        incidents = replayed(frames, known, [], bundles(trial.vehicle)).false
        flagged, times_s = cells.by_stages(frames, known, bundles(trial.vehicle))
        ours = [one for one in incidents if {*one["can_ids"]} & {*map(id_text, tags)} and one["end"] >= start_s]
        delays_s = []
        for group in [[tag] for tag in tags] if len(tags) <= NAMED_IDS else [tags]:
            first_s = false["time_ns"][np.isin(tags_of(false), group)][0] / 1e9
            named = [tag for tag in group if any(id_text(tag) in one["can_ids"] for one in ours)]
            flags_s = [time_s for tag in named for time_s in times_s.get(tag, ()) if time_s >= first_s]
            delays_s.append(min(flags_s, default=np.inf) - first_s)
        sort = "inserted" if trial.inserted else "recorded"
        scores[f"{sort} delays"].append(max(delays_s))
        scores["dense delays"] += [max(delays_s)] * trial.dense
        scores["seconds before"].append(start_s - frames["time_ns"][0] / 1e9)
        scores["false before"].append(sum(one["detected"] < start_s for one in incidents))
        f1s = [cells.f1(one, cells.cells_of(false)) for one in cells.by_rules(frames, learned, known) + flagged]
        for method, f1 in zip(cells.METHODS, f1s if trial.cells else (), strict=False):
            scores[f"{sort} {method}"].append(f1)
        families = " ".join(f"{name}*{count}" for name, count in Counter(one["family"] for one in ours).items())
        print(
            f"  {trial.scored.file[:50]:50} {trial.attack:10}", *(f"{delay_s:.2f}" for delay_s in delays_s), end=" | "
        )
        print(families or "MISSED", "|", *(f"{f1:.2f}" for f1 in f1s if trial.cells))
        for one in incidents:
            if one not in ours:
                print(
                    f"      {'FALSE' if one['detected'] < start_s else 'also'} at {one['detected']} s:", one["summary"]
                )
    return scores


def score_clean(data: Path, bundles: Bundles) -> list[float]:
    """Returns the share of cells that each method flags."""
    print("\nClean drives: minutes, and false incidents with a baseline and with none")
    totals, flagged, present = np.zeros(3), np.zeros(len(cells.METHODS)), 0
    for vehicle, parts in CLEAN.items():
        outcomes = []
        for trial in clean_trials(data, vehicle):
            frames, learned, known = prepared(data, trial)
            outcomes.append(replayed(frames, known, [], bundles(vehicle)))
            methods = cells.by_rules(frames, learned, known) + cells.by_stages(frames, known, bundles(vehicle))[0]
            flagged, present = flagged + list(map(len, methods)), present + len(cells.cells_of(frames))
        false = [one for outcome in outcomes for one in outcome.false]
        blind = [one for part in parts for one in replayed(part.frames(data), None, [], bundles(vehicle)).false]
        totals += (figures := (60 * sum(outcome.hours for outcome in outcomes), len(false), len(blind)))
        print("  {:20} {:6.1f} {:3} {:3}".format(vehicle, *figures))
        for one in false + blind:
            print(f"      FALSE {one['family']} at {one['detected']} s, {one['score']}:", one["summary"])
    print("  {:20} {:6.1f} {:3.0f} {:3.0f}".format("all", *totals))
    return list(flagged / present)


def score_injected(data: Path, bundles: Bundles) -> None:
    print("\nInjected on random IDs and signals: found, of those made")
    found: dict[str, list[bool]] = defaultdict(list)
    rng = np.random.default_rng(0)
    for trial in (trial for vehicle in CLEAN for trial in clean_trials(data, vehicle)):
        frames, _, known = prepared(data, trial)
        whole = learned_from([frames], known)
        for family, (attack, count) in INJECTED.items():
            for _number in range(count if np.ptp(frames["time_ns"]) > 9e9 else 0):
                excerpt = drives.excerpt(frames, drives.EXCERPT_S, rng)
                with suppress(tampering.NoTargetError):
                    edited, episodes = attack(tampering.Target(rng, excerpt, whole, *drives.some_time(excerpt, rng)))
                    hit = any(hits for _, hits, _ in replayed(edited, known, episodes, bundles(trial.vehicle)).attacks)
                    for sort in ("all", trial.vehicle, *episodes[0].note.split(", ")):
                        found[f"{family}: {sort}"].append(hit)
    for sort, hits in sorted(found.items()):
        print(f"  {sort:36} {sum(hits):4} of {len(hits):4}  {statistics.mean(hits):4.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores CAN detection on vehicles that the model never saw.")
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--shipped", action="store_true", help="train nothing; the training vehicles are then not held out"
    )
    arguments = parser.parse_args()
    bundles = bundles_without(arguments.data, arguments.shipped)
    report(arguments.data, bundles)
    score_injected(arguments.data, bundles)


def report(data: Path, bundles: Bundles) -> None:
    scores = score_attacks(data, bundles)
    for sort in ("recorded", "inserted"):
        delays_s = np.array(scores[f"{sort} delays"])
        print(f"  {sort}: {np.isfinite(delays_s).sum()} of {len(delays_s)} found, {np.sum(delays_s <= 1)} within 1 s")
    print(f"  floods and dense injection: {1000 * statistics.median(scores['dense delays']):.0f} ms at the median")
    print(f"  before the attacks: {sum(scores['false before'])} false in {sum(scores['seconds before']) / 60:.1f} min")
    shares = score_clean(data, bundles)
    print("\nCell F1 on recorded attacks, inserted ones and all; and clean cells flagged")
    for method, share in zip(cells.METHODS, shares, strict=True):
        recorded, inserted = scores[f"recorded {method}"], scores[f"inserted {method}"]
        means = (f"{statistics.mean(f1s):.3f}" for f1s in (recorded, inserted, recorded + inserted))
        print(f"  {method:32}", *means, f"{share:8.3%}")


if __name__ == "__main__":
    main()
