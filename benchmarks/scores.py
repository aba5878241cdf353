"""The table of IP detection: a line for each method, from its outcomes on recorded captures."""

from collections import Counter
from collections.abc import Mapping, Sequence

from gatewayd.evaluation.replay import Outcome, names
from gatewayd.incidents import Event
from gatewayd.synthetic.episode import Episode
from gatewayd.training.labelfile import Capture

MAIN_FAMILIES = ("DoS", "DDoS", "Mirai", "Recon", "Spoofing", "BruteForce")
RIGHT = {"DoS": ("DoS", "DDoS"), "DDoS": ("DoS", "DDoS"), "Mirai": ("Mirai", "Recon")}
WEEKS_NETWORK = "fit-iot"  # each of its files is one device for a week

Results = Sequence[tuple[Capture, Outcome]]


def has_family(episode: Episode, hits: Sequence[Event]) -> bool:
    return any(hit["family"] in RIGHT.get(episode.family, (episode.family,)) for hit in hits)


def tally(results: Results) -> Counter[str]:
    counts: Counter[str] = Counter()
    for capture, outcome in results:
        where = "weeks" if capture.network == WEEKS_NETWORK else "background" if capture.episodes else "benign"
        counts[f"false {where}"] += len(outcome.false)
        for episode, hits, delay_s in outcome.attacks:
            counts.update([episode.family, *[f"found {episode.family}"] * bool(hits)])
            if episode.family in MAIN_FAMILIES:
                victim = not episode.victims or any(names(hit["dst"], episode.victims) for hit in hits)
                counts.update(episodes=1, found=bool(hits), family=has_family(episode, hits), incidents=len(hits))
                counts.update(parties=bool(hits) and victim)
            if "DoS" in episode.family:
                counts.update(floods=1, quick=delay_s is not None and delay_s <= 1)
    return counts


def print_table(methods: Mapping[str, Results]) -> None:
    print(
        "\n| Method | Found | Right family | Right victim too | Incidents each | Floods within 1 s | Web | Other "
        f"| False: {WEEKS_NETWORK} | Other benign | Beside attacks |\n|---|{'--:|' * 10}"
    )
    for method, results in methods.items():
        n = tally(results)
        cells = [
            f"{n['found']} of {n['episodes']}",
            n["family"],
            n["parties"],
            f"{n['incidents'] / max(n['found'], 1):.2f}",
        ]
        cells += [
            f"{n['quick']} of {n['floods']}",
            *(f"{n[f'found {name}']} of {n[name]}" for name in ("Web", "Other")),
        ]
        cells += [n[f"false {where}"] for where in ("weeks", "benign", "background")]
        print(f"| {method} | {' | '.join(map(str, cells))} |")


def print_each(results: Results) -> None:
    for capture, outcome in results:
        for episode, hits, delay_s in outcome.attacks:
            delay = "MISSED" if delay_s is None else f"after {delay_s:.2f} s"
            print(f"  {capture.name:48} {episode.family:11} {' '.join(hit['family'] for hit in hits):18} {delay}")
        for incident in outcome.false:
            print(f"  {capture.name:48} FALSE       {incident['family']:18} {incident['summary']}")
