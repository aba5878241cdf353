# cython: boundscheck=False
"""Follows packets into flows. This is the only work done for every packet.

A flow is the traffic of one protocol between two addresses and ports, in both directions. Whoever sent its first
packet is the initiator. It keeps a tally for the current step, which `report` takes when the step ends.

Key: a and b are the addresses, and tag is protocol << 32 | a's port << 16 | b's port.
"""

import cython
import numpy as np
from cython.cimports.capture.machine import prefetch
from cython.cimports.capture.records import (
    ACK,
    ANSWER,
    ARP,
    FIN,
    FRAGMENT,
    GROUP,
    PUBLICATION,
    REQUEST,
    RESPONSE,
    RST,
    SEQUEL,
    SYN,
    TCP,
    UDP,
    UNREACHABLE,
    WORM,
    Packet,
    Packets,
)
from cython.cimports.features.extractor import Extractor
from cython.cimports.features.network.flows import (
    AWAITS_LOGIN,
    EPHEMERAL_PORT,
    HAS_ENDED,
    IS_ECHO,
    IS_GROUP,
    IS_LOGIN,
    IS_SSH,
    IS_STRAY,
    IS_WORM,
    LOOKAHEAD,
    OPENED,
    SENT_DATA,
    WAS_ANSWERED,
    WAS_REFUSED,
    Flow,
    Tally,
)
from cython.cimports.features.table import NONE, Key, Table
from cython.cimports.features.windows import LONGEST_STEPS, RowWriter, Windows
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memset

DATAGRAM_TIMEOUT_STEPS = cython.declare(int64_t, 120)
SYN_RETRY_STEPS = cython.declare(int64_t, 40)
LARGEST_PAYLOAD = cython.declare(uint32_t, 1500)  # a larger packet stands for the segments that a network card merged
SEGMENT_BYTES = cython.declare(uint32_t, 1448)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _make_key(packet: cython.pointer[Packet], protocol: uint64_t, key: cython.pointer[Key]) -> cython.bint:
    """The same key for both directions. Returns whether the sender is its b."""
    flipped: cython.bint = packet.src[1] > packet.dst[1]
    if packet.src[1] == packet.dst[1]:
        flipped = packet.src[0] > packet.dst[0] or (
            packet.src[0] == packet.dst[0] and packet.src_port > packet.dst_port
        )
    a: cython.pointer[uint64_t] = packet.src + 2 * flipped  # dst follows src; this way there is no branch
    b: cython.pointer[uint64_t] = packet.dst - 2 * flipped
    key.a[0], key.a[1], key.b[0], key.b[1] = a[0], a[1], b[0], b[1]
    a_port: uint64_t = cython.address(packet.src_port)[flipped]
    key.tag = protocol << 32 | a_port << 16 | (a_port ^ packet.src_port ^ packet.dst_port)
    return flipped


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _starts_anew(flow: cython.pointer[Flow], packet: cython.pointer[Packet], idle_steps: int64_t) -> cython.bint:
    if packet.protocol == TCP:
        if packet.detail & (SYN | ACK) == SYN:
            return bool(flow.milestones & (HAS_ENDED | WAS_REFUSED | SENT_DATA) or idle_steps > SYN_RETRY_STEPS)
        return bool(idle_steps > LONGEST_STEPS)
    return bool(idle_steps > DATAGRAM_TIMEOUT_STEPS or (packet.protocol == ARP and not packet.traits & RESPONSE))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _milestones(flow: cython.pointer[Flow], packet: cython.pointer[Packet], reply: cython.bint) -> uint32_t:
    """What this packet shows of its flow."""
    flags: cython.int = packet.detail if packet.protocol == TCP else 0
    if flags & RST or packet.traits & UNREACHABLE:
        return WAS_REFUSED if reply and not flow.milestones & WAS_ANSWERED else HAS_ENDED
    accepted: cython.bint = (flags & (SYN | ACK) == ACK) & (flow.milestones & (IS_STRAY | IS_ECHO) == 0)
    return (
        (reply | accepted) * WAS_ANSWERED  # a handshake's last packet shows the answer, even on a one-way tap
        | (packet.payload != 0) * (SENT_DATA << reply)
        | (flags & FIN != 0) * HAS_ENDED
    )


@cython.cclass
class FlowTracker(Extractor):  # type: ignore[misc]
    def __init__(self, step_ns: int, capacity: int, windows: list[Windows], writer: RowWriter) -> None:
        super().__init__(step_ns, windows, writer)
        self.flows = Table(capacity, cython.sizeof(Flow), LONGEST_STEPS)
        self.active = np.empty(capacity + 1, np.int32)  # slots with a tally
        self.active_count = 0

    def feed(self, packets: Packets) -> None:
        keys = cython.declare(Key[LOOKAHEAD])
        slots = cython.declare(int32_t[LOOKAHEAD])
        flipped = cython.declare(int32_t[LOOKAHEAD])
        start: cython.Py_ssize_t = 0
        i: cython.Py_ssize_t
        while start < len(packets):
            group: cython.pointer[Packet] = cython.address(packets[start])
            size: cython.Py_ssize_t = min(LOOKAHEAD, len(packets) - start)
            for i in range(size):
                flipped[i] = _make_key(group + i, group[i].protocol, keys + i)
            self.flows.find_all(keys, size, slots)
            assigned: int64_t = self.flows.assigned
            for i in range(size):
                if self.flows.assigned != assigned:  # an earlier packet of the group took a slot
                    slots[i] = self.flows.find_near(keys + i, slots[i])
                self.track(group + i, keys + i, slots[i], flipped[i])
            start += size
        self.writer.flush()

    def flow_at(self, slot: cython.int) -> cython.pointer[Flow]:
        return cython.cast(cython.pointer[Flow], self.flows.slots + slot * self.flows.stride)

    def track(
        self, packet: cython.pointer[Packet], key: cython.pointer[Key], slot: cython.int, flipped: cython.bint
    ) -> cython.int:
        if not self.earliest_ns <= packet.time_ns < self.step_end_ns:
            self.seek(packet.time_ns)
        if packet.traits & UNREACHABLE:
            quoted: cython.int = self.find_quoted(packet)
            slot = slot if quoted == NONE else quoted
        flow: cython.pointer[Flow]
        opened: cython.bint = slot == NONE
        if opened:
            slot = self.flows.vacancy(self.step)
            flow = self.flow_at(slot)
            self.settle(flow)
            self.flows.assign(slot, key, self.step)
            self.open_flow(flow, packet, flipped)
        else:
            flow = self.flow_at(slot)
            if _starts_anew(flow, packet, self.step - flow.entry.last_step):
                opened = True
                self.settle(flow)
                self.open_flow(flow, packet, flipped)
        # Whether a flow is active yet, and which way a packet goes, cannot be predicted: hence no branches.
        self.active[self.active_count] = slot
        self.active_count += flow.entry.lists ^ 1
        flow.entry.lists = 1
        reply: cython.bint = flipped ^ flow.flipped
        flow.entry.last_step = self.step
        flow.entry.worth += flow.entry.worth < 1 << 30
        back_ns: int32_t = self.step_end_ns - packet.time_ns
        flow.first_ns += (back_ns - flow.first_ns) * (flow.tally.packets[0] == 0)
        flow.last_ns += (back_ns - flow.last_ns) * (1 - reply)
        flow.tally.packets[reply] += (
            1 if packet.payload <= LARGEST_PAYLOAD else 1 + (packet.payload - 1) // SEGMENT_BYTES
        )
        flow.tally.payload[reply] += packet.payload
        flow.tally.syns += (packet.protocol == TCP) & (packet.detail & (SYN | ACK) == SYN)
        flow.tally.fragments += packet.traits & FRAGMENT != 0
        if not flow.milestones & IS_SSH:
            change: uint32_t = flow.trace ^ packet.trace
            judged: cython.bint = not (reply | packet.traits & SEQUEL)
            flow.stage ^= (flow.stage ^ (change - 1 >= 0x3FFF)) * judged
            flow.trace ^= change * judged
            flow.tally.rote += flow.stage * (1 - reply)
        before: uint32_t = flow.milestones
        flow.milestones |= _milestones(flow, packet, reply)
        if opened or (flow.milestones ^ before) & WAS_ANSWERED:
            self.observe(packet)
        if packet.message or before & AWAITS_LOGIN:
            if packet.message == PUBLICATION and not reply:
                flow.tally.publications = min(flow.tally.publications + cython.cast(cython.int, packet.gist), 0xFFFF)
            flow.tally.web_requests += packet.message == REQUEST and not reply and flow.tally.web_requests < 0xFFFF
            flow.milestones |= IS_WORM * (packet.message == WORM)
            self.inspect(packet, flow, reply)
        return 0

    def find_quoted(self, packet: cython.pointer[Packet]) -> int32_t:
        """The flow that an ICMP error refuses, if it is known."""
        key = cython.declare(Key)
        _make_key(packet, packet.detail, cython.address(key))
        return self.flows.find(cython.address(key))

    def open_flow(
        self, flow: cython.pointer[Flow], packet: cython.pointer[Packet], flipped: cython.bint
    ) -> cython.void:
        flow.flipped = flipped
        flow.counted = flow.stage = flow.first_ns = flow.last_ns = 0
        flow.trace = packet.trace ^ 1
        flow.milestones = OPENED | (IS_GROUP if packet.traits & GROUP else 0)
        from_service: cython.bint = 0 < packet.src_port < 1024 <= packet.dst_port
        from_service |= 0 < packet.src_port < EPHEMERAL_PORT <= packet.dst_port
        if packet.protocol == TCP:
            if packet.detail & RST or packet.detail & (SYN | ACK) == SYN | ACK:
                flow.milestones |= IS_ECHO
            elif not packet.detail & SYN:
                flow.milestones |= IS_ECHO if from_service else IS_STRAY
            if packet.dst_port in (21, 22, 23, 2323, 3389, 5900):  # FTP, SSH, Telnet twice, RDP, VNC
                flow.milestones |= IS_LOGIN
        elif packet.traits & RESPONSE or packet.message == ANSWER or (packet.protocol == UDP and from_service):
            flow.milestones |= IS_ECHO

    def inspect(self, packet: cython.pointer[Packet], flow: cython.pointer[Flow], reply: cython.bint) -> cython.void:
        """For a subclass: a packet that holds a message, or is part of a login."""

    def observe(self, packet: cython.pointer[Packet]) -> cython.void:
        """For a subclass: the first packet of a flow, or the first that shows an answer."""

    def report(self, flow: cython.pointer[Flow]) -> cython.void:
        """For a subclass: take the flow's tally, and the milestones that are not yet counted."""

    def expect(self, flow: cython.pointer[Flow]) -> cython.void:
        """For a subclass: this flow is about to be reported."""

    def settle(self, flow: cython.pointer[Flow]) -> cython.void:
        if flow.tally.packets[0] or flow.tally.packets[1]:
            self.report(flow)
            memset(cython.address(flow.tally), 0, cython.sizeof(Tally))
            flow.counted = flow.milestones

    def end_step(self) -> cython.int:
        i: cython.int
        flow: cython.pointer[Flow]
        for i in range(self.active_count):
            if i + LOOKAHEAD < self.active_count:  # waiting for memory is most of the cost, so ask early
                flow = self.flow_at(self.active[i + LOOKAHEAD])
                prefetch(flow)
                prefetch(cython.address(flow.tally))
                self.expect(self.flow_at(self.active[i + LOOKAHEAD // 8]))
            flow = self.flow_at(self.active[i])
            flow.entry.lists = 0
            self.settle(flow)
        self.active_count = 0
        Extractor.end_step(self)
        return 0
