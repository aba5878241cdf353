"""Says what a baseline knows, and how sure it is."""

from features.baseline import Baseline
from features.network.baseline import MAX_DEVICES, SHORTEST_DEVICE_S, NetworkBaseline
from features.network.learner import limits_of
from features.subjects import PROTOCOL_NAMES
from features.vehicle.baseline import BusBaseline, IdBaseline, id_text
from features.vehicle.seals import trusted
from features.vehicle.signals import signals_of, turned
from gatewayd.log import printable
from gatewayd.sites import habit_words
from gatewayd.terminal import plural, print_table

ADVISED_S = 120.0
ADVISED_NETWORK_S = 20 * 3600.0
ADVISED_MOVING_SHARE = 0.25  # of the IDs have a measurement that moved, in a drive


def print_knowledge(baseline: Baseline, each_id: bool) -> None:
    for name, bus in baseline.buses.items():
        if each_id:
            header = "ID", "Frames", "Period", "Jitter", "Lengths", "Follows", "Counter", "Checksum", "Mux", "Signals"
            print_table((*header, "Moves with"), [_row(tag, one, bus) for tag, one in bus.ids.items()], numbers=False)
        print(printable(name) + ":", "\n  ".join(_summary(bus)))
    if baseline.network:
        _print_network(baseline.network, each_id)


def _print_network(network: NetworkBaseline, each_device: bool) -> None:
    if each_device:
        rows = [
            [
                *(one.address, one.mac, f"{one.seconds / 3600:,.1f}", f"{len(one.peers):,}"),
                " ".join(_service(name) for name in one.services[:8]) + " ..." * (len(one.services) > 8),
                *(f"{limit:,.0f}" for limit in limits_of(one)[:2]),
            ]
            for one in network.devices
        ]
        header = "Device", "MAC", "Hours", "Peers", "Services", "May send new hosts, bytes", "May contact new hosts"
        print_table(header, rows, numbers=False)
    judged = sum(one.seconds >= SHORTEST_DEVICE_S for one in network.devices)
    lines = [f"{plural(len(network.devices), 'device')} in {network.seconds / 3600:,.1f} h, {judged:,} of them judged."]
    if len(network.devices) == MAX_DEVICES:
        lines.append("That is as many as a baseline holds, so any others were left out.")
    if network.habits:
        lines.append(f"Usual here, and not reported: {', '.join(dict.fromkeys(map(habit_words, network.habits)))}.")
    short = "low. Whatever devices do only now and then will look new: add a whole day with --extend."
    lines.append(f"Confidence: {short if network.seconds < ADVISED_NETWORK_S else 'good.'}")
    print("network:", "\n  ".join(map(printable, lines)))


def _service(name: str) -> str:
    protocol, port = map(int, name.split("/"))
    return f"{PROTOCOL_NAMES.get(protocol, protocol)}{f'/{port}' * bool(port)}"


def _summary(bus: BusBaseline) -> list[str]:
    ids = list(bus.ids.values())
    periodic = sum(one.timing.period_s is not None and not one.conversation for one in ids)
    talking = sum(one.conversation for one in ids)
    widths = [
        [signal.width for page in one.pages for signal in signals_of(page, one.framing(page.word))] for one in ids
    ]
    moving = sum(max(found, default=0) >= 4 for found in widths)
    counters, checksums = (sum(trusted(getattr(one, name)) for one in ids) for name in ("counter", "checksum"))
    lines = [
        f"{plural(len(ids), 'ID')} in {bus.seconds:,.0f} s: {periodic:,} periodic, {talking:,} for diagnostics or "
        f"transport, and {len(ids) - periodic - talking:,} sent on events or too seldom to tell.",
        f"{plural(counters, 'counter')} and {plural(checksums, 'checksum')} held often enough to be trusted. "
        f"{plural(sum(one.mux is not None for one in ids), 'multiplexer')}.",
        f"{plural(sum(map(len, widths)), 'signal')} moved, {len({one.signal for one in bus.couplings}):,} of them in "
        "step with others.",
    ]
    if named := sum(len(one.named) for one in ids):
        limits = sum(bool(signal.limits) for one in ids for signal in one.named)
        lines.append(
            f"The DBC names {plural(named, 'signal')}, {limits:,} of them with limits that the drives kept to."
        )
    return [*lines, _confidence(bus, moving >= ADVISED_MOVING_SHARE * periodic)]


def _confidence(bus: BusBaseline, moved: bool) -> str:
    """What was seen exactly once estimates what is still unseen (Good and Turing)."""
    once = sum(one.frames == 1 for one in bus.ids.values())
    once += sum(flips == 1 for one in bus.ids.values() for page in one.pages for flips in page.flips)
    pace = f"expect about {60 * (once + 1) / max(bus.seconds, 1):,.1f} new bits or IDs a minute in driving like this"
    if not any(one.timing.peak_per_s for one in bus.ids.values()):
        return "Confidence: low. The logs had no times, so nothing is known of rates and periods."
    if not moved:
        return f"Confidence: low; {pace}. Few measurements moved: add a drive, not idling, with --extend."
    if bus.seconds < ADVISED_S:
        return f"Confidence: low; {pace}. Add a few minutes of varied driving with --extend."
    return f"Confidence: {'fair' if bus.seconds < 5 * ADVISED_S else 'good'}; {pace}."


def _row(tag: int, one: IdBaseline, bus: BusBaseline) -> list[str]:
    timing = one.timing
    rules = [
        f"byte {rule.field.byte}{kind}, held {rule.held:,} of {rule.held + rule.broken:,}" if rule else ""
        for rule, kind in ((one.counter, ""), (one.checksum, f" {one.checksum.kind}" if one.checksum else ""))
    ]
    signals = [
        f"{turned(signal.low, page.little) + 64 * page.word}|{signal.width}<{1 << signal.free}"
        for page in one.pages
        if page.mux == one.pages[0].mux
        for signal in signals_of(page, one.framing(page.word))
    ]
    witnesses = {coupling.witness.tag for coupling in bus.couplings if coupling.signal.tag == tag} - {tag}
    return [
        f"{id_text(tag)} {one.name}".strip(),
        f"{one.frames:,}",
        "dialogue" if one.conversation else f"{1000 * timing.period_s:,.1f} ms" if timing.period_s else "event",
        f"{1000 * timing.jitter_s:,.1f} ms" if timing.period_s else "",
        " ".join(map(str, one.lengths)),
        id_text(one.follows) if one.follows is not None and 2 * one.followed > one.frames > 4 else "",
        *rules,
        f"byte {one.mux.byte}" if one.mux else "",
        " ".join(signals),
        " ".join(map(id_text, sorted(witnesses))),
    ]
