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
ODD = cython.declare(uint64_t, 0xD6E8FEB86659FD93)


@cython.final
@cython.cclass
class Sightings:
    if TYPE_CHECKING:  # the tables of the .pxd file
        packets: Any
        datagrams: Any
        tunnelled: Any

    def __init__(self) -> None:
        self.novelties = self.novelty_ns = 0

    def is_copy(self, packet: cython.pointer[Packet], serial: uint64_t) -> cython.bint:
        """A router, a bridge or a mirror port shows a packet again, with another link header and time to live."""
        rest: uint64_t = cython.cast(cython.pointer[uint64_t], cython.address(packet.payload))[0]  # with the ports
        digest: uint64_t = ((packet.src[1] ^ serial) * ODD ^ packet.gist) * ODD + (packet.dst[1] * ODD ^ rest)
        digest = (digest ^ digest >> 32 ^ packet.detail) * ODD
        sighting: cython.pointer[Sighting] = self.packets + (digest >> 48) % RECENT_PACKETS
        fingerprint: uint32_t = cython.cast(uint32_t, digest >> 16) << 2
        tick: uint32_t = packet.time_ns >> TICK_SHIFT
        if sighting.fingerprint >> 2 != fingerprint >> 2 or tick - sighting.tick + COPY_TICKS > 2 * COPY_TICKS:
            sighting.fingerprint, sighting.tick = fingerprint, tick
            return False
        copy: cython.bint = sighting.fingerprint & MOST_COPIES != MOST_COPIES
        sighting.fingerprint += copy
        return copy

    def join_fragment(self, packet: cython.pointer[Packet], identifier: uint32_t, first: cython.bint) -> cython.void:
        """Gives a later fragment the ports of the first, if that came before it."""
        digest: uint64_t = mixed(mixed(mixed(0, packet.src[1]), packet.dst[1]), identifier)
        datagram: cython.pointer[Datagram] = self.datagrams + digest % RECENT_DATAGRAMS
        if first:
            datagram.fingerprint, datagram.src_port, datagram.dst_port = digest >> 32, packet.src_port, packet.dst_port
        elif datagram.fingerprint == digest >> 32:
            packet.src_port, packet.dst_port = datagram.src_port, datagram.dst_port
            packet.traits |= SEQUEL

    def is_stuffing(self, inner: cython.pointer[Packet]) -> cython.bint:
        """A GRE flood only poses as a tunnel: it holds a rush of large datagrams, each between other addresses."""
        digest: uint64_t = mixed(mixed(0, inner.src[1]), inner.dst[1])
        known: cython.pointer[uint32_t] = self.tunnelled + digest % RECENT_DATAGRAMS
        if inner.protocol != UDP or inner.payload < STUFFING_BYTES or known[0] == digest >> 32:
            self.novelties -= self.novelties > 0
            return False
        known[0] = digest >> 32
        rushed: cython.bint = inner.time_ns - self.novelty_ns < STUFFING_PAUSE_NS
        self.novelties = min(self.novelties + 1, 2 * STUFFING_RUN) if rushed else 0
        self.novelty_ns = inner.time_ns
        return bool(self.novelties > STUFFING_RUN)
