"""Builders of IP traffic, which stays in memory or in files, and the incidents that the shipped model finds in it."""

import itertools

import numpy as np
from scapy.layers.inet import IP, TCP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from capture.batch import Batch
from capture.parser import PacketParser
from capture.records import PACKET
from gatewayd.pipeline import Models, Pipeline
from gatewayd.synthetic.traffic import Traffic
from gatewayd.training.scenes import parsed
from tests.support import T0, having

MODELS = Models([])
CLIENT, SERVER = "192.168.7.66", "192.168.7.20"
_numbers = itertools.count(1)


def mac(number):
    return f"02:00:00:00:00:{number:02x}"


def ip(src, dst):
    return IPv6(src=src, dst=dst) if ":" in src else IP(src=src, dst=dst, id=next(_numbers) & 0xFFFF)


def session(start_s, port, turns, client=CLIENT, server=SERVER):
    """Timed packets. Each turn is what the client says and what the server replies: bytes, or a number of them."""
    own_port = 20_000 + next(_numbers) % 40_000

    def segment(reply, flags, data=b""):
        ends = (server, client, port, own_port) if reply else (client, server, own_port, port)
        header = TCP(sport=ends[2], dport=ends[3], flags=flags, seq=next(_numbers))
        text = b"\xee" * data if isinstance(data, int) else data
        return Ether(src=mac(1 + reply), dst=mac(2 - reply)) / ip(*ends[:2]) / header / text

    packets = [segment(0, "S"), segment(1, "SA"), segment(0, "A")]
    packets += [segment(reply, "PA", data) for turn in turns for reply, data in enumerate(turn) if data]
    packets += [segment(0, "FA"), segment(1, "FA")]
    return [(start_s + 0.01 * number, packet) for number, packet in enumerate(packets)]


def records_of(timed):
    parser = PacketParser()
    for seconds, packet in sorted(timed, key=lambda one: one[0]):
        data = bytes(packet)
        parser.add(data[:128], 1, T0 * 10**9 + round(seconds * 1e9))
    return parser.take()


def generated(build, seed=5):
    """`build` adds to a Traffic."""
    traffic = Traffic(np.random.default_rng(seed))
    build(traffic)
    return records_from(traffic.rows())


def records_from(rows):
    return np.concatenate([batch.records.copy() for batch in parsed(rows)], dtype=PACKET)


def replay(records, batch_size=4096, **options):
    pipeline = Pipeline("box", "test", MODELS["ip"], **options)
    starts = range(0, len(records), batch_size)
    events = [event for start in starts for event in pipeline.feed(Batch(records[start : start + batch_size]))]
    return events + pipeline.finish(), pipeline


def incidents_in(records, **options):
    return having(replay(records, **options)[0], state="closed")


def found_in(timed):
    return [(one["family"], one["src"], one["dst"]) for one in incidents_in(records_of(timed))]
