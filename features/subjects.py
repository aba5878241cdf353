"""Says in text whose window a row is. flows.py, ip.py and vehicle/extractor.py describe the keys."""

import socket
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capture.batch import Domain
from capture.records import ARP, GEONET, ICMP, ICMPV6, MAC_PREFIX, TCP, UDP
from features import counters
from features.network.baseline import MAC_ADDRESS
from features.vehicle.baseline import id_text

MAPPED_PREFIX = bytes(10) + b"\xff\xff"
MAC_START = MAC_PREFIX.to_bytes(10, "little")
NO_MAC = MAC_START + bytes(6)  # the sender, on a link with no addresses
PROTOCOL_NAMES = {GEONET: "v2x", ARP: "arp", ICMP: "icmp", ICMPV6: "icmpv6", TCP: "tcp", UDP: "udp"}


class Parties(NamedTuple):
    """A host's window names the host and a sample of its peers; a bus's, a sample of its new IDs."""

    src: tuple[str, ...] = ()
    dst: tuple[str, ...] = ()
    can_ids: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()  # that most of the traffic went to

    @property
    def station(self) -> tuple[str, ...]:
        """A spoofer's MAC address, which follows its IP address."""
        return self.src[-1:]


def address_text(words: NDArray[np.uint64]) -> str:
    packed = words.tobytes()
    if packed.startswith(MAPPED_PREFIX):
        return socket.inet_ntoa(packed[12:])
    return packed[10:].hex(":") if packed.startswith(MAC_START) else socket.inet_ntop(socket.AF_INET6, packed)


def address_words(text: str) -> NDArray[np.uint64]:
    if MAC_ADDRESS.fullmatch(text):
        packed = MAC_START + bytes.fromhex(text.replace(":", ""))
    else:
        packed = socket.inet_pton(socket.AF_INET6, text if ":" in text else f"::ffff:{text}")
    return np.frombuffer(packed, np.uint64).copy()


def parties(domain: Domain, subject: np.void) -> Parties:
    key, kind = subject["key"], subject["kind"]
    samples = subject["sample"][: subject["samples"]]
    if domain == "can":
        tags = [key["a"]] if kind == counters.ID else samples
        return Parties(can_ids=tuple(id_text(int(tag[0])) for tag in tags))
    src, dst = [key["a"]], [key["b"]]
    if kind == counters.STATION:
        src, dst = [words for words in (key["b"], key["a"]) if words.any() and words.tobytes() != NO_MAC], samples
    elif kind == counters.DESTINATION or (kind == counters.DEVICE and key["tag"] == counters.VISITORS):
        src = samples
    elif kind in (counters.SOURCE, counters.DEVICE):
        dst = samples
    ports = (int(subject["port"]),) if subject["port"] else ()
    return Parties(tuple(map(address_text, src)), tuple(map(address_text, dst)), (), ports)


def suspect_bits(subject: np.void) -> int:
    """Of an ID's payload: bit 8n + k is bit k of byte n."""
    bits = 0
    for word, mask in subject["sample"][: subject["samples"]].tolist() if subject["kind"] == counters.ID else ():
        bits |= mask << 64 * word
    return bits


def flow_fields(tag: int) -> tuple[str, int, int]:
    """Protocol, source port, destination port."""
    return PROTOCOL_NAMES.get(tag >> 32, str(tag >> 32)), tag >> 16 & 0xFFFF, tag & 0xFFFF
