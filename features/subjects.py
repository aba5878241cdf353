"""Says in text whose window a row is. flows.py, ip.py and vehicle/extractor.py describe the keys."""

import socket
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capture.batch import Domain
from capture.records import ARP, ICMP, ICMPV6, TCP, UDP
from features import counters
from features.vehicle.baseline import id_text

MAPPED_PREFIX = bytes(10) + b"\xff\xff"
PROTOCOL_NAMES = {ARP: "arp", ICMP: "icmp", ICMPV6: "icmpv6", TCP: "tcp", UDP: "udp"}


class Parties(NamedTuple):
    """A host's window names the host and a sample of its peers; a bus's, a sample of its new IDs."""

    src: tuple[str, ...] = ()
    dst: tuple[str, ...] = ()
    can_ids: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()


def address_text(words: NDArray[np.uint64]) -> str:
    packed = words.tobytes()
    if packed.startswith(MAPPED_PREFIX):
        return socket.inet_ntoa(packed[12:])
    return socket.inet_ntop(socket.AF_INET6, packed)


def parties(domain: Domain, subject: np.void) -> Parties:
    key, kind = subject["key"], subject["kind"]
    samples = subject["sample"][: subject["samples"]]
    if domain == "can":
        tags = [key["a"]] if kind == counters.ID else samples
        return Parties(can_ids=tuple(id_text(int(tag[0])) for tag in tags))
    src = samples if kind == counters.DESTINATION else [key["a"]]
    dst = samples if kind == counters.SOURCE else [key["b"]]
    return Parties(tuple(map(address_text, src)), tuple(map(address_text, dst)))


def suspect_bits(subject: np.void) -> int:
    """Of an ID's payload: bit 8n + k is bit k of byte n."""
    bits = 0
    for word, mask in subject["sample"][: subject["samples"]].tolist() if subject["kind"] == counters.ID else ():
        bits |= mask << 64 * word
    return bits


def flow_fields(tag: int) -> tuple[str, int, int]:
    """Protocol, source port, destination port."""
    return PROTOCOL_NAMES.get(tag >> 32, str(tag >> 32)), tag >> 16 & 0xFFFF, tag & 0xFFFF
