# cython: boundscheck=False
"""A hash table of fixed size, whose slots each begin with an Entry.

- The hash is keyed at random, so a sender cannot aim at one chain.
- The hash picks a chain, never a slot. Which entry makes way depends only on the order of use, so a
  replay gives the same result under another key.
- A hand sweeps the slots. A new key takes an idle slot if the hand is on one, else an unused slot, else the
  least valuable of the next few. One-packet entries are worth least, so forged sources replace each other.

Bytes from the wire are never an index here, which is why bounds checks are off.
"""

import mmap
import os
from contextlib import suppress

import cython
import numpy as np
from cython.cimports.capture.machine import prefetch
from cython.cimports.features.table import CACHE_LINE, NONE, SWEEP_SLOTS, Entry, Key, Memory
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memset

SMALL_TABLE = 1 << 20


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _same(x: cython.pointer[Key], y: cython.pointer[Key]) -> cython.bint:
    return not (x.a[0] ^ y.a[0] | x.a[1] ^ y.a[1] | x.b[0] ^ y.b[0] | x.b[1] ^ y.b[1] | x.tag ^ y.tag)


@cython.final
@cython.cclass
class Table:
    def __init__(self, capacity: int, slot_bytes: int, idle_steps: int) -> None:
        self.capacity = capacity
        self.used = self.hand = self.assigned = self.evicted = 0
        self.idle_steps = idle_steps
        self.stride = (slot_bytes + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE
        # An anonymous map is zeroed, aligned, and resident only as far as it is used.
        self.memory = mmap.mmap(-1, capacity * self.stride, flags=mmap.MAP_PRIVATE)
        if len(self.memory) > SMALL_TABLE:  # a small network stays within this, and pays for no huge page
            with suppress(OSError):  # a kernel without huge pages is only slower
                self.memory.madvise(mmap.MADV_HUGEPAGE, SMALL_TABLE)
        view: Memory = self.memory
        self.slots = cython.cast(cython.p_char, cython.address(view[0]))
        bits = (2 * capacity - 1).bit_length()
        self.shift = 64 - bits
        self.heads = np.full(1 << bits, NONE, np.int32)
        self.salt = np.frombuffer(os.urandom(40), np.uint32).tolist()
        self.multiplier = int.from_bytes(os.urandom(8)) | 1

    def at(self, slot: cython.int) -> cython.pointer[Entry]:
        return cython.cast(cython.pointer[Entry], self.slots + slot * self.stride)

    def bucket_of(self, key: cython.pointer[Key]) -> uint32_t:
        """The NH hash of UMAC, then multiply-shift: both are universal families."""
        words: cython.pointer[uint64_t] = cython.cast(cython.pointer[uint64_t], key)
        total: uint64_t = 0
        i: cython.int
        for i in range(5):
            low: uint32_t = cython.cast(uint32_t, words[i]) + self.salt[2 * i]
            high: uint32_t = cython.cast(uint32_t, words[i] >> 32) + self.salt[2 * i + 1]
            total += cython.cast(uint64_t, low) * high
        return ((total ^ total >> 29) * self.multiplier) >> self.shift

    def find(self, key: cython.pointer[Key]) -> cython.int:
        return self.find_in(key, self.bucket_of(key))

    def find_in(self, key: cython.pointer[Key], bucket: uint32_t) -> cython.int:
        slot: cython.int = self.heads[bucket]
        while slot != NONE and not _same(cython.address(self.at(slot).key), key):
            slot = self.at(slot).next
        return slot

    def find_all(self, keys: cython.pointer[Key], count: cython.int, slots: cython.pointer[int32_t]) -> cython.void:
        """In three passes, so that the keys wait for memory together. `slots` holds their buckets meanwhile."""
        i: cython.int
        for i in range(count):
            slots[i] = self.bucket_of(keys + i)
            prefetch(cython.address(self.heads[slots[i]]))
        for i in range(count):
            prefetch(self.at(self.heads[slots[i]]))
            prefetch(self.at(self.heads[slots[i]]) + 1)
        for i in range(count):
            slots[i] = self.find_in(keys + i, slots[i])

    def find_near(self, key: cython.pointer[Key], hint: cython.int) -> cython.int:
        """Like `find`, but first tries the slot where the key was last seen."""
        return hint if hint != NONE and _same(cython.address(self.at(hint).key), key) else self.find(key)

    def free_slot(self, step: int64_t) -> cython.int:
        """A slot that can be taken without loss, or NONE. Moves the hand on."""
        slot: cython.int = self.hand
        self.hand = slot + 1 if slot + 1 < self.used else 0
        return slot if self.has_room(slot, step) else self.used if self.used < self.capacity else NONE

    def vacancy(self, step: int64_t) -> cython.int:
        """The slot for a new key. Its old entry is intact until `assign`."""
        best: cython.int = self.hand
        _: cython.int
        for _ in range(SWEEP_SLOTS):
            worth: uint32_t = self.at(self.hand).worth
            if worth < self.at(best).worth:
                best = self.hand
            free: cython.int = self.free_slot(step)
            if free != NONE:
                return free
            if worth <= 1:
                break
        return best

    def get(self, key: Key, step: int64_t) -> cython.p_void:
        """The key's entry, or NULL if it has none or has lain idle."""
        slot: cython.int = self.find(cython.address(key))
        return cython.NULL if slot == NONE or self.has_room(slot, step) else self.at(slot)

    def get_or_add(self, key: Key, step: int64_t) -> cython.p_void:
        """Counts as a use. A new entry, or one that has lain idle, has zeros after its Entry and a worth of 1."""
        slot: cython.int = self.find(cython.address(key))
        if slot == NONE or self.has_room(slot, step):
            slot = self.vacancy(step) if slot == NONE else slot
            memset(self.assign(slot, cython.address(key), step) + 1, 0, self.stride - cython.sizeof(Entry))
        entry: cython.pointer[Entry] = self.at(slot)
        entry.last_step = step
        entry.worth += entry.worth < 1 << 30
        return entry

    def has_room(self, slot: cython.int, step: int64_t) -> cython.bint:
        """Whether the slot can be taken without loss."""
        return bool(slot == self.used or step - self.at(slot).last_step > self.idle_steps)

    def assign(self, slot: cython.int, key: cython.pointer[Key], step: int64_t) -> cython.pointer[Entry]:
        """Give the slot to a key. The caller resets what follows the Entry."""
        entry: cython.pointer[Entry] = self.at(slot)
        self.assigned += 1
        self.evicted += not self.has_room(slot, step)
        if slot == self.used:
            self.used += 1
        else:
            self.link_to(slot, entry.bucket)[0] = entry.next
        entry.key = key[0]
        entry.last_step = step
        entry.worth = 0
        entry.bucket = self.bucket_of(key)
        entry.next = NONE
        self.link_to(NONE, entry.bucket)[0] = slot  # at the tail: older keys tend to be the busier
        return entry

    def link_to(self, slot: cython.int, bucket: uint32_t) -> cython.pointer[int32_t]:
        link: cython.pointer[int32_t] = cython.address(self.heads[bucket])
        while link[0] != slot:
            link = cython.address(self.at(link[0]).next)
        return link
