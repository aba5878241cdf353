# cython: boundscheck=False
"""Measures each local device against its baseline or, while `learning`, gathers what a baseline is made from.

A device is known by its address, and followed to a new one by its MAC address. Its acquaintances are the peers that it
talks with, the services that it uses and the names that it looks up. A new peer is no stranger if the device calls it
on a known service, just after looking up a known name: that is a cloud server that has moved.

An acquaintance's Entry has the bytes sent to it as `worth`, or KNOWN, and the time of the first meeting as `lists`.
A device's window has its address as a or, for its visitors, as b.
"""

import cython
import numpy as np
from cython.cimports.capture.records import ARP, TCP, UDP, Packet
from cython.cimports.features.counters import (
    BYTES,
    DEEDS,
    DEVICE,
    EXCHANGES,
    FLOWS,
    HALF_STEPS,
    HTTP_PORT,
    HTTPS_PORT,
    MEASURES,
    NAME,
    PACKETS,
    PEER,
    REPLIES,
    REPLY_BYTES,
    SENT_PACKETS,
    SERVICE,
    SESSIONS,
    STRANGE_FLOWS,
    STRANGE_SERVICES,
    STRANGE_UPLOAD,
    STRANGERS,
    UPLOAD,
    UPLOADS,
    VISITORS,
    VISITS,
)
from cython.cimports.features.network.addresses import is_ipv4, is_private, key_of, mac_key
from cython.cimports.features.network.devices import Device, DeviceArray, Measures, WordRows, Words
from cython.cimports.features.network.flows import EPHEMERAL_PORT, IS_ECHO, IS_GROUP, IS_STRAY, WAS_ANSWERED, Flow
from cython.cimports.features.table import Entry, Key, Table
from cython.cimports.features.windows import RowWriter, Windows
from cython.cimports.libc.stdint import INT64_MAX, int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy, memmove, memset
from numpy.typing import NDArray

from features.network.baseline import MAX_ACQUAINTANCES, MAX_DEVICES

KNOWN = cython.declare(uint32_t, 0xFFFFFFFF)
LOOKUP_NS = cython.declare(int64_t, 5_000_000_000)
LONGEST_SILENCE_STEPS = cython.declare(int64_t, 7200)  # a longer one is no time watched
PROBE_BYTES = cython.declare(uint32_t, 1000)  # a host that has had no more is being scanned, not fed
DNS_PORT = cython.declare(uint64_t, 53)


def _device_layout() -> np.dtype[np.void]:
    device = cython.declare(Device[1])
    devices: DeviceArray = device
    return np.asarray(devices).dtype


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _window_of(measure: cython.int) -> uint64_t:
    return VISITORS if measure == VISITS else UPLOADS if measure == STRANGE_UPLOAD else DEEDS


@cython.cfunc
@cython.exceptval(check=False)
def _roll(device: cython.pointer[Device], half: int64_t) -> cython.void:
    """A period counts towards the peaks one half period after its end, when any incident in it is known."""
    last: int64_t = min(half, device.half + 3)  # by when every count is zero
    i: cython.int
    while device.half < last:
        for i in range(MEASURES):
            total: cython.float = device.counts[1][i] + device.counts[2][i]
            device.peaks[i] = max(device.peaks[i], total)
            if not device.spoiled_half or device.half > device.spoiled_half + 1:
                device.clean_peaks[i] = max(device.clean_peaks[i], total)
        memmove(device.counts[1], device.counts[0], 2 * MEASURES * cython.sizeof(cython.float))
        memset(device.counts[0], 0, MEASURES * cython.sizeof(cython.float))
        device.half += 1
    device.half = half


@cython.final
@cython.cclass
class Devices:
    def __init__(self) -> None:
        self.windows = Windows(DEVICE, MAX_DEVICES // 4)
        self.reset(learning=False)

    def reset(self, learning: bool) -> None:
        self.learning = learning
        self.addresses = Table(4 * MAX_DEVICES, cython.sizeof(Entry), INT64_MAX)  # `lists` is the device's place + 1
        self.acquaintances = Table(MAX_ACQUAINTANCES + 4 * MAX_DEVICES, cython.sizeof(Entry), INT64_MAX)
        self.devices = self.array = np.zeros(MAX_DEVICES, _device_layout())
        self.count = self.turned_away = self.last_step = self.watched_steps = 0

    def introduce(
        self, address: Words, mac: uint64_t, limits: NDArray[np.float32], seasoned: bool, known: WordRows
    ) -> None:
        """A device from a baseline. Each row of `known` is an acquaintance's two words of address, and its tag."""
        device: cython.pointer[Device] = self.find(cython.address(address[0]), True)
        self.array["limits"][device - cython.address(self.devices[0])] = limits
        device.seasoned = seasoned
        if mac:
            device.mac = mac
            station: Key = mac_key(mac, cython.NULL, 0)
            self.alias(station.a, device)
        row: cython.Py_ssize_t
        for row in range(len(known)):
            key: Key = key_of(device.address, cython.address(known[row, 0]), known[row, 2])
            cython.cast(cython.pointer[Entry], self.acquaintances.get_or_add(key, 0)).worth = KNOWN

    def met(self) -> NDArray[np.uint64]:
        """A row for each acquaintance: its key's five words, the first and the last meeting, and the bytes sent."""
        rows: WordRows = np.empty((self.acquaintances.used, 8), np.uint64)
        slot: cython.int
        for slot in range(len(rows)):
            entry: cython.pointer[Entry] = self.acquaintances.at(slot)
            memcpy(cython.address(rows[slot, 0]), cython.address(entry.key), cython.sizeof(Key))
            rows[slot, 5], rows[slot, 6], rows[slot, 7] = (
                entry.lists,
                entry.last_step,
                entry.worth * (entry.worth != KNOWN),
            )
        return np.asarray(rows)

    def learned(self) -> NDArray[np.void]:
        """A copy of the devices, with their last counts taken into their peaks."""
        copies: DeviceArray = self.array[: self.count].copy()
        place: cython.int
        for place in range(self.count):
            _roll(cython.address(copies[place]), self.watched_steps // HALF_STEPS + 3)
        return np.asarray(copies)

    def spoil(self, address: Words) -> int:
        """Keeps this time out of a device's clean peaks. Returns its place, or -1."""
        device: cython.pointer[Device] = self.find(cython.address(address[0]), False)
        if not device:
            return -1
        device.spoiled_half = self.watched_steps // HALF_STEPS + 2
        return int(device - cython.address(self.devices[0]))

    def tick(self, writer: RowWriter) -> cython.int:
        """Call once in each step that has packets."""
        silence: int64_t = self.windows.step - self.last_step
        if silence > LONGEST_SILENCE_STEPS:
            silence = 2 * HALF_STEPS * (self.last_step != 0)
        if self.learning and (self.watched_steps + silence) // HALF_STEPS != self.watched_steps // HALF_STEPS:
            writer.flush()  # so that `spoil` comes in the same half period at any batch size
        self.watched_steps += silence
        self.last_step = self.windows.step
        return 0

    def find(self, address: cython.pointer[uint64_t], create: cython.bint) -> cython.pointer[Device]:
        entry: cython.pointer[Entry] = cython.cast(
            cython.pointer[Entry], self.addresses.get(key_of(address, cython.NULL, 0), 0)
        )
        if entry and entry.lists:
            return cython.address(self.devices[entry.lists - 1])
        if not create or self.count == len(self.devices):
            self.turned_away += create
            return cython.cast(cython.pointer[Device], cython.NULL)
        device: cython.pointer[Device] = cython.address(self.devices[self.count])
        self.count += 1
        memcpy(device.address, address, 16)
        device.first_step = device.last_step = self.watched_steps
        device.half = self.watched_steps // HALF_STEPS
        self.alias(address, device)
        cython.cast(cython.pointer[Entry], self.addresses.get(key_of(address, cython.NULL, 0), 0)).worth = KNOWN
        return device

    def alias(self, address: cython.pointer[uint64_t], device: cython.pointer[Device]) -> cython.void:
        entry: cython.pointer[Entry] = cython.cast(
            cython.pointer[Entry], self.addresses.get_or_add(key_of(address, cython.NULL, 0), 0)
        )
        entry.lists = device - cython.address(self.devices[0]) + 1 if device else 0

    def claim(self, packet: cython.pointer[Packet]) -> cython.void:
        """An ARP or NDP message whose sender has the address beyond dispute."""
        mac: Key = mac_key(packet.gist, cython.NULL, 0)
        owner: cython.pointer[Device] = self.find(mac.a, False)
        device: cython.pointer[Device] = self.find(packet.src, self.learning and not owner)
        if device and not device.mac:
            device.mac = packet.gist
            if not owner:
                self.alias(mac.a, device)
        elif (device and device.mac != packet.gist) or (owner and not device):
            self.alias(packet.src, owner)

    def look_up(self, packet: cython.pointer[Packet]) -> cython.void:
        device: cython.pointer[Device] = self.find(packet.src, False)
        if device:
            news: cython.bint = False
            tag: uint64_t = cython.cast(uint64_t, NAME) << 56 | packet.gist >> 16
            name: cython.pointer[Entry] = self.meet(device, cython.NULL, tag, cython.address(news))
            known: cython.bint = not news if self.learning else name.worth == KNOWN
            device.lookup_ns = packet.time_ns * known

    def meet(
        self,
        device: cython.pointer[Device],
        peer: cython.pointer[uint64_t],
        tag: uint64_t,
        news: cython.pointer[cython.bint],
    ) -> cython.pointer[Entry]:
        """It is `news` the first time and, unless it is being learned, after each period in which it was not met."""
        key: Key = key_of(device.address, peer, tag)
        if peer and not is_private(peer):
            key.b[0], key.b[1] = peer[0] << 16 >> 16, peer[1] << 8 >> 8 if is_ipv4(peer) else 0
        entry: cython.pointer[Entry] = cython.cast(cython.pointer[Entry], self.acquaintances.get(key, 0))
        news[0] = not entry or (not self.learning and self.watched_steps - entry.last_step > 2 * HALF_STEPS)
        if not entry:
            entry = cython.cast(cython.pointer[Entry], self.acquaintances.get_or_add(key, 0))
            entry.lists = self.watched_steps
        entry.last_step = self.watched_steps
        return entry

    def report(
        self, flow: cython.pointer[Flow], ends: cython.pointer[Key], counts: cython.p_float, time_ns: int64_t
    ) -> cython.void:
        """A flow's tally. `ends` has its initiator as a. One packet makes no device, since its source may be forged."""
        if flow.milestones & IS_GROUP and not self.learning:
            return
        real: cython.bint = self.learning and flow.entry.worth > 2
        answered: cython.bint = real and flow.milestones & WAS_ANSWERED and ends.tag >> 32 != ARP
        initiator: cython.pointer[Device] = self.find(ends.a, real and is_private(ends.a))
        if flow.milestones & IS_GROUP:
            return
        responder: cython.pointer[Device] = self.find(ends.b, answered and is_private(ends.b))
        if initiator:
            self.account(initiator, responder, flow, ends, 0, counts, time_ns)
        if responder and ends.tag >> 32 != ARP:
            self.account(responder, initiator, flow, ends, 1, counts, time_ns)

    def account(
        self,
        device: cython.pointer[Device],
        other: cython.pointer[Device],
        flow: cython.pointer[Flow],
        ends: cython.pointer[Key],
        side: cython.int,
        counts: cython.p_float,
        time_ns: int64_t,
    ) -> cython.void:
        """For the device at one side of a flow: 0 is the initiator's."""
        _roll(device, self.watched_steps // HALF_STEPS)
        device.last_step = self.watched_steps
        protocol: uint64_t = ends.tag >> 32
        echo: cython.bint = flow.milestones & IS_ECHO != 0  # the capture began with the server's packet
        client: cython.bint = side == echo
        port: uint64_t = ends.tag >> 16 * echo & 0xFFFF if protocol in (TCP, UDP) else 0
        sent: cython.float = counts[REPLY_BYTES if side else BYTES]
        peer: cython.pointer[uint64_t] = ends.b - 2 * side
        added = cython.declare(Measures)
        memset(added, 0, cython.sizeof(added))
        measures: cython.p_float = added - STRANGE_UPLOAD  # indexed as gauges are

        new_peer: cython.bint = False
        new_service: cython.bint = False
        known_as: cython.pointer[uint64_t] = cython.address(other.address[0]) if other else peer
        met: cython.pointer[Entry] = self.meet(device, known_as, PEER, cython.address(new_peer))
        if met.worth != KNOWN:
            met.worth = cython.cast(uint32_t, min(met.worth + cython.cast(cython.double, sent), KNOWN - 1))
        strange_service: cython.bint = False
        calls: cython.bint = client and counts[REPLIES if side else PACKETS] > 0
        if calls and (not echo or self.learning) and (counts[FLOWS] or counts[EXCHANGES]):
            tag: uint64_t = (
                cython.cast(uint64_t, SERVICE) << 56 | protocol << 16 | min(port, cython.cast(uint64_t, EPHEMERAL_PORT))
            )
            service: cython.pointer[Entry] = self.meet(device, cython.NULL, tag, cython.address(new_service))
            strange_service = new_service if self.learning else service.worth != KNOWN
            if new_peer and not strange_service and 0 < time_ns - device.lookup_ns <= LOOKUP_NS:
                met.worth = met.worth if is_private(peer) else KNOWN
            if port != DNS_PORT and not is_private(peer):
                device.lookup_ns = 0  # a lookup vouches for the next call alone
        stranger: cython.bint = met.worth != KNOWN and not self.learning
        common: cython.bint = port in (HTTP_PORT, HTTPS_PORT) or flow.milestones & (IS_STRAY | IS_ECHO)
        common |= not device.seasoned and not is_private(peer)  # a short baseline may have missed its cloud
        measures[STRANGE_UPLOAD] = sent * (stranger and met.worth > PROBE_BYTES)
        measures[STRANGERS] = stranger and new_peer and calls
        measures[STRANGE_SERVICES] = strange_service and new_service and not self.learning
        measures[STRANGE_FLOWS] = counts[EXCHANGES] * (stranger and strange_service and protocol == TCP and not common)
        measures[UPLOAD] = sent
        measures[SESSIONS] = counts[EXCHANGES] * (client and protocol == TCP)
        measures[SENT_PACKETS] = counts[PACKETS] * (not side and not flow.milestones & WAS_ANSWERED)
        measures[VISITS] = counts[FLOWS] * side * (stranger | self.learning)

        beyond: cython.int = 0  # a bit for each window
        i: cython.int
        for i in range(MEASURES):
            device.counts[0][i] += added[i]
            if added[i] and device.counts[0][i] + device.counts[1][i] > device.limits[i] > 0:
                beyond |= 1 << _window_of(STRANGE_UPLOAD + i)
        own: cython.pointer[uint64_t] = ends.a + 2 * side
        for i in range(UPLOADS + 1):
            if beyond >> i & 1:
                key: Key = key_of(cython.NULL, own, i) if i == VISITORS else key_of(own, cython.NULL, i)
                self.windows.sample(self.windows.notice(cython.address(key), time_ns, port), peer)

    def read(self, key: cython.pointer[Key], gauges: cython.p_float) -> cython.void:
        """A measure is given only if it is beyond the device's limit."""
        device: cython.pointer[Device] = self.find(key.a + 2 * (key.tag == VISITORS), False)
        i: cython.int
        for i in range(MEASURES if device else 0):
            total: cython.float = device.counts[0][i] + device.counts[1][i]
            if total > device.limits[i] > 0 and key.tag == _window_of(STRANGE_UPLOAD + i):
                gauges[STRANGE_UPLOAD + i] = total
