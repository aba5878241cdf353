"""Every feature, declared once. Rows, bundles, explanations and docs/features.md all take theirs from here.

A feature is a counter's sum over a window, or the ratio of two such sums. Each has a column at every time scale.
A gauge is the state that an entity is in when its row is written, and has one column.
Raise a feature's version when its meaning changes: bundles trained on the old one are then refused.
"""

from dataclasses import dataclass
from functools import cached_property

from capture.batch import Domain
from features import counters as c
from features.windows import WINDOW_STEPS


@dataclass(frozen=True)
class Feature:
    name: str
    numerator: int
    denominator: int | None
    unit: str
    words: str
    version: int = 1


@dataclass(frozen=True)
class Column:
    name: str
    feature: Feature
    scale: int
    words: str


@dataclass(frozen=True)
class Schema:
    domain: Domain
    kinds: tuple[str, ...]  # in the order of counters.pxd
    step_ns: int
    features: tuple[Feature, ...]
    gauges: tuple[Feature, ...] = ()

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        spans_ms = [steps * self.step_ns // 10**6 for steps in WINDOW_STEPS]
        spans = [f"{ms // 1000} s" if ms >= 1000 else f"{ms} ms" for ms in spans_ms]
        windowed = (
            Column(f"{feature.name}_{span.replace(' ', '')}", feature, scale, f"{feature.words}, over {span}")
            for scale, span in enumerate(spans)
            for feature in self.features
        )
        return (*windowed, *(Column(gauge.name, gauge, len(spans), gauge.words) for gauge in self.gauges))

    @cached_property
    def index(self) -> dict[str, int]:
        return {column.name: position for position, column in enumerate(self.columns)}

    @property
    def numerators(self) -> list[int]:
        return [_sum(column.scale, column.feature.numerator) for column in self.columns]

    @property
    def denominators(self) -> list[int]:
        return [_sum(column.scale, column.feature.denominator) for column in self.columns]


def _sum(scale: int, counter: int | None) -> int:
    return -1 if counter is None else scale * c.COUNTERS + counter


IP = Schema(
    "ip",
    ("flow", "pair", "source", "destination", "dialogue", "station", "device"),
    500_000_000,
    (
        Feature("packets", c.PACKETS, None, "packets", "packets from the initiator"),
        Feature("flows", c.FLOWS, None, "flows", "new flows"),
        Feature("peers", c.PEERS, None, "hosts", "different hosts at the other end of new flows"),
        Feature("ports", c.PORTS, None, "ports", "different ports of new flows, counted for each pair of hosts"),
        Feature("syns", c.SYNS, None, "packets", "TCP connection requests"),
        Feature("logins", c.LOGINS, None, "flows", "sessions with a login service that ended with no login seen", 2),
        Feature("packet_size", c.BYTES, c.PACKETS, "bytes", "mean payload from the initiator"),
        Feature("reply_size", c.REPLY_BYTES, c.REPLIES, "bytes", "mean payload of replies"),
        Feature("replies_per_packet", c.REPLIES, c.PACKETS, "ratio", "replies for each packet"),
        Feature("packets_per_flow", c.PACKETS, c.FLOWS, "ratio", "packets for each new flow"),
        Feature("bytes_per_flow", c.BYTES, c.FLOWS, "bytes", "payload sent for each new flow"),
        Feature("reply_bytes_per_flow", c.REPLY_BYTES, c.FLOWS, "bytes", "payload received for each new flow"),
        Feature("ports_per_flow", c.PORTS, c.FLOWS, "ratio", "different ports for each new flow"),
        Feature("peers_per_flow", c.PEERS, c.FLOWS, "ratio", "different hosts for each new flow"),
        Feature("syn_share", c.SYNS, c.PACKETS, "share", "packets that request a TCP connection"),
        Feature("tcp_share", c.TCP_PACKETS, c.PACKETS, "share", "packets that are TCP"),
        Feature("udp_share", c.UDP_PACKETS, c.PACKETS, "share", "packets that are UDP"),
        Feature("arp_share", c.ARP_PACKETS, c.PACKETS, "share", "packets that are ARP"),
        Feature("group_share", c.GROUP_PACKETS, c.PACKETS, "share", "packets that are multicast or broadcast"),
        Feature("fragment_share", c.FRAGMENTS, c.PACKETS, "share", "packets that are fragments"),
        Feature("answered_share", c.ANSWERED, c.FLOWS, "share", "new flows that were answered", 2),
        Feature("refused_share", c.REFUSED, c.FLOWS, "share", "new flows that were refused"),
        Feature("exchange_share", c.EXCHANGES, c.FLOWS, "share", "new flows that carried data both ways"),
        Feature("ended_share", c.ENDED, c.FLOWS, "share", "new flows that were closed"),
        Feature("stray_share", c.STRAYS, c.FLOWS, "share", "new flows that are TCP with no handshake", 2),
        Feature("echo_share", c.ECHOES, c.FLOWS, "share", "new flows that began with an answer", 2),
        Feature("nearness", c.NEIGHBOURS, c.FLOWS, "ratio", "new hosts next to the last (2), or in its subnet (1)"),
        Feature("reflections", c.REFLECTIONS, None, "packets", "large DNS, NTP or like answers to no question"),
        Feature("rote_share", c.ROTE, c.PACKETS, "share", "packets that repeat the one before, or are all random"),
        Feature("web_requests", c.WEB_REQUESTS, None, "requests", "HTTP requests"),
        Feature("publications", c.PUBLICATIONS, None, "messages", "MQTT publications"),
    ),
    (
        Feature("v2x", c.V2X, None, "flag", "the frames are GeoNetworking or WSMP"),
        Feature("port_focus", c.PORT_FOCUS, None, "share", "lead of the commonest port among the latest packets"),
        Feature("worms", c.WORMS, None, "flows", "connection requests in a row that are made as Mirai makes them"),
        Feature("closed_ports", c.CLOSED_PORTS, None, "ports", "ports tried in vain, over a minute or more"),
        Feature("guesses", c.GUESSES, None, "tries", "failed logins"),
        Feature("probe_sorts", c.PROBE_SORTS, None, "sorts", "sorts of packet that only a fingerprinting tool sends"),
        Feature("missing_registers", c.MISSING_REGISTERS, None, "requests", "different Modbus requests that failed"),
        Feature("missing_pages", c.MISSING_PAGES, None, "requests", "different web pages asked for in vain"),
        Feature("exploits", c.EXPLOITS, None, "requests", "web requests with an exploit in their address"),
        Feature("forged_claims", c.FORGED_CLAIMS, None, "packets", "ARP or NDP claims to another host's address"),
        Feature("rival_answers", c.RIVAL_ANSWERS, None, "packets", "DNS answers that raced a different one"),
        Feature("unasked_answers", c.UNASKED_ANSWERS, None, "packets", "DNS answers with an ID that no query had"),
        Feature("strange_upload", c.STRANGE_UPLOAD, None, "bytes", "payload sent to hosts new to the device"),
        Feature("strangers", c.STRANGERS, None, "hosts", "hosts new to the device that it contacted"),
        Feature("strange_services", c.STRANGE_SERVICES, None, "ports", "services new to the device that it used"),
        Feature("strange_flows", c.STRANGE_FLOWS, None, "flows", "sessions with a new service on a new host"),
        Feature("upload", c.UPLOAD, None, "bytes", "payload that the device sent"),
        Feature("sessions", c.SESSIONS, None, "flows", "TCP sessions that the device began"),
        Feature("sent_packets", c.SENT_PACKETS, None, "packets", "packets that the device sent unanswered"),
        Feature("visits", c.VISITS, None, "flows", "flows to the device from hosts new to it"),
    ),
)

CAN = Schema(
    "can",
    ("id", "bus"),
    50_000_000,
    (
        Feature("frames", c.FRAMES, None, "frames", "frames"),
        Feature("ids", c.IDS, None, "IDs", "different IDs on the bus"),
        Feature("unknown_ids", c.UNKNOWN_IDS, None, "IDs", "different IDs that the baseline lacks"),
        Feature("newcomers", c.NEWCOMERS, None, "IDs", "IDs in neither the baseline nor the 30 s before"),
        Feature("surplus", c.SURPLUS, None, "frames", "frames that the ID's schedule has no room for", 2),
        Feature("conflicts", c.CONFLICTS, None, "bits", "bits of surplus frames that the next frame takes back"),
        Feature("replayed", c.REPLAYED, None, "frames", "surplus frames that copy an earlier payload"),
        Feature("idle", c.IDLE, None, "frames", "surplus frames with no change in them, or just before"),
        Feature("odd_lengths", c.ODD_LENGTHS, None, "frames", "frames of a length never learned"),
        Feature("leaps", c.LEAPS, None, "bits", "doublings by which steps exceeded the longest seen, added up"),
        Feature("miscounts", c.MISCOUNTS, None, "frames", "frames whose counter is out of step"),
        Feature("bad_checksums", c.BAD_CHECKSUMS, None, "frames", "frames with a wrong checksum"),
        Feature("noisy", c.NOISY, None, "frames", "frames whose payload looks random"),
        Feature("rate_ratio", c.TIMED, c.DUE, "ratio", "frames for each that the learned period calls for", 2),
        Feature("unknown_share", c.UNKNOWN, c.JUDGED, "share", "frames with an ID that the baseline lacks"),
        Feature("newcomer_share", c.NEWCOMERS, c.FRAMES, "share", "frames that are a newcomer's first"),
        Feature("frames_per_unknown_id", c.UNKNOWN, c.UNKNOWN_IDS, "ratio", "frames for each ID that it lacks"),
        Feature("outranking_share", c.OUTRANKING, c.JUDGED, "share", "frames that outrank every learned ID"),
        Feature("surplus_share", c.SURPLUS, c.KNOWN, "share", "frames that are surplus", 2),
        Feature("conflict_share", c.CONFLICTS, c.SURPLUS, "bits", "bits taken back, for each surplus frame"),
        Feature("noisy_share", c.NOISY, c.FRAMES, "share", "frames that look random"),
        Feature("flip_share", c.FLIPS, c.FRAMES, "share", "payload bits that change from frame to frame"),
    ),
    (
        Feature("learned", c.LEARNED, None, "s", "time for which the ID has been learned and watched"),
        Feature("strictness", c.STRICTNESS, None, "bits", "how rare a surplus frame has been for the ID"),
        Feature("disorder", c.DISORDER, None, "bits", "how unlikely the ID's recent places in the order of IDs are"),
        Feature("suspect_bits", c.SUSPECT_BITS, None, "bits", "payload bits whose value is in doubt"),
        Feature(
            "fresh_suspect_bits",
            c.FRESH_SUSPECT_BITS,
            None,
            "bits",
            "those bits, for 4 s, unless much of the bus leapt too",
        ),
        Feature("odd_bits", c.ODD_BITS, None, "bits", "guarded bits that flipped in one frame"),
        Feature("new_bits", c.NEW_BITS, None, "bits", "those of them that had never changed"),
        Feature("rarity", c.RARITY, None, "bits", "how rare a leap has been for those bits"),
        Feature("leap", c.LEAP, None, "bits", "doublings by which a signal's step exceeded its usual ones"),
        Feature("record", c.RECORD, None, "bits", "doublings by which it exceeded the longest ever seen"),
        Feature("proof", c.PROOF, None, "bits", "how smoothly that signal had moved: its carries for each leap"),
        Feature("seam", c.SEAM, None, "score", "a surplus frame (1) and a break in the counter (2) at the leap"),
        Feature("at_rail", c.AT_RAIL, None, "flag", "the doubtful bits are all zeros or all ones"),
        Feature(
            "from_rest", c.FROM_REST, None, "flag", "the signal leapt from zero, or from where it had come to rest"
        ),
        Feature("frozen", c.FROZEN, None, "bits", "how unlikely it is that a lively signal stood still this long"),
        Feature("stillness", c.STILLNESS, None, "ratio", "that time, over the longest learned"),
        Feature(
            "jitter", c.JITTER, None, "turns", "sharp turns that its noise would have made in that time, up to 4 s"
        ),
        Feature("rests", c.RESTS, None, "times", "earlier times that it stood still for too long"),
        Feature(
            "witness_changes",
            c.WITNESS_CHANGES,
            None,
            "changes",
            "changes of its witnesses while a noisy signal stood still",
        ),
        Feature("drift", c.DRIFT, None, "ratio", "a doubtful signal's distance from its witnesses, over the usual"),
        Feature("joint_drift", c.JOINT_DRIFT, None, "ratio", "any signal's distance from two witnesses at once"),
        Feature("silence", c.SILENCE, None, "s", "time for which the ID has been silent while the bus went on"),
        Feature("overdue", c.OVERDUE, None, "frames", "frames that it has missed in that time"),
        Feature("tenure", c.TENURE, None, "s", "time for which it has been sent, for each time that it stopped"),
        Feature("dropouts", c.DROPOUTS, None, "times", "earlier times that it stopped while the bus went on"),
        Feature("age", c.AGE, None, "s", "time since the oddity was noticed"),
        Feature("stir", c.STIR, None, "IDs", "other IDs that did something new within a second of the oddity"),
        Feature("sudden_stir", c.SUDDEN_STIR, None, "IDs", "other IDs in which a guarded bit leapt at that moment"),
        Feature("usual_stir", c.USUAL_STIR, None, "IDs", "IDs that had been doing something new in any second"),
        Feature("stir_share", c.STIR_SHARE, None, "share", "IDs in the stir, beyond the usual"),
        Feature("frozen_share", c.FROZEN_SHARE, None, "share", "other IDs with a signal that has come to rest"),
        Feature("silent_share", c.SILENT_SHARE, None, "share", "IDs that have fallen silent"),
        Feature("crowding", c.CROWDING, None, "frames/s", "surplus and unknown frames on the bus"),
        Feature("company", c.COMPANY, None, "IDs", "other IDs with surplus frames in the last second"),
        Feature("bus_newcomers", c.BUS_NEWCOMERS, None, "IDs", "newcomers on the bus in about the last second"),
        Feature("takeover", c.TAKEOVER, None, "flag", "alone on the bus, timer and counter broke as content changed"),
        Feature("false_claims", c.FALSE_CLAIMS, None, "frames", "J1939 claims for the address of a working ECU"),
        Feature("requests", c.REQUESTS, None, "frames", "J1939 requests from one address, beyond the limit"),
        Feature("transport_faults", c.TRANSPORT_FAULTS, None, "frames", "abuses of the J1939 transport protocol"),
        Feature("commands", c.COMMANDS, None, "frames", "J1939 demands for power from a node that has no reason to"),
        Feature("probes", c.PROBES, None, "requests", "different services, identifiers or ECUs tried over UDS"),
        Feature("key_guesses", c.KEY_GUESSES, None, "requests", "tries at UDS security access with no success"),
    ),
)

SCHEMAS: dict[Domain, Schema] = {"ip": IP, "can": CAN}
