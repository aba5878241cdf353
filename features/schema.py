"""Every feature, declared once. Rows, bundles, explanations and docs/features.md all take theirs from here.

A feature is a counter's sum over a window, or the ratio of two such sums. Each has a column at every time scale.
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

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        spans_ms = [steps * self.step_ns // 10**6 for steps in WINDOW_STEPS]
        spans = [f"{ms // 1000} s" if ms >= 1000 else f"{ms} ms" for ms in spans_ms]
        return tuple(
            Column(f"{feature.name}_{span.replace(' ', '')}", feature, scale, f"{feature.words}, over {span}")
            for scale, span in enumerate(spans)
            for feature in self.features
        )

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
    ("flow", "pair", "source", "destination"),
    500_000_000,
    (
        Feature("packets", c.PACKETS, None, "packets", "packets from the initiator"),
        Feature("flows", c.FLOWS, None, "flows", "new flows"),
        Feature("peers", c.PEERS, None, "hosts", "different hosts at the other end of new flows"),
        Feature("ports", c.PORTS, None, "ports", "different ports of new flows, counted for each pair of hosts"),
        Feature("syns", c.SYNS, None, "packets", "TCP connection requests"),
        Feature("logins", c.LOGINS, None, "flows", "sessions with a login service"),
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
        Feature("answered_share", c.ANSWERED, c.FLOWS, "share", "new flows that were answered"),
        Feature("refused_share", c.REFUSED, c.FLOWS, "share", "new flows that were refused"),
        Feature("exchange_share", c.EXCHANGES, c.FLOWS, "share", "new flows that carried data both ways"),
        Feature("ended_share", c.ENDED, c.FLOWS, "share", "new flows that were closed"),
        Feature("stray_share", c.STRAYS, c.FLOWS, "share", "new flows that are TCP with no handshake"),
        Feature("echo_share", c.ECHOES, c.FLOWS, "share", "new flows that began with an answer"),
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
        Feature("surplus", c.SURPLUS, None, "frames", "frames beyond the learned rate"),
        Feature("rate_ratio", c.TIMED, c.DUE, "ratio", "frames for each that the learned period calls for"),
        Feature("unknown_share", c.UNKNOWN, c.JUDGED, "share", "frames with an ID that the baseline lacks"),
        Feature("newcomer_share", c.NEWCOMERS, c.FRAMES, "share", "frames that are a newcomer's first"),
        Feature("outranking_share", c.OUTRANKING, c.JUDGED, "share", "frames that outrank every learned ID"),
        Feature("surplus_share", c.SURPLUS, c.KNOWN, "share", "frames that are beyond the learned rate"),
        Feature("early_share", c.EARLY, c.TIMED, "share", "frames that came within half a period"),
        Feature("odd_length_share", c.ODD_LENGTHS, c.KNOWN, "share", "frames of a length never learned"),
        Feature("odd_bit_share", c.ODD_BITS, c.KNOWN, "share", "frames that change a steady bit"),
        Feature("repeat_share", c.REPEATS, c.FRAMES, "share", "frames that repeat the last payload"),
        Feature("flap_share", c.FLAPS, c.FRAMES, "share", "frames that go back to the payload before last"),
        Feature("flip_share", c.FLIPS, c.FRAMES, "share", "payload bits that change from frame to frame"),
    ),
)

SCHEMAS: dict[Domain, Schema] = {"ip": IP, "can": CAN}
