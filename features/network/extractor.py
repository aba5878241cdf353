# cython: boundscheck=False
"""Adds each flow's tally to four windows: the flow's own, its pair of hosts', its source's and its destination's.

The source is the flow's initiator, so a victim's replies never count as the victim's own doing.
Packets that hold a message also go to dialogues.py or stations.py and, with a baseline, tallies to devices.py.

Two rules keep a flood of new addresses from filling the tables:
- A host brings in at most CROWD new peers a step. Past that, a pair gets windows when it is seen a second time,
  and until then counts only towards the hosts that have them. A scanner comes back; a forged source does not.
- A quiet flow gets a window of its own only where there is a free slot. A busy one always does.
"""

import cython
from cython.cimports.capture.records import ANNOUNCEMENT, ANSWER, ARP, MAC_PREFIX, QUERY, SOLICITATION, TCP, UDP, Packet
from cython.cimports.features.counters import (
    ANSWERED,
    ARP_PACKETS,
    BYTES,
    COUNTERS,
    DESTINATION,
    DEVICE,
    DIALOGUE,
    ECHOES,
    ENDED,
    EXCHANGES,
    FLOW,
    FLOWS,
    FRAGMENTS,
    GROUP_PACKETS,
    LOGINS,
    NEIGHBOURS,
    PACKETS,
    PAIR,
    PEERS,
    PORT_FOCUS,
    PORTS,
    PUBLICATIONS,
    REFLECTIONS,
    REFUSED,
    REPLIES,
    REPLY_BYTES,
    ROTE,
    SOURCE,
    STATION,
    STRAYS,
    SYNS,
    TCP_PACKETS,
    UDP_PACKETS,
    V2X,
    WEB_REQUESTS,
)
from cython.cimports.features.network.addresses import is_nearby, is_private, is_unspecified
from cython.cimports.features.network.devices import Devices
from cython.cimports.features.network.dialogues import Dialogues
from cython.cimports.features.network.flows import (
    GOT_DATA,
    HAS_ENDED,
    IS_ECHO,
    IS_GROUP,
    IS_LINKED,
    IS_LOGIN,
    IS_STRAY,
    IS_WORM,
    OPENED,
    SENT_DATA,
    WAS_ANSWERED,
    WAS_GRANTED,
    WAS_REFUSED,
    Flow,
    FlowTracker,
)
from cython.cimports.features.network.stations import Stations
from cython.cimports.features.network.trails import CONTACT_STEP, note_peer, note_port, note_worm, read_trails
from cython.cimports.features.table import NONE, Entry, Key, Table
from cython.cimports.features.windows import LONGEST_STEPS, Counts, RowWriter, Tidings, Window, Windows
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy, memset

from features.extractor import Sink
from features.schema import IP

DEFAULT_HOSTS = 4096
CROWD = cython.declare(cython.float, 24)
BUSY_PACKETS = cython.declare(uint32_t, 100)  # in one step
TRACEROUTE_PORT = cython.declare(uint64_t, 33434)  # it takes the next port for each probe; they count as one
ANSWER_STEPS = cython.declare(int64_t, 20)
ANSWER_NS = 200_000_000  # a burst is not judged before its answers can have come
FLOW_NEWS = cython.declare(uint32_t, 25)  # a new flow is as much news as this many packets
AMPLIFIED_BYTES = cython.declare(cython.float, 200)  # on average; any fewer are hardly worth reflecting


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _reached(flow: cython.pointer[Flow], milestones: cython.int) -> cython.bint:
    """Whether the last of these milestones came in this step."""
    return bool((flow.milestones & milestones == milestones) & (flow.counted & milestones != milestones))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _count(flow: cython.pointer[Flow], counts: cython.pointer[cython.float]) -> cython.void:
    protocol: uint64_t = flow.entry.key.tag >> 32
    packets: uint32_t = flow.tally.packets[0]
    memset(counts, 0, COUNTERS * cython.sizeof(cython.float))
    counts[PACKETS] = packets
    counts[BYTES] = flow.tally.payload[0]
    counts[REPLIES] = flow.tally.packets[1]
    counts[REPLY_BYTES] = flow.tally.payload[1]
    counts[SYNS] = flow.tally.syns
    counts[FRAGMENTS] = flow.tally.fragments
    counts[ROTE] = flow.tally.rote * (protocol != TCP or not flow.milestones & WAS_ANSWERED)
    counts[PUBLICATIONS] = flow.tally.publications
    counts[WEB_REQUESTS] = flow.tally.web_requests
    counts[TCP_PACKETS] = packets * (protocol == TCP)
    counts[UDP_PACKETS] = packets * (protocol == UDP)
    counts[ARP_PACKETS] = packets * (protocol == ARP)
    counts[GROUP_PACKETS] = packets * (flow.milestones & IS_GROUP != 0)
    if flow.milestones != flow.counted:
        counts[FLOWS] = _reached(flow, OPENED)
        counts[ANSWERED] = _reached(flow, WAS_ANSWERED)
        counts[REFUSED] = _reached(flow, WAS_REFUSED)
        counts[EXCHANGES] = _reached(flow, SENT_DATA | GOT_DATA)
        counts[ENDED] = _reached(flow, HAS_ENDED)
        counts[STRAYS] = _reached(flow, IS_STRAY)
        counts[ECHOES] = _reached(flow, IS_ECHO)
        counts[LOGINS] = _reached(flow, IS_LOGIN | SENT_DATA | HAS_ENDED) and not flow.milestones & WAS_GRANTED


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _make_keys(flow: cython.pointer[Flow], keys: cython.pointer[Key]) -> cython.void:
    """One key for each IpKind, with the initiator as a and the responder as b."""
    key: cython.pointer[Key] = cython.address(flow.entry.key)
    source: cython.pointer[uint64_t] = key.a + 2 * flow.flipped
    destination: cython.pointer[uint64_t] = key.b - 2 * flow.flipped
    turned: uint64_t = key.tag >> 32 << 32 | (key.tag & 0xFFFF) << 16 | key.tag >> 16 & 0xFFFF
    memset(keys, 0, 4 * cython.sizeof(Key))
    memcpy(keys[FLOW].a, source, 16)
    memcpy(keys[FLOW].b, destination, 16)
    keys[FLOW].tag = turned if flow.flipped else key.tag
    memcpy(keys[PAIR].a, source, 16)
    memcpy(keys[PAIR].b, destination, 16)
    memcpy(keys[SOURCE].a, source, 16)
    memcpy(keys[DESTINATION].b, destination, 16)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_reflected(ends: cython.pointer[Key], counts: cython.p_float) -> cython.bint:
    """For an unanswered UDP flow: whether it holds answers of a size, and from a service, that attackers abuse."""
    port: uint64_t = ends.tag >> 16 & 0xFFFF
    size: cython.float = AMPLIFIED_BYTES
    if port in (137, 161, 520, 1900, 3283, 3702, 5353, 5683, 10001, 37810, 47808):  # at home on a local network
        if is_private(ends.a) or is_nearby(ends.a, ends.b):
            return False
    elif port == 53:  # ordinary answers are sizeable too
        size *= 4
    elif port not in (19, 111, 123, 389, 11211):  # chargen, portmap, NTP, CLDAP, memcached
        return False
    return bool(counts[BYTES] >= size * counts[PACKETS])


@cython.final
@cython.cclass
class IpExtractor(FlowTracker):  # type: ignore[misc]
    own: Windows
    pairs: Windows
    sources: Windows
    destinations: Windows
    ports: Table  # when each pair last used each protocol and port
    turned_away: Table  # pairs seen once in a crowd
    callers: Table  # when each host and port last began a flow to a group
    dialogues: Dialogues
    stations: Stations
    devices = cython.declare(Devices, visibility="readonly")
    deferred: int64_t

    def __init__(self, sink: Sink, hosts: int = DEFAULT_HOSTS) -> None:
        self.own = Windows(FLOW, hosts // 2)
        self.pairs = Windows(PAIR, 4 * hosts)
        self.sources = Windows(SOURCE, hosts)
        self.destinations = Windows(DESTINATION, hosts)
        self.ports = Table(8 * hosts, cython.sizeof(Entry), LONGEST_STEPS)
        self.turned_away = Table(4 * hosts, cython.sizeof(Entry), LONGEST_STEPS)
        self.callers = Table(hosts, cython.sizeof(Entry), ANSWER_STEPS)
        self.dialogues = Dialogues(hosts // 2)
        self.stations = Stations(hosts)
        self.devices = Devices()
        # Rows come in this order, so that the likelier cause of what several windows show is known first.
        windows = [self.stations.windows, self.dialogues.windows, self.pairs, self.destinations]
        windows += [self.own, self.sources, self.devices.windows]
        for rated in (self.own, self.pairs, self.sources, self.destinations):
            rated.patience_ns = ANSWER_NS
        super().__init__(IP.step_ns, 8 * hosts, windows, RowWriter(IP.numerators, IP.denominators, sink, self))

    def overflows(self) -> dict[str, int]:
        return {
            **super().overflows(),
            "flows_evicted": self.flows.evicted,
            "pairs_deferred": self.deferred,
            "devices_refused": self.devices.turned_away,
            "dialogues_evicted": self.dialogues.table.evicted,
        }

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def end_step(self) -> cython.int:
        if self.active_count and self.minds_devices():
            self.devices.tick(self.writer)
        FlowTracker.end_step(self)
        return 0

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def minds_devices(self) -> cython.bint:
        return bool(self.devices.learning or self.devices.count)

    @cython.cfunc
    @cython.exceptval(check=False)
    def observe(self, packet: cython.pointer[Packet]) -> cython.void:
        self.stations.observe(packet)

    @cython.cfunc
    @cython.exceptval(check=False)
    def inspect(self, packet: cython.pointer[Packet], flow: cython.pointer[Flow], reply: cython.bint) -> cython.void:
        if SOLICITATION <= packet.message <= ANNOUNCEMENT:
            if self.stations.claim(packet) and self.minds_devices():
                self.devices.claim(packet)
        elif packet.message in (QUERY, ANSWER):
            self.stations.look_up(packet)
            if packet.message == QUERY and self.minds_devices():
                self.devices.look_up(packet)
        else:
            self.dialogues.hear(packet, flow, reply)

    @cython.cfunc
    @cython.exceptval(check=False)
    def read(self, kind: cython.int, key: cython.pointer[Key], gauges: cython.p_float) -> cython.void:
        if kind == DIALOGUE:
            self.dialogues.read(key, gauges)
        elif kind == STATION:
            self.stations.read(key, gauges)
        elif kind == DEVICE:
            self.devices.read(key, gauges)
        else:
            gauges[V2X] = cython.cast(uint64_t, MAC_PREFIX) in (key.a[0], key.b[0])
            window: cython.pointer[Window] = cython.cast(cython.pointer[Window], key)  # it begins with its key
            gauges[PORT_FOCUS] = cython.cast(cython.float, window.port_lead) / max(window.fresh, 1)
            read_trails(window.notes, kind, self.step, gauges)

    @cython.cfunc
    @cython.exceptval(check=False)
    def report(self, flow: cython.pointer[Flow]) -> cython.void:
        keys = cython.declare(Key[4])
        counts = cython.declare(Counts)
        _make_keys(flow, keys)
        opened: cython.bint = not flow.counted
        if opened and keys[FLOW].tag >> 32 == UDP:
            self.match_discovery(flow, keys + FLOW)
        _count(flow, counts)
        linked: cython.bint = flow.milestones & IS_LINKED
        self.link(flow, keys)
        if is_unspecified(keys[SOURCE].a):  # every host that has no address yet
            flow.slots[SOURCE] = NONE
        if opened or (not linked and flow.slots[PAIR] != NONE):
            self.count_distinct(flow, keys)
        if flow.milestones != flow.counted:
            self.leave_trails(flow, keys[FLOW].tag, counts)
        unanswered: cython.bint = keys[FLOW].tag >> 32 == UDP and not flow.milestones & (WAS_ANSWERED | IS_GROUP)
        counts[REFLECTIONS] = counts[PACKETS] if unanswered and _is_reflected(keys + FLOW, counts) else 0
        tidings = cython.declare(Tidings)
        tidings.first_ns, tidings.last_ns = self.step_end_ns - flow.first_ns, self.step_end_ns - flow.last_ns
        tidings.marked, tidings.records = flow.tally.packets[0], flow.tally.packets[0] + flow.tally.packets[1]
        tidings.news, tidings.notable = tidings.marked + FLOW_NEWS * opened, opened or counts[LOGINS] > 0
        tidings.port = keys[FLOW].tag if keys[FLOW].tag >> 32 in (TCP, UDP) else 0
        self.own.credit(flow.slots[FLOW], counts, cython.address(tidings))
        self.pairs.credit(flow.slots[PAIR], counts, cython.address(tidings))
        self.sources.credit(flow.slots[SOURCE], counts, cython.address(tidings))
        self.destinations.credit(flow.slots[DESTINATION], counts, cython.address(tidings))
        if self.minds_devices():
            self.devices.report(flow, keys + FLOW, counts, self.step_end_ns - max(flow.first_ns, 1))

    @cython.cfunc
    @cython.exceptval(check=False)
    def leave_trails(self, flow: cython.pointer[Flow], tag: uint64_t, counts: cython.p_float) -> cython.void:
        if _reached(flow, IS_WORM) and flow.slots[SOURCE] != NONE:
            note_worm(self.sources.at(flow.slots[SOURCE]).notes, self.step)
        if flow.slots[PAIR] == NONE or tag >> 32 not in (TCP, UDP):
            return
        probing: cython.bint = not counts[BYTES] or tag & 0xFFFF < 1024  # streams with no reply use high ports
        in_vain: cython.bint = counts[FLOWS] * probing + counts[REFUSED] > 0 and not flow.milestones & (
            IS_ECHO | IS_GROUP
        )
        if counts[ANSWERED] or in_vain:
            note_port(self.pairs.at(flow.slots[PAIR]).notes, tag & 0xFFFF, counts[ANSWERED] > 0, self.step)

    @cython.cfunc
    @cython.exceptval(check=False)
    def match_discovery(self, flow: cython.pointer[Flow], ends: cython.pointer[Key]) -> cython.void:
        """A datagram to a port that has just called a group, as in SSDP, is an answer and no probe."""
        calling: cython.bint = flow.milestones & IS_GROUP
        caller = cython.declare(Key)
        memset(cython.address(caller), 0, cython.sizeof(Key))
        memcpy(caller.a, ends.a + 2 * (not calling), 16)  # b follows a
        caller.tag = ends.tag >> (16 if calling else 0) & 0xFFFF
        slot: cython.int = self.callers.find(cython.address(caller))
        if not calling:
            if slot != NONE and self.step - self.callers.at(slot).last_step <= ANSWER_STEPS:
                flow.milestones |= IS_ECHO
        elif slot == NONE:
            self.callers.assign(self.callers.vacancy(self.step), cython.address(caller), self.step)
        else:
            self.callers.at(slot).last_step = self.step

    @cython.cfunc
    @cython.exceptval(check=False)
    def expect(self, flow: cython.pointer[Flow]) -> cython.void:
        if flow.counted:
            self.own.expect(flow.slots[FLOW])
            self.pairs.expect(flow.slots[PAIR])
            self.sources.expect(flow.slots[SOURCE])

    @cython.cfunc
    @cython.exceptval(check=False)
    def link(self, flow: cython.pointer[Flow], keys: cython.pointer[Key]) -> cython.void:
        """Find the flow's windows, and open those that the two rules allow."""
        slots: cython.pointer[int32_t] = flow.slots
        if not flow.counted:
            slots[FLOW] = slots[PAIR] = slots[SOURCE] = slots[DESTINATION] = NONE
        slots[PAIR] = self.pairs.table.find_near(keys + PAIR, slots[PAIR])
        slots[SOURCE] = self.sources.table.find_near(keys + SOURCE, slots[SOURCE])
        slots[DESTINATION] = self.destinations.table.find_near(keys + DESTINATION, slots[DESTINATION])
        if slots[PAIR] == NONE and self.turns_away(flow, keys + PAIR):
            return
        if NONE in (slots[PAIR], slots[SOURCE], slots[DESTINATION]):
            slots[PAIR] = self.pairs.find_or_open(keys + PAIR, slots[PAIR])
            slots[SOURCE] = self.sources.find_or_open(keys + SOURCE, slots[SOURCE])
            slots[DESTINATION] = self.destinations.find_or_open(keys + DESTINATION, slots[DESTINATION])
        if flow.tally.packets[0] >= BUSY_PACKETS:
            slots[FLOW] = self.own.find_or_open(keys + FLOW, slots[FLOW])
        elif slots[FLOW] != NONE or not flow.milestones & IS_LINKED:
            slots[FLOW] = self.own.table.find_near(keys + FLOW, slots[FLOW])
            if slots[FLOW] == NONE:
                free: cython.int = self.own.table.free_slot(self.step)
                if free != NONE:
                    self.own.open(free, keys + FLOW)
                    slots[FLOW] = free
        flow.milestones |= IS_LINKED

    @cython.cfunc
    @cython.exceptval(check=False)
    def turns_away(self, flow: cython.pointer[Flow], pair: cython.pointer[Key]) -> cython.bint:
        source: cython.int = flow.slots[SOURCE]
        destination: cython.int = flow.slots[DESTINATION]
        crowded: cython.bint = (source != NONE and self.sources.this_step(source, PEERS) >= CROWD) or (
            destination != NONE and self.destinations.this_step(destination, PEERS) >= CROWD
        )
        if not crowded or flow.counted or flow.tally.packets[0] >= BUSY_PACKETS:
            return False
        if self.turned_away.find(pair) != NONE:
            return False
        self.turned_away.assign(self.turned_away.vacancy(self.step), pair, self.step)
        self.deferred += 1
        return True

    @cython.cfunc
    @cython.exceptval(check=False)
    def count_distinct(self, flow: cython.pointer[Flow], keys: cython.pointer[Key]) -> cython.void:
        """Count the peer and the port of a new flow, each once however often it is used."""
        peer_step: int64_t = 0
        if flow.slots[PAIR] != NONE:
            pair: cython.pointer[Window] = self.pairs.at(flow.slots[PAIR])
            peer_step = pair.notes[CONTACT_STEP] or self.turned_away_at(keys + PAIR)
            pair.notes[CONTACT_STEP] = self.step
        self.count_peer(self.sources, flow.slots[SOURCE], flow, keys[PAIR].b, peer_step)
        self.count_peer(self.destinations, flow.slots[DESTINATION], flow, keys[PAIR].a, peer_step)
        if keys[FLOW].tag >> 32 != ARP:
            port_step: int64_t = self.use_port(keys[FLOW]) if flow.slots[PAIR] != NONE else 0
            self.pairs.count_once(flow.slots[PAIR], PORTS, port_step)
            self.sources.count_once(flow.slots[SOURCE], PORTS, port_step)
            self.destinations.count_once(flow.slots[DESTINATION], PORTS, port_step)

    @cython.cfunc
    @cython.exceptval(check=False)
    def turned_away_at(self, pair: cython.pointer[Key]) -> int64_t:
        slot: cython.int = self.turned_away.find(pair)
        return self.turned_away.at(slot).last_step if slot != NONE else 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def use_port(self, port: Key) -> int64_t:
        """Takes a flow's key. Returns the step in which its pair last used its protocol and port, or 0."""
        protocol: uint64_t = port.tag >> 32
        number: uint64_t = port.tag & 0xFFFF if protocol in (TCP, UDP) else 0
        if protocol == UDP and TRACEROUTE_PORT <= number < TRACEROUTE_PORT + 128:
            number = TRACEROUTE_PORT
        port.tag = protocol << 32 | number
        slot: cython.int = self.ports.find(cython.address(port))
        if slot == NONE:
            self.ports.assign(self.ports.vacancy(self.step), cython.address(port), self.step).worth = 1
            return 0
        entry: cython.pointer[Entry] = self.ports.at(slot)
        previous: int64_t = entry.last_step
        entry.last_step = self.step
        entry.worth = 2
        return previous

    @cython.cfunc
    @cython.exceptval(check=False)
    def count_peer(
        self,
        hosts: Windows,
        slot: cython.int,
        flow: cython.pointer[Flow],
        peer: cython.pointer[uint64_t],
        peer_step: int64_t,
    ) -> cython.void:
        if slot == NONE:
            return
        hosts.count_once(slot, PEERS, peer_step)
        _: cython.int
        for _ in range(note_peer(hosts.at(slot).notes, peer) if self.step - peer_step > LONGEST_STEPS else 0):
            hosts.count_once(slot, NEIGHBOURS, 0)
        if not flow.milestones & (GOT_DATA | IS_GROUP):  # a peer that is being served is no suspect
            hosts.sample(slot, peer)
