# cython: boundscheck=False
"""Keeps track of which MAC address stands for each IP address, and finds stations that speak for another.

An address that moves is no attack: DHCP, failover and duplicate addresses all move one. A forger differs in that it
pushes its claim at hosts that did not ask, keeps its own address meanwhile, or goes on while the holder is alive.
`is_forged` has the combinations. A forged DNS answer shows by the true one that follows it, or by guessing at the ID.

A station's window has its MAC address as a, and its own IP address, if that is known, as b.
"""

from typing import TYPE_CHECKING, Any

import cython
from cython.cimports.capture.payloads import mixed
from cython.cimports.capture.records import (
    ANNOUNCEMENT,
    ARP,
    CLAIM,
    GROUP,
    QUERY,
    SOLICITATION,
    Packet,
    hop_digest,
)
from cython.cimports.features.counters import FORGED_CLAIMS, RIVAL_ANSWERS, STATION, UNASKED_ANSWERS
from cython.cimports.features.network.addresses import is_ipv4, is_private, is_unspecified, key_of, mac_key
from cython.cimports.features.network.stations import QUESTIONS, Binding, Holder, Lookup, Station, Use
from cython.cimports.features.table import NONE, Key, Table
from cython.cimports.features.windows import Windows
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcmp, memcpy, memset

MEMORY_STEPS = cython.declare(int64_t, 4 * 7200)
ANSWER_STEPS = cython.declare(int64_t, 10)  # a sleeping Wi-Fi device can take this long
STREAK_STEPS = cython.declare(int64_t, 24)  # forgers repeat within 10 s; hosts refresh or keep alive after 20 s or more
INSISTENT_STEPS = cython.declare(int64_t, 30)
INSISTENT_GAP_STEPS = cython.declare(int64_t, 8)  # on average; a host defends a duplicate address once in 10 s
LATELY_STEPS = cython.declare(int64_t, 120)
LAPSE_STEPS = cython.declare(int64_t, 600)
LOOKUP_STEPS = cython.declare(int64_t, 20)
OBSERVATIONS = cython.declare(cython.int, 256)  # of IP packets, in a step
SERVER_TAG = cython.declare(uint64_t, 1 << 32)
SLOW_ANSWERS = cython.declare(cython.int, 15)  # unmatched answers that are put down to loss or a busy server
LARGE_ANSWER = cython.declare(uint32_t, 512)  # from here on, unmatched answers are a flood
SUSPICIONS = cython.declare(uint32_t, 4)  # of a sign that has innocent causes too
VLAN_MASK = cython.declare(uint64_t, 0xFFFF)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _question(asker: cython.pointer[uint64_t], target: cython.pointer[uint64_t]) -> uint64_t:
    """An NDP solicitation goes to a group that has only the last three bytes of its target."""
    return mixed(mixed(0, asker[1]), target[1] >> 40) % QUESTIONS


@cython.cfunc
@cython.exceptval(check=False)
def _use(station: cython.pointer[Station], address: cython.pointer[uint64_t], step: int64_t) -> cython.void:
    uses: cython.pointer[Use] = station.uses[is_ipv4(address)]
    if memcmp(uses[0].address, address, 16):
        uses[1] = uses[0]
        memcpy(uses[0].address, address, 16)
    uses[0].step = step


@cython.final
@cython.cclass
class Stations:
    if TYPE_CHECKING:  # the table of the .pxd file
        questions: Any

    def __init__(self, hosts: int) -> None:
        self.windows = Windows(STATION, hosts // 16)
        self.bindings = Table(hosts, cython.sizeof(Binding), MEMORY_STEPS)
        self.stations = Table(hosts // 2, cython.sizeof(Station), MEMORY_STEPS)
        self.lookups = Table(hosts, cython.sizeof(Lookup), MEMORY_STEPS)  # a resolver works off a backlog late
        self.budget = self.budget_step = 0

    def observe(self, packet: cython.pointer[Packet]) -> cython.void:
        """An IP packet shows that a holder is alive. It displaces none, since a router sends for everyone."""
        step: int64_t = self.windows.step
        if self.budget_step != step:
            self.budget_step, self.budget = step, OBSERVATIONS
        if not self.budget or not packet.station >> 16 or SOLICITATION <= packet.message <= ANNOUNCEMENT:
            return
        self.budget -= 1
        key: Key = key_of(packet.src, cython.NULL, packet.station & VLAN_MASK)
        binding: cython.pointer[Binding] = cython.cast(cython.pointer[Binding], self.bindings.get(key, step))
        if not binding:
            if not is_private(packet.src) or self.bindings.free_slot(step) == NONE:
                return
            binding = cython.cast(cython.pointer[Binding], self.bindings.get_or_add(key, step))
            binding.holders[0].mac = packet.station & ~VLAN_MASK
        holder: cython.pointer[Holder] = binding.holders + (binding.holders[0].mac != packet.station & ~VLAN_MASK)
        if holder.mac == packet.station & ~VLAN_MASK:
            holder.seen_step = binding.entry.last_step = step
            if holder.claim_step:
                _use(self.station_of(packet.station), packet.src, step)

    def claim(self, packet: cython.pointer[Packet]) -> cython.bint:
        """Takes an ARP or NDP message. Returns whether its sender has the address beyond dispute."""
        step: int64_t = self.windows.step
        if packet.message == SOLICITATION:
            self.ask(packet)
        sender: uint64_t = packet.station & ~VLAN_MASK or packet.gist
        if is_unspecified(packet.src) or not sender:  # a probe for a free address
            return False
        vlan: uint64_t = packet.station & VLAN_MASK
        binding: cython.pointer[Binding] = cython.cast(
            cython.pointer[Binding], self.bindings.get_or_add(key_of(packet.src, cython.NULL, vlan), step)
        )
        holders: cython.pointer[Holder] = binding.holders
        place: cython.int = holders[0].mac != sender
        if holders[place].mac == holders[place].claimed == sender != packet.gist and not holders[place].pushes:
            sender = packet.gist or sender  # a holder would not name another: the link header is forged too
            place = holders[0].mac != sender
        if holders[place].mac != sender:  # of two before it, a forger or else the longer silent makes way
            place = holders[1].convicted or (not holders[0].convicted and holders[1].seen_step < holders[0].seen_step)
            memset(holders + place, 0, cython.sizeof(Holder))
        holder: cython.pointer[Holder] = holders + place
        rival: cython.pointer[Holder] = holders + 1 - place
        if not holder.claim_step or step - holder.seen_step > LAPSE_STEPS:
            holder.claim_step, holder.convicted = step, False
        holder.mac, holder.claimed, holder.seen_step = sender, packet.gist, step
        if rival.claimed == holder.claimed != 0 and not (holder.convicted or rival.convicted):
            memset(rival, 0, cython.sizeof(Holder))  # two routers that share a virtual address

        station: cython.pointer[Station] = self.station_of(sender | vlan)
        _use(station, packet.src, step)
        asked: cython.bint = (
            packet.message != SOLICITATION and step - self.questions[_question(packet.dst, packet.src)] <= ANSWER_STEPS
        )
        if rival.convicted and step - rival.seen_step <= LAPSE_STEPS:  # this one only puts things right
            return False
        if self.is_forged(packet, holder, rival, station, asked):
            holder.convicted = True
            if not memcmp(station.home, packet.src, 16):
                memset(station.home, 0, 16)
            self.accuse(sender | vlan, FORGED_CLAIMS, packet, True, 1)
            return False
        undisputed: cython.bint = step - rival.seen_step > LATELY_STEPS and (asked or packet.message != CLAIM)
        if undisputed and packet.gist == sender and (is_ipv4(packet.src) or not is_ipv4(station.home)):
            memcpy(station.home, packet.src, 16)
        return undisputed

    def is_forged(
        self,
        packet: cython.pointer[Packet],
        holder: cython.pointer[Holder],
        rival: cython.pointer[Holder],
        station: cython.pointer[Station],
        asked: cython.bint,
    ) -> cython.bint:
        step: int64_t = self.windows.step
        other_step: int64_t = station.uses[is_ipv4(packet.src)][1].step
        two_faced: cython.bint = other_step > holder.claim_step and step - other_step <= LAPSE_STEPS
        alive: cython.bint = rival.seen_step > holder.claim_step and step - rival.seen_step <= LAPSE_STEPS
        if asked:
            contest: cython.bint = alive and rival.claim_step <= holder.claim_step
            return bool(holder.convicted or (contest and self.wins_unfairly(packet, holder, rival, station)))
        pushed: cython.bint = packet.message == CLAIM
        heard: cython.bint = pushed and self.is_heard(packet)
        repeated: cython.bint = holder.pushed and step - holder.unasked_step <= LAPSE_STEPS
        if step - holder.unasked_step > STREAK_STEPS:
            holder.streak_step, holder.streak, holder.pushes = step, 0, 0
        holder.streak += 1
        holder.pushes += pushed and (heard or packet.dst[1] == holder.told[1] or not holder.pushes)
        holder.unasked_step, holder.unasked_ns, holder.pushed = step, packet.time_ns, heard
        memcpy(holder.told, packet.dst, 16)
        if holder.convicted:
            return True
        if not pushed:  # a failover announces itself a few times, after the holder has gone
            streak_steps: int64_t = step - holder.streak_step
            if holder.streak < 6 or streak_steps < LOOKUP_STEPS or not rival.mac:
                return False
            insistent: cython.bint = INSISTENT_STEPS <= streak_steps <= INSISTENT_GAP_STEPS * holder.streak
            displaced: cython.bint = holder.claim_step - rival.seen_step <= LAPSE_STEPS
            to_all: cython.bint = packet.traits & GROUP or packet.next_hop in (0, hop_digest(~VLAN_MASK))
            searching: cython.bint = packet.message == SOLICITATION and to_all  # as for a host that is off
            return (alive and two_faced) or (insistent and displaced and not searching)
        if rival.pushed and alive and not two_faced:  # a bond that spreads its clients over two ports
            return False
        if holder.pushes >= 4 and (rival.mac or two_faced):
            return True
        has_own: cython.bint = step - other_step <= LATELY_STEPS
        return heard and ((rival.mac and two_faced) or (repeated and alive) or (holder.pushes >= 2 and has_own))

    def wins_unfairly(
        self,
        packet: cython.pointer[Packet],
        holder: cython.pointer[Holder],
        rival: cython.pointer[Holder],
        station: cython.pointer[Station],
    ) -> cython.bint:
        """For a newcomer that answers a question which the holder answers too, as a duplicate address would."""
        step: int64_t = self.windows.step
        other: cython.pointer[Use] = station.uses[is_ipv4(packet.src)] + 1
        theirs: cython.pointer[Use] = self.station_of(rival.mac | packet.station & VLAN_MASK).uses[is_ipv4(packet.src)]
        if other.step and other.address[1] in (theirs[0].address[1], theirs[1].address[1]):
            return False  # one host with two ports, which both answer for all of its addresses
        if step != station.contest_step:
            station.contests = 1 + station.contests * (step - station.contest_step <= LATELY_STEPS)
        elsewhere: cython.bint = station.contested != packet.src[1]
        station.contested, station.contest_step = packet.src[1], step
        two_faced: cython.bint = other.step > holder.claim_step
        if packet.protocol != ARP:  # IPv6 rules out duplicates by itself
            return bool(station.contests >= 2)
        return bool((station.contests >= 3 and elsewhere) or (station.contests >= 6 and two_faced))

    def ask(self, packet: cython.pointer[Packet]) -> cython.void:
        """A forger has to ask for the address that it has just claimed, to pass on what it intercepts."""
        step: int64_t = self.windows.step
        self.questions[_question(packet.src, packet.dst)] = step
        key: Key = key_of(packet.dst, cython.NULL, packet.station & VLAN_MASK)
        binding: cython.pointer[Binding] = cython.cast(cython.pointer[Binding], self.bindings.get(key, step))
        if not binding or is_unspecified(packet.src):
            return
        holder: cython.pointer[Holder] = binding.holders + (binding.holders[0].mac != packet.gist)
        if (
            holder.mac == packet.gist
            and holder.pushed
            and not holder.convicted
            and step - holder.unasked_step <= STREAK_STEPS * 2
        ):
            holder.convicted = True
            push: Packet = packet[0]
            memcpy(self.station_of(packet.station).home, packet.src, 16)
            memcpy(push.src, packet.dst, 16)
            memcpy(push.dst, holder.told, 16)
            push.time_ns = holder.unasked_ns
            self.accuse(packet.station, FORGED_CLAIMS, cython.address(push), True, 1)

    def is_heard(self, packet: cython.pointer[Packet]) -> cython.bint:
        """Whether the tap sees the receiver's packets, and so would have seen its question."""
        key: Key = key_of(packet.dst, cython.NULL, packet.station & VLAN_MASK)
        heard: cython.bint = self.bindings.get(key, self.windows.step) != cython.NULL
        return heard

    def station_of(self, station: uint64_t) -> cython.pointer[Station]:
        key: Key = key_of(cython.NULL, cython.NULL, station)
        return cython.cast(cython.pointer[Station], self.stations.get_or_add(key, self.windows.step))

    def look_up(self, packet: cython.pointer[Packet]) -> cython.void:
        """Takes a DNS message. An answer is judged only if the tap has seen its client ask its server."""
        step: int64_t = self.windows.step
        answered: cython.bint = packet.message != QUERY
        key: Key = key_of(packet.src + 2 * answered, packet.dst - 2 * answered, SERVER_TAG)
        server: cython.p_void = self.lookups.get(key, step) if answered else self.lookups.get_or_add(key, step)
        key.tag = cython.cast(uint64_t, packet.dst_port if answered else packet.src_port) << 16 | packet.gist & 0xFFFF
        lookup: cython.pointer[Lookup] = cython.cast(
            cython.pointer[Lookup], self.lookups.get(key, step) if answered else self.lookups.get_or_add(key, step)
        )
        if not answered:
            if lookup.queries_open <= 0:
                lookup.queries_open = lookup.answer = 0
            lookup.queries_open += 1
            lookup.next_hop = packet.next_hop
        elif server:
            self.check_answer(packet, lookup, cython.cast(cython.pointer[Lookup], server))

    def check_answer(
        self, packet: cython.pointer[Packet], lookup: cython.pointer[Lookup], server: cython.pointer[Lookup]
    ) -> cython.void:
        """`server` counts the unmatched answers as `queries_open`, and has the station that it is asked through."""
        step: int64_t = self.windows.step
        unmatched: cython.int = server.queries_open * (step - server.answer_step <= LOOKUP_STEPS)
        server.queries_open, server.answer_step = max(unmatched + (-1 if lookup else 1), 0), step
        if not lookup:
            if server.queries_open > SLOW_ANSWERS and packet.payload < LARGE_ANSWER:
                self.accuse(packet.station, UNASKED_ANSWERS, packet, False, 1)
            return
        lookup.queries_open -= 1
        if hop_digest(packet.station) == lookup.next_hop:
            server.station = packet.station
        if not lookup.answer:
            lookup.answer, lookup.station, lookup.answer_step = packet.gist, packet.station, step
            lookup.entry.worth = 0
            if server.station not in (0, packet.station) and hop_digest(server.station) == lookup.next_hop:
                self.accuse(packet.station, RIVAL_ANSWERS, packet, True, SUSPICIONS)
        elif lookup.queries_open < 0 and packet.gist != lookup.answer and step - lookup.answer_step <= ANSWER_STEPS:
            won: cython.bint = hop_digest(lookup.station) != lookup.next_hop  # the first came from elsewhere
            on_link: cython.bint = lookup.station != packet.station  # else the query may have been doubled on its way
            self.accuse(
                lookup.station if won else packet.station, RIVAL_ANSWERS, packet, on_link, 1 if on_link else SUSPICIONS
            )

    def accuse(
        self,
        sender: uint64_t,
        offence: cython.int,
        packet: cython.pointer[Packet],
        on_link: cython.bint,
        least: uint32_t,
    ) -> cython.void:
        """It takes `least` offences to get a row. A sender that may be only the router is not named by its address."""
        step: int64_t = self.windows.step
        station: cython.pointer[Station] = self.station_of(sender)
        if step - station.offence_step > LAPSE_STEPS:
            memset(station.offences, 0, cython.sizeof(station.offences))
        station.offence_step = step
        station.offences[offence - FORGED_CLAIMS] += 1
        if station.offences[offence - FORGED_CLAIMS] < least:
            return
        key: Key = mac_key(sender & ~VLAN_MASK, station.home if on_link else cython.NULL, sender & VLAN_MASK)
        slot: cython.int = self.windows.notice(cython.address(key), packet.time_ns, packet.src_port)
        if packet.message != ANNOUNCEMENT:
            self.windows.sample(slot, packet.dst)
        if offence == FORGED_CLAIMS:
            self.windows.sample(slot, packet.src)

    def read(self, key: cython.pointer[Key], gauges: cython.p_float) -> cython.void:
        offences: cython.pointer[uint32_t] = self.station_of(key.a[1] | key.tag).offences
        offence: cython.int
        for offence in range(FORGED_CLAIMS, UNASKED_ANSWERS + 1):
            gauges[offence] = offences[offence - FORGED_CLAIMS]
