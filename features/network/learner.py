"""Makes a baseline of what devices.py has gathered, and gives it the limits that a baseline sets.

A peer or a service that a device used for under half of its time is a passing one. How many of those it had, and how
much it sent them, is how much news to expect of it: a camera has next to none, and a laptop a great deal.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from capture.records import MAC_PREFIX, TCP
from features import counters
from features.network.baseline import (
    MAX_ACQUAINTANCES,
    MAX_DEVICES,
    MAX_HABITS,
    MEASURES,
    SHORTEST_DEVICE_S,
    DeviceBaseline,
    NetworkBaseline,
)
from features.network.devices import Devices
from features.schema import IP
from features.subjects import address_text, address_words

STEP_S = IP.step_ns / 1e9
PERIOD_STEPS = 2 * counters.HALF_STEPS
LIMITS = {  # a factor on the learned peak, and what is allowed on top
    "strange_upload": (3, 250_000),
    "strangers": (3, 10),
    "strange_services": (3, 5),
    "strange_flows": (3, 0.5),
    "upload": (10, 100_000_000),
    "sessions": (10, 100),
    "sent_packets": (10, 30_000),
    "visits": (5, 30),
}
SEASONED_S = 6 * 3600
SORT_SHIFT = 56

Spoiled = Mapping[int, Sequence[int]]  # by a device's place, the half periods in which it was in an incident


def limits_of(device: DeviceBaseline) -> NDArray[np.float32]:
    """For each of MEASURES. All are zero for a device that is not to be judged."""
    factors, margins = np.array([LIMITS[name] for name in MEASURES]).T
    return np.asarray((factors * device.peaks + margins) * (device.seconds >= SHORTEST_DEVICE_S), np.float32)


def introduce(devices: Devices, network: NetworkBaseline) -> None:
    """From now on they are judged, and no longer learned."""
    devices.reset(learning=False)
    for one in network.devices:
        services = (map(int, service.split("/")) for service in one.services)
        tags = [counters.SERVICE << SORT_SHIFT | protocol << 16 | port for protocol, port in services]
        tags += [counters.NAME << SORT_SHIFT | name for name in one.names]
        known = [(*address_words(peer).tolist(), 0) for peer in one.peers] + [(0, 0, tag) for tag in tags]
        mac = int(address_words(one.mac)[1]) if one.mac else 0
        devices.introduce(
            address_words(one.address),
            mac,
            limits_of(one),
            one.seconds >= SEASONED_S,
            np.array(known, np.uint64).reshape(-1, 3),
        )


def harvest(devices: Devices, spoiled: Spoiled) -> NetworkBaseline:
    met, places = devices.met(), defaultdict(list)
    for place, owner in enumerate(met[:, :2].tolist()):
        places[tuple(owner)].append(place)
    found = (
        _device(one, met[places[tuple(one["address"].tolist())]], spoiled.get(place, ()), devices.watched_steps)
        for place, one in enumerate(devices.learned())
    )
    return NetworkBaseline(devices.watched_steps * STEP_S, tuple(_fitting(list(found))))


def _device(device: np.void, met: NDArray[np.uint64], spoiled: Sequence[int], now: int) -> DeviceBaseline:
    halves = (met[:, 5] // counters.HALF_STEPS).astype(np.int64)
    met = met[~np.isin(halves, np.add.outer(spoiled, (-2, -1, 0, 1)))]
    tags, firsts, lasts, sent = met[:, 4:].astype(np.int64).T
    peers, services, names = (tags >> SORT_SHIFT == sort for sort in (counters.PEER, counters.SERVICE, counters.NAME))
    passing = lasts - firsts < max(device["last_step"] - device["first_step"], PERIOD_STEPS) / 2
    peaks = dict(zip(MEASURES, device["clean_peaks" if spoiled else "peaks"].tolist(), strict=True))
    peaks["strange_upload"] = float(sent[peers & passing].max(initial=0))
    peaks["strangers"] = _busiest(firsts[peers & passing])
    peaks["strange_services"] = _busiest(firsts[services & passing])
    uncommon = (tags >> 16 & 0xFFFF == TCP) & ~np.isin(tags & 0xFFFF, (counters.HTTP_PORT, counters.HTTPS_PORT))
    peaks["strange_flows"] = _busiest(firsts[services & passing & uncommon])
    return DeviceBaseline(
        address_text(device["address"]),
        address_text(np.array([MAC_PREFIX, device["mac"]], np.uint64)) if device["mac"] else "",
        (now - int(device["first_step"])) * STEP_S,
        tuple(map(address_text, met[peers, 2:4])),
        tuple(f"{tag >> 16 & 0xFFFF}/{tag & 0xFFFF}" for tag in tags[services].tolist()),
        tuple((tags[names] & (1 << SORT_SHIFT) - 1).tolist()),
        tuple(peaks.values()),
    )


def _busiest(steps: NDArray[np.int64]) -> float:
    """The most in one period."""
    steps = np.sort(steps)
    return float((np.searchsorted(steps, steps + PERIOD_STEPS) - np.arange(len(steps))).max(initial=0))


def merged(old: NetworkBaseline, new: NetworkBaseline) -> NetworkBaseline:
    devices = list(old.devices)
    by_mac = {one.mac: place for place, one in enumerate(devices) if one.mac}
    by_address = {one.address: place for place, one in enumerate(devices)}
    for one in new.devices:
        place = by_mac.get(one.mac, by_address.get(one.address))
        if place is None:
            devices.append(one)
            continue
        before = devices[place]
        known = (
            tuple(dict.fromkeys(getattr(before, name) + getattr(one, name))) for name in ("peers", "services", "names")
        )
        peaks = tuple(map(max, before.peaks, one.peaks))
        devices[place] = DeviceBaseline(
            before.address, one.mac or before.mac, before.seconds + one.seconds, *known, peaks
        )  # type: ignore[call-arg]
    habits = {one.window: one for one in sorted(old.habits + new.habits, key=lambda one: one.peak)}
    return NetworkBaseline(old.seconds + new.seconds, tuple(_fitting(devices)), tuple(habits.values())[-MAX_HABITS:])


def _fitting(devices: list[DeviceBaseline]) -> Iterator[DeviceBaseline]:
    """Past the cap, the devices with the longest lists lose the ends of them."""
    devices = devices[:MAX_DEVICES]
    sizes = np.array([[len(one.peers), len(one.services), len(one.names)] for one in devices])
    most = int(sizes.max(initial=0))
    while np.minimum(sizes, most).sum() > MAX_ACQUAINTANCES:
        most = most * 3 // 4
    return (
        replace(one, peers=one.peers[:most], services=one.services[:most], names=one.names[:most]) for one in devices
    )
