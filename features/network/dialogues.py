# cython: boundscheck=False
"""Follows what a client asks of one service, and how that goes: logins, web requests, Modbus requests and probes.

A message says which end sent it, so either direction of a tap is enough wherever that direction shows the failures.
A dialogue is kept only from its first try or failure on, and gets rows only while failures add up.
"""

import cython
from cython.cimports.capture.machine import count_ones
from cython.cimports.capture.records import (
    BANNER,
    CHALLENGE,
    DENIAL,
    FIN,
    FORM,
    GRANT,
    HIDDEN_TRY,
    INJECTION,
    NO_MESSAGE,
    NO_SUCH_PAGE,
    NO_SUCH_REGISTER,
    POLL,
    PROBE,
    PROMPT,
    PUBLICATION,
    REQUEST,
    RST,
    SUCCESS,
    TRY,
    Packet,
)
from cython.cimports.features.counters import (
    DIALOGUE,
    EXPLOITS,
    GUESSES,
    MISSING_PAGES,
    MISSING_REGISTERS,
    PROBE_SORTS,
)
from cython.cimports.features.network.addresses import key_of
from cython.cimports.features.network.dialogues import Count, Dialogue, Misses
from cython.cimports.features.network.flows import AWAITS_LOGIN, GOT_DATA, IS_ECHO, IS_LOGIN, IS_SSH, WAS_GRANTED, Flow
from cython.cimports.features.table import Key, Table
from cython.cimports.features.windows import Windows
from cython.cimports.libc.math import logf
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t

PAUSE_STEPS = cython.declare(int64_t, 300)  # after which failures are forgiven
HASTE_STEPS = cython.declare(int64_t, 16)  # a poller whose password is out of date gets 401 too, but more slowly
FAILED_TRY = cython.declare(cython.int, -1)  # a message that is only inferred
ROW_STEPS = cython.declare(int64_t, 10)  # within which a dialogue that is noticed gets its row
NOTEWORTHY = cython.declare(uint32_t, 3)
# SSH. The sizes are those that any cipher and MAC give.
LONGEST_BANNER = cython.declare(uint32_t, 64)
SHORTEST_REPLY = cython.declare(uint32_t, 20)
LONGEST_ACCEPTANCE = cython.declare(uint32_t, 100)
LONGEST_FAILURE = cython.declare(uint32_t, 180)
SHORTEST_CLOSING = cython.declare(uint32_t, 28)  # of a channel, or a keystroke: less than anything in a login
LONGEST_CLOSING = cython.declare(uint32_t, 40)
ADMITTED = cython.declare(cython.int, 128)  # a flow's stage counts failures up to here, and replies after it
REPLIES_OF_A_SESSION = cython.declare(cython.int, 3)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _left(count: cython.pointer[Count], step: int64_t, pause: int64_t) -> uint32_t:
    return count.value * (step - count.step <= pause)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _add(count: cython.pointer[Count], step: int64_t, pause: int64_t) -> uint32_t:
    count.value, count.step = min(_left(count, step, pause) + 1, 1 << 24), step
    return count.value


@cython.cfunc
@cython.exceptval(check=False)
def _miss(misses: cython.pointer[Misses], request: uint64_t, step: int64_t) -> uint32_t:
    if step - misses.excess.step > PAUSE_STEPS or not misses.excess.value:
        misses.digests[0] = misses.digests[1] = misses.excess.value = 0
    misses.digests[request >> 6 & 1] |= cython.cast(uint64_t, 1) << (request & 63)
    return _add(cython.address(misses.excess), step, PAUSE_STEPS)


@cython.cfunc
@cython.exceptval(check=False)
def _different(misses: cython.pointer[Misses], step: int64_t) -> cython.float:
    """By linear counting."""
    unset: cython.float = 128.5 - count_ones(misses.digests[0]) - count_ones(misses.digests[1])
    estimate: uint32_t = cython.cast(uint32_t, 128 * logf(128.5 / unset) + 0.5)
    return cython.cast(cython.float, min(estimate, _left(cython.address(misses.excess), step, PAUSE_STEPS)))


@cython.cfunc
@cython.exceptval(check=False)
def _guesses(dialogue: cython.pointer[Dialogue], step: int64_t) -> uint32_t:
    tries: uint32_t = _left(cython.address(dialogue.tries), step, PAUSE_STEPS)
    varied: cython.bint = _left(cython.address(dialogue.changes), step, PAUSE_STEPS) >= min(
        max(tries // 3, NOTEWORTHY), 100
    )
    if dialogue.visible and not varied:  # one stale password, again and again
        return 0
    denials: uint32_t = _left(cython.address(dialogue.denials), step, PAUSE_STEPS)
    challenges: uint32_t = _left(cython.address(dialogue.challenges), step, PAUSE_STEPS)
    hasty: uint32_t = _left(cython.address(dialogue.hasty_challenges), step, PAUSE_STEPS)
    return max(denials, hasty, max(tries, challenges) * varied)


@cython.final
@cython.cclass
class Dialogues:
    def __init__(self, capacity: int) -> None:
        self.windows = Windows(DIALOGUE, capacity // 4)
        self.table = Table(capacity, cython.sizeof(Dialogue), PAUSE_STEPS)

    def hear(self, packet: cython.pointer[Packet], flow: cython.pointer[Flow], reply: cython.bint) -> cython.void:
        message: cython.int = packet.message
        from_server: cython.bint = reply ^ (flow.milestones & IS_ECHO != 0)
        if message == BANNER or flow.milestones & IS_SSH:
            message = self.follow_ssh(packet, flow, from_server)
        elif message == PUBLICATION:
            message = GRANT if flow.milestones & AWAITS_LOGIN else NO_MESSAGE
        elif message in (TRY, HIDDEN_TRY) or (message == NO_MESSAGE and packet.detail & (FIN | RST)):
            if flow.milestones & AWAITS_LOGIN:  # another try, or the end, shows that the last one failed
                self.note(packet, FAILED_TRY, from_server)
            flow.milestones &= ~(IS_LOGIN | AWAITS_LOGIN)  # its tries count, and not its sessions
            flow.milestones |= AWAITS_LOGIN * (message != NO_MESSAGE)
        if message == GRANT:
            if flow.milestones & WAS_GRANTED:
                return
            flow.milestones = flow.milestones & ~AWAITS_LOGIN | WAS_GRANTED
        if message >= PROBE:
            self.note(packet, message, from_server if message == GRANT else message >= PROMPT)

    def follow_ssh(
        self, packet: cython.pointer[Packet], flow: cython.pointer[Flow], from_server: cython.bint
    ) -> cython.int:
        """Reads a login from the sizes of the server's first encrypted replies. Returns the message that this one is.

        The first small one accepts the request for a login. Failures follow, all of one size and none shorter than
        it. Success is shorter, and the session goes on. `trace` holds the failure's size << 8 | the acceptance's.
        """
        size: uint32_t = packet.payload
        if not flow.milestones & IS_SSH:
            flow.milestones = flow.milestones & ~IS_LOGIN | IS_SSH | AWAITS_LOGIN
            flow.trace = flow.stage = 0
        message: cython.int = NO_MESSAGE
        if not from_server:
            if size > LONGEST_BANNER * (packet.message == BANNER):  # a monitor only trades banners
                flow.milestones |= IS_LOGIN
                if not flow.milestones & GOT_DATA and SHORTEST_CLOSING <= size <= LONGEST_CLOSING:
                    message = GRANT  # all that a tap of the client's side can tell
        elif size >= SHORTEST_REPLY and packet.message != BANNER and not flow.milestones & WAS_GRANTED:
            if not flow.trace:
                flow.trace = size if size <= LONGEST_ACCEPTANCE else 0
            elif flow.stage >= ADMITTED or size < flow.trace & 0xFF:
                flow.stage = max(flow.stage + 1, ADMITTED)
                message = GRANT if flow.stage == ADMITTED + REPLIES_OF_A_SESSION else NO_MESSAGE
            elif size == flow.trace >> 8 or (not flow.trace >> 8 and size <= LONGEST_FAILURE):
                flow.trace |= size << 8
                flow.stage += flow.stage < ADMITTED - 1
                message = NO_MESSAGE if flow.stage == 2 else DENIAL  # most clients ask once with no password
        return message

    def note(self, packet: cython.pointer[Packet], message: cython.int, from_server: cython.bint) -> cython.void:
        step: int64_t = self.windows.step
        port: uint64_t = 0 if message == PROBE else packet.src_port if from_server else packet.dst_port
        key: Key = key_of(packet.src + 2 * from_server, packet.dst - 2 * from_server, port)
        ordinary: cython.bint = message in (REQUEST, POLL, SUCCESS, GRANT)
        dialogue: cython.pointer[Dialogue] = cython.cast(
            cython.pointer[Dialogue], self.table.get(key, step) if ordinary else self.table.get_or_add(key, step)
        )
        if not dialogue:
            return
        weight: uint32_t = 0
        if message in (REQUEST, POLL):
            dialogue.resized = packet.gist == dialogue.request and packet.payload != dialogue.request_size
            dialogue.request, dialogue.request_size = packet.gist, packet.payload
        elif message in (SUCCESS, GRANT):  # a form answers 200 to a wrong password too, so that clears no try
            if message == GRANT:
                dialogue.before_grant = _guesses(dialogue, step)
                dialogue.grant_step = step
            dialogue.challenges.value //= 2
            dialogue.hasty_challenges.value //= 2
            dialogue.pages.excess.value -= dialogue.pages.excess.value > 0
            dialogue.denials.value >>= message == GRANT
            dialogue.tries.value >>= message == GRANT
        elif message in (TRY, HIDDEN_TRY, FORM):
            if packet.gist not in (dialogue.passwords[0], dialogue.passwords[1]):
                dialogue.passwords[0], dialogue.passwords[1] = packet.gist, dialogue.passwords[0]
                _add(cython.address(dialogue.changes), step, PAUSE_STEPS)
            dialogue.visible = message == TRY
            if message == FORM:  # nothing will show how it went
                weight = _add(cython.address(dialogue.tries), step, PAUSE_STEPS)
        elif message == FAILED_TRY:
            weight = _add(cython.address(dialogue.tries), step, PAUSE_STEPS)
        elif message == PROMPT:
            _add(cython.address(dialogue.changes), step, PAUSE_STEPS)
            weight = _add(cython.address(dialogue.tries), step, PAUSE_STEPS)
        elif message == DENIAL:
            weight = _add(cython.address(dialogue.denials), step, PAUSE_STEPS)
        elif message == CHALLENGE:
            if dialogue.resized:  # as by a password of another length
                _add(cython.address(dialogue.changes), step, PAUSE_STEPS)
            _add(cython.address(dialogue.hasty_challenges), step, HASTE_STEPS)
            weight = _add(cython.address(dialogue.challenges), step, PAUSE_STEPS)
        elif message == NO_SUCH_PAGE:
            weight = _miss(cython.address(dialogue.pages), dialogue.request, step)
        elif message == NO_SUCH_REGISTER:
            weight = _miss(cython.address(dialogue.registers), dialogue.request, step)
        elif message == INJECTION:
            weight = NOTEWORTHY * _add(cython.address(dialogue.exploits), step, PAUSE_STEPS)
        else:
            dialogue.sorts = dialogue.sorts * (step - dialogue.probes.step <= PAUSE_STEPS) | packet.gist
            weight = _add(cython.address(dialogue.probes), step, PAUSE_STEPS) * (count_ones(dialogue.sorts) > 1)
        if weight >= NOTEWORTHY:
            self.windows.notice(cython.address(key), packet.time_ns, port)

    def read(self, key: cython.pointer[Key], gauges: cython.p_float) -> cython.void:
        step: int64_t = self.windows.step
        dialogue: cython.pointer[Dialogue] = cython.cast(cython.pointer[Dialogue], self.table.get(key[0], step))
        if not dialogue:
            return
        gauges[GUESSES] = max(
            _guesses(dialogue, step), dialogue.before_grant * (step - dialogue.grant_step <= ROW_STEPS)
        )
        gauges[PROBE_SORTS] = count_ones(dialogue.sorts)
        gauges[MISSING_PAGES] = _different(cython.address(dialogue.pages), step)
        gauges[MISSING_REGISTERS] = _different(cython.address(dialogue.registers), step)
        gauges[EXPLOITS] = _left(cython.address(dialogue.exploits), step, PAUSE_STEPS)
