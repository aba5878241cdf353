# cython: boundscheck=True
"""Finds the packets in a TPACKET_V3 ring, as linux/if_packet.h lays it out.

A block belongs to the kernel until its status word says otherwise, and goes back once it is read. That word
is read with acquire and written with release ordering, without which ARM may show a block half filled.
"""

import cython
from cython.cimports.capture.machine import ACQUIRE, RELEASE, atomic_load, atomic_store
from cython.cimports.capture.parser import PacketParser
from cython.cimports.capture.records import BATCH_RECORDS, Bytes
from cython.cimports.libc.stdint import int64_t, uint16_t, uint32_t

BLOCK_STATUS = cython.declare(cython.int, 8)
BLOCK_PACKETS = cython.declare(cython.int, 12)
BLOCK_FIRST_OFFSET = cython.declare(cython.int, 16)
PACKET_NEXT_OFFSET = cython.declare(cython.int, 0)
PACKET_SECONDS = cython.declare(cython.int, 4)
PACKET_NANOSECONDS = cython.declare(cython.int, 8)
PACKET_CAPTURED_SIZE = cython.declare(cython.int, 12)
PACKET_WIRE_SIZE = cython.declare(cython.int, 16)
PACKET_LINK_OFFSET = cython.declare(cython.int, 24)
PACKET_VLAN_TAG = cython.declare(cython.int, 32)
STATUS_KERNEL = cython.declare(uint32_t, 0)
STATUS_USER = cython.declare(uint32_t, 1)


@cython.final
@cython.cclass
class RingDecoder(PacketParser):  # type: ignore[misc]
    block: cython.Py_ssize_t  # offset of the next block to read

    def drain(self, ring: Bytes, block_size: cython.Py_ssize_t, link: cython.int) -> None:
        """Parse the blocks that are ready, as far as the batch has room for them."""
        self.data = ring
        status: cython.pointer[uint32_t]
        _: int64_t
        while True:
            status = self.word(self.block + BLOCK_STATUS)
            if not atomic_load(status, ACQUIRE) & STATUS_USER:
                break
            packets: int64_t = self.word(self.block + BLOCK_PACKETS)[0]
            if self.count + packets > BATCH_RECORDS:
                break
            at: cython.Py_ssize_t = self.block + self.word(self.block + BLOCK_FIRST_OFFSET)[0]
            for _ in range(packets):
                seconds: int64_t = self.word(at + PACKET_SECONDS)[0]
                self.vlan = self.word(at + PACKET_VLAN_TAG)[0] & 0xFFF
                self.parse(
                    at + cython.cast(cython.pointer[uint16_t], self.word(at + PACKET_LINK_OFFSET))[0],
                    self.word(at + PACKET_CAPTURED_SIZE)[0],
                    self.word(at + PACKET_WIRE_SIZE)[0],
                    link,
                    seconds * 1_000_000_000 + self.word(at + PACKET_NANOSECONDS)[0],
                )
                at += self.word(at + PACKET_NEXT_OFFSET)[0]
            atomic_store(status, STATUS_KERNEL, RELEASE)
            self.block = (self.block + block_size) % len(ring)
        self.data = None  # lets the owner unmap the ring

    @cython.cfunc
    @cython.inline
    def word(self, at: cython.Py_ssize_t) -> cython.pointer[uint32_t]:
        return cython.cast(cython.pointer[uint32_t], cython.address(self.data[at]))
