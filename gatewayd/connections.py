"""The daemon's own connections, which are left out of what it watches. All else to or from the same hosts stays in."""

import socket
from typing import NamedTuple

import numpy as np

from capture.batch import Records
from capture.records import TCP
from features.subjects import address_words

REMEMBERED = 8  # a connection's last packets may be read after the next has begun


class End(NamedTuple):
    address: bytes  # as a packet record has it
    port: int

    @classmethod
    def of(cls, host: str, port: int, *_: object) -> "End":
        """From a socket's address."""
        return cls(address_words(host.partition("%")[0]).tobytes(), port)


class OwnConnections:
    """One thread connects, and any may ask: the list is replaced whole, never changed."""

    def __init__(self) -> None:
        self._ends: tuple[tuple[End, End], ...] = ()

    def note(self, ours: End, theirs: End) -> None:
        self._ends = (*self._ends, (ours, theirs))[-REMEMBERED:]

    def connect(self, host: str, port: int, timeout_s: float) -> socket.socket:
        """Like `socket.create_connection`, but each attempt is noted before its first packet leaves."""
        failure = OSError(f"{host} has no address")
        for family, _, _, _, theirs in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
            try:
                with socket.socket(family, socket.SOCK_DGRAM) as route, socket.socket(family) as attempt:
                    route.connect(theirs)  # sends nothing, and picks the local address
                    local, _, *scope = route.getsockname()
                    attempt.bind((local, 0, *scope))
                    self.note(End.of(*attempt.getsockname()), End.of(*route.getpeername()))
                    attempt.settimeout(timeout_s)
                    attempt.connect(theirs)
                    return attempt.dup()
            except OSError as error:
                failure = error
        raise failure

    def without(self, packets: Records) -> Records:
        """Most batches cost two comparisons of a port column for each port of the broker, and no copy."""
        ends = self._ends
        near = np.zeros(len(packets), np.bool_)
        for port in {theirs.port for _, theirs in ends}:
            near |= (packets["src_port"] == port) | (packets["dst_port"] == port)
        if not near.any():
            return packets
        places = near.nonzero()[0]
        src_ports, dst_ports = packets["src_port"][places], packets["dst_port"][places]
        kept = np.ones(len(packets), np.bool_)
        for src, dst in (*ends, *(pair[::-1] for pair in ends)):
            if len(alike := places[(src_ports == src.port) & (dst_ports == dst.port)]):
                exact = packets["protocol"][alike] == TCP
                for column, end in (("src", src), ("dst", dst)):
                    exact &= (packets[column][alike] == np.frombuffer(end.address, np.uint64)).all(axis=1)
                kept[alike[exact]] = False
        return packets if kept.all() else packets.compress(kept)
