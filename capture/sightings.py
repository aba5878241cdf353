# cython: boundscheck=False
"""What the parser remembers of the last packets. Each table is indexed by a digest, and the newer takes the slot."""

from typing import TYPE_CHECKING, Any

import cython
from cython.cimports.capture.payloads import mixed
from cython.cimports.capture.records import SEQUEL, UDP, Packet
from cython.cimports.capture.sightings import RECENT_DATAGRAMS, RECENT_PACKETS, TICK_SHIFT, Datagram, Sighting
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t

COPY_TICKS = cython.declare(uint32_t, 50)
MOST_COPIES = cython.declare(uint32_t, 3)  # any more are a flood of one packet
STUFFING_BYTES = cython.declare(uint32_t, 128)
STUFFING_RUN = cython.declare(cython.int, 12)
STUFFING_PAUSE_NS = cython.declare(int64_t, 20_000_000)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _hosts(packet: cython.pointer[Packet]) -> uint64_t:
    if not packet.src[0] | packet.dst[0]:  # two IPv4 addresses fit in one word
        return cython.cast(uint64_t, mixed(packet.src[1], packet.dst[1] >> 32))
    return cython.cast(
        uint64_t, mixed(mixed(mixed(mixed(0, packet.src[1]), packet.dst[1]), packet.src[0]), packet.dst[0])
    )


@cython.final
@cython.cclass
class Sightings:
    if TYPE_CHECKING:  # the tables of the .pxd file
        packets: Any
        datagrams: Any
        tunnelled: Any

    def __init__(self) -> None:
        self.novelties = self.novelty_ns = self.novelty = 0

    def drop_copies(
        self, packets: cython.pointer[Packet], serials: cython.pointer[uint64_t], count: cython.int
    ) -> cython.int:
        """Returns how many are left. In a loop of its own, the processor works on several digests at once."""
        kept: cython.int = 0
        i: cython.int
        for i in range(count):
            if not self.is_copy(packets + i, serials[i]):
                if kept != i:
                    packets[kept] = packets[i]
                kept += 1
        return kept

    def is_copy(self, packet: cython.pointer[Packet], serial: uint64_t) -> cython.bint:
        """A router, a bridge or a mirror port shows a packet again, with another link header and time to live."""
        rest: uint64_t = packet.payload
        rest = (rest << 16 | packet.src_port) << 16 | packet.dst_port
        digest: uint64_t = mixed(_hosts(packet), packet.protocol << 8 | packet.detail)
        digest = mixed(digest, mixed(mixed(packet.gist, serial), rest))
        sighting: cython.pointer[Sighting] = self.packets + (digest >> 48) % RECENT_PACKETS
        fingerprint: uint32_t = cython.cast(uint32_t, digest) << 2
        tick: uint32_t = packet.time_ns >> TICK_SHIFT
        recent: cython.bint = tick - sighting.tick + COPY_TICKS <= 2 * COPY_TICKS
        sighting.tick = tick  # so that a flood of one packet loses its first few only
        if sighting.fingerprint >> 2 != fingerprint >> 2 or not recent:
            sighting.fingerprint = fingerprint
            return False
        copy: cython.bint = sighting.fingerprint & MOST_COPIES != MOST_COPIES
        sighting.fingerprint += copy
        return copy

    def join_fragment(self, packet: cython.pointer[Packet], identifier: uint32_t, first: cython.bint) -> cython.void:
        """Gives a later fragment the ports of the first, if that came before it."""
        digest: uint64_t = mixed(_hosts(packet), identifier << 8 | packet.protocol)
        datagram: cython.pointer[Datagram] = self.datagrams + digest % RECENT_DATAGRAMS
        if first:
            datagram.fingerprint, datagram.src_port, datagram.dst_port = digest >> 32, packet.src_port, packet.dst_port
        elif datagram.fingerprint == digest >> 32:
            packet.src_port, packet.dst_port = datagram.src_port, datagram.dst_port
            packet.traits |= SEQUEL

    def is_stuffing(self, inner: cython.pointer[Packet], serial: uint64_t) -> cython.bint:
        """A GRE flood only poses as a tunnel: it holds a rush of large datagrams, each between other addresses."""
        digest: uint64_t = mixed(_hosts(inner), 0)
        if mixed(digest, serial) == self.novelty:  # a copy shares the fate of its original
            return bool(self.novelties > STUFFING_RUN)
        known: cython.pointer[uint32_t] = self.tunnelled + digest % RECENT_DATAGRAMS
        if inner.protocol != UDP or inner.payload < STUFFING_BYTES or known[0] == digest >> 32:
            self.novelties -= self.novelties > 0
            return False
        known[0] = digest >> 32
        rushed: cython.bint = inner.time_ns - self.novelty_ns < STUFFING_PAUSE_NS
        self.novelties = min(self.novelties + 1, 2 * STUFFING_RUN) if rushed else 0
        self.novelty, self.novelty_ns = mixed(digest, serial), inner.time_ns
        return bool(self.novelties > STUFFING_RUN)
