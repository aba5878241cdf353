# cython: boundscheck=False
"""What a scan leaves behind that a window's counters cannot hold: its order, and a past of more than five minutes."""

import cython
from cython.cimports.capture.machine import count_ones
from cython.cimports.capture.payloads import mixed
from cython.cimports.features.counters import CLOSED_PORTS, PAIR, SOURCE, WORMS
from cython.cimports.features.network.trails import (
    FIRST_VAIN_STEP,
    LAST_PEER,
    LAST_VAIN_STEP,
    VAIN_PORTS,
    WORM_RUN,
    WORM_STEP,
)
from cython.cimports.libc.stdint import int64_t, uint64_t

from features.schema import IP

SLOW_SCAN_S = 1000  # the longest pause of a port scan that is still followed
SLOW_SCAN_STEPS = cython.declare(int64_t, SLOW_SCAN_S * 10**9 // IP.step_ns)
MINUTE_STEPS = cython.declare(int64_t, 120)  # a scan that is over sooner is left to the counters
FRESH_STEPS = cython.declare(int64_t, 20)
NEXT_DOOR = cython.declare(int64_t, 4)


def note_port(notes: cython.pointer[int64_t], port: uint64_t, answered: cython.bint, step: int64_t) -> cython.void:
    """Remembers the ports that a pair tries in vain, for as long as new ones keep coming."""
    bit: int64_t = cython.cast(uint64_t, 1) << (mixed(0, port) & 63)
    if answered:
        notes[VAIN_PORTS] &= ~bit
        return
    if step - notes[LAST_VAIN_STEP] > SLOW_SCAN_STEPS or not notes[VAIN_PORTS]:
        notes[VAIN_PORTS], notes[FIRST_VAIN_STEP] = 0, step
    if count_ones(notes[VAIN_PORTS]) > 40:  # so that a long scan goes on setting new bits
        notes[VAIN_PORTS] = 0xFFFFF
    if not notes[VAIN_PORTS] & bit:
        notes[LAST_VAIN_STEP] = step
    notes[VAIN_PORTS] |= bit


def note_worm(notes: cython.pointer[int64_t], step: int64_t) -> cython.void:
    notes[WORM_RUN] = 1 + notes[WORM_RUN] * (step - notes[WORM_STEP] < MINUTE_STEPS)
    notes[WORM_STEP] = step


def note_peer(notes: cython.pointer[int64_t], peer: cython.pointer[uint64_t]) -> cython.int:
    """Returns 2 for a new peer next to the last one, 1 for one in its subnet, and else 0."""
    address: int64_t = peer[0] >> 8 ^ peer[1]  # its top byte is the address's last
    last: int64_t = notes[LAST_PEER]
    notes[LAST_PEER] = address
    if (address ^ last) << 8:
        return 0
    return 2 if -NEXT_DOOR <= (address >> 56) - (last >> 56) <= NEXT_DOOR else 1


def read_trails(notes: cython.pointer[int64_t], kind: cython.int, step: int64_t, gauges: cython.p_float) -> cython.void:
    if kind == SOURCE and step - notes[WORM_STEP] < MINUTE_STEPS:
        gauges[WORMS] = notes[WORM_RUN]
    if kind == PAIR and notes[LAST_VAIN_STEP] - notes[FIRST_VAIN_STEP] >= MINUTE_STEPS:
        gauges[CLOSED_PORTS] = count_ones(notes[VAIN_PORTS]) * (step - notes[LAST_VAIN_STEP] < FRESH_STEPS)
