"""What `Anomaly` finds, and how often it is wrong, with a baseline from the first day of seven IoT devices.

Each recorded attack is moved onto one of those devices, on a later day, and scored with no detector of its family.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.scores import MAIN_FAMILIES, RIGHT, WEEKS_NETWORK
from features.baseline import Baseline
from features.subjects import address_words
from gatewayd.evaluation.replay import watch
from gatewayd.pipeline import Pipeline
from gatewayd.sites import FROM_FILES
from gatewayd.training.labelfile import Capture
from gatewayd.training.mixing import batches, in_time_order, moved, own_packets, packets_of, together
from gatewayd.training.scenes import Scene
from runtime.bundle import Bundle

DAY_NS = 86_400 * 10**9


def report(captures: Sequence[Capture], bundle_for: Callable[[str], Bundle]) -> None:
    files = [packets_of(capture) for capture in captures if capture.network == WEEKS_NETWORK]
    packets = in_time_order(files)
    split_ns = packets["time_ns"][0] + DAY_NS
    first_day, rest = packets[packets["time_ns"] < split_ns], packets[packets["time_ns"] >= split_ns]
    pipeline = Pipeline("", "", bundle_for(WEEKS_NETWORK), lesson=FROM_FILES)
    for batch in batches(first_day):
        pipeline.feed(batch)
    pipeline.finish()
    assert pipeline.site
    network = pipeline.site.take_stock(FROM_FILES)
    baseline = Baseline({}, network)
    outcome = watch(Scene("", batches(rest), [], baseline), bundle_for(WEEKS_NETWORK))
    print(f"\nWith a baseline: {len(outcome.false)} false in {outcome.hours / 24:.1f} days of {len(files)} devices")
    for incident in outcome.false:
        print(f"  {incident['family']:10} {incident['summary']}")

    def is_own(address: str) -> bool:
        words = address_words(address)
        return any(((one["src"] == words) | (one["dst"] == words)).all(axis=1).mean() > 0.5 for one in files)

    hosts = [device.address for device in network.devices if device.mac and is_own(device.address)]
    rng, tallies = np.random.default_rng(0), defaultdict[str, Counter[str]](Counter)
    for capture in (one for one in captures if one.episodes):
        recorded = packets_of(capture)
        for episode in capture.episodes:
            left_out = {*RIGHT.get(episode.family, (episode.family,)), *["Mirai"] * (episode.family == "Recon")}
            bundle = bundle_for(capture.network)
            bundle = replace(bundle, detectors=tuple(one for one in bundle.detectors if one.classes[1] not in left_out))
            attack, families = own_packets(recorded, episode), []
            if len(attack):  # a spoofer's packets bear another's address
                attack, label = moved(attack, episode, rng.choice(hosts), int(rng.choice(rest["time_ns"])))
                hits = watch(Scene("", batches(together(rest, attack)), [label], baseline), bundle).attacks[0][1]
                families = [hit["family"] for hit in hits]
            tallies[episode.family].update(episodes=1, anomaly=int("Anomaly" in families), any=int(bool(families)))
    print("\n| Family left out | Episodes | Found as `Anomaly` | As that or another family |\n|---|--:|--:|--:|")
    for family in (*MAIN_FAMILIES, "Web", "Other"):
        print(f"| {family} | {' | '.join(str(tallies[family][name]) for name in ('episodes', 'anomaly', 'any'))} |")
