"""`gatewayd learn`: the baseline of a vehicle or a network, from clean recordings."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from typing import cast

from capture.errors import InputError
from capture.recording import Recording
from features.baseline import Baseline, dump_baseline, load_baseline
from features.network.baseline import SHORTEST_DEVICE_S, NetworkBaseline
from features.vehicle.dbc import Dbc
from features.vehicle.learner import BusLearner
from features.vehicle.watch import BREAK_S
from gatewayd.apprentice import NEEDS_EXPERIENCE
from gatewayd.commands.files import read_with_progress
from gatewayd.incidents import Event
from gatewayd.knowledge import print_knowledge
from gatewayd.log import log
from gatewayd.pipeline import Models, Pipeline
from gatewayd.sites import FROM_FILES, Site
from gatewayd.terminal import clock
from gatewayd.writing import replacing

SHORTEST_S = 2.0  # with less, even the rates of fast IDs are unknown


def main(arguments: Namespace) -> bool:
    dbc = Dbc(arguments.dbc) if arguments.dbc else None
    before = load_baseline(arguments.extend) if arguments.extend else Baseline({})
    network, models = before.network, Models([])
    learners = defaultdict(
        lambda: BusLearner(dbc=dbc), {name: BusLearner(bus, dbc) for name, bus in before.buses.items()}
    )
    domains, flagged = set(), []
    with replacing(arguments.output, [*arguments.files, arguments.dbc]) as draft:
        for path in arguments.files:
            with Recording(path) as recording:
                domains.add(recording.domain)
                if recording.domain == "ip":
                    network, lines = _learn_network(recording, network or NetworkBaseline(), models, arguments.keep_all)
                else:
                    lines = _learn_vehicle(recording, learners, models, arguments.keep_all)
                flagged += lines
        buses = {name: learner.baseline() for name, learner in learners.items()}
        baseline = Baseline({name: bus for name, bus in buses.items() if bus.seconds >= SHORTEST_S}, network)
        files = ", ".join(map(str, arguments.files))
        if "can" in domains and not baseline.buses:
            raise InputError(
                f"{files}: under {SHORTEST_S:.0f} s of clean CAN traffic with no pause of {BREAK_S} s; "
                "record a few minutes of driving"
            )
        if network and not network.habits and not any(one.seconds >= SHORTEST_DEVICE_S for one in network.devices):
            raise InputError(
                f"{files}: no local device was seen for {SHORTEST_DEVICE_S:.0f} s; record a day on the site's own side "
                "of the router"
            )
        if dbc and not any(one.name for bus in buses.values() for one in bus.ids.values()):
            raise InputError(f"{arguments.dbc}: describes none of the IDs in these drives")
        draft.write_text(dump_baseline(baseline), encoding="utf-8")
    for line in flagged:
        log.warning("%s", line)
    for name in buses.keys() - baseline.buses.keys():
        log.warning("%s has under %.0f s of traffic, and is left out", name, SHORTEST_S)
    print_knowledge(baseline, arguments.ids)
    return True


def _learn_network(
    recording: Recording, known: NetworkBaseline, models: Models, keep_all: bool
) -> tuple[NetworkBaseline, list[str]]:
    lesson = FROM_FILES._replace(known=known)
    if keep_all:
        lesson = lesson._replace(habitual=tuple(models.families()["ip"]), habit_share=0, habit_s=0)
    pipeline, events = Pipeline("", "", models["ip"], lesson=lesson), []
    for batch in read_with_progress(recording):
        events += [event for event in pipeline.feed(batch) if event["state"] == "closed"]
    events += pipeline.finish()
    _check_complete(recording)
    known = cast(Site, pipeline.site).take_stock(lesson)
    usual = {(habit.family, habit.src or habit.dst) for habit in known.habits}
    return known, _fates(
        recording, events, lambda event: any((event["family"], one) in usual for one in event["src"] + event["dst"])
    )


def _learn_vehicle(
    recording: Recording, learners: defaultdict[str, BusLearner], models: Models, keep_all: bool
) -> list[str]:
    """The drive is watched as `scan` would, with what has been learned so far, and its attacks are left out."""
    known = Baseline({name: learner.known for name, learner in learners.items()}).fitted_to(recording.first_buses)
    learner_of = dict(zip(known.buses, learners.values(), strict=True))
    watching = Baseline({name: bus for name, bus in known.buses.items() if bus.seconds >= SHORTEST_S})
    pipeline, events = Pipeline("", "", models["can"], watching, timed=recording.timed), []
    try:
        for batch in read_with_progress(recording):
            learner = learner_of.get(batch.bus) or learners[batch.bus]
            if batch.bus not in pipeline.buses:
                learner.next_recording(recording.timed)
            events += pipeline.feed(batch)
            for incident in [] if keep_all else pipeline.open_incidents(batch.bus):
                if incident.family.name not in NEEDS_EXPERIENCE:
                    learner.spoil(incident.start_ns, incident.end_ns)
            learner.feed(batch.records)
            _check_health(recording, pipeline, watching)
        for learner in learners.values():
            learner.digest(whole=True)
    except InputError as error:
        raise InputError(f"{recording.path}: {error}") from error
    _check_complete(recording)
    return _fates(recording, events + pipeline.finish(), lambda event: keep_all or event["family"] in NEEDS_EXPERIENCE)


def _check_complete(recording: Recording) -> None:
    if not recording.complete:
        raise InputError(f"{recording.path}: could not be read in full, so no baseline was written")


def _fates(recording: Recording, events: list[Event], kept: Callable[[Event], bool]) -> list[str]:
    """A line for each incident."""
    fates = "That time was left out; if it was no attack, use --keep-all", "That was learned as ordinary"
    return [
        f"{recording.path}: at {clock(event['start'])}, {event['summary']}. {fates[kept(event)]}"
        for event in events
        if event["state"] == "closed"
    ]


def _check_health(recording: Recording, pipeline: Pipeline, known: Baseline) -> None:
    """Mixed with another vehicle, a baseline would be blind in both."""
    for kind, summary, details in pipeline.notices():
        if kind == "foreign_baseline" and details["bus"] in known.buses:
            raise InputError(f"{details['bus']} seems to be another vehicle or bus than was learned; learn each alone")
        if kind == "untimed":
            log.warning("%s: %s", recording.path, summary)
