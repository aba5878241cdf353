"""The one place where verdicts are kept from becoming incidents, and counted instead. rules.py reads the rules.

A rule is tried on each flagged window, never on an incident, so another attacker's windows still open one.

A host's window names the host and only a sample of the peers that are new since its last row. A condition on that
side holds when most of the sample meets it. A row with no new peers is judged by the sample before it.
"""

import ipaddress
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from features.network.baseline import MAC_ADDRESS
from features.subjects import Parties
from features.vehicle.baseline import id_tag
from gatewayd.terminal import FIRST_DATE_S, plural

if TYPE_CHECKING:  # it brings in the YAML reader, which a plain scan does without
    from gatewayd.rules import Rule

DAY_S = 86_400
IPV4_BIT, MAC_BIT = 1 << 128, 1 << 129  # so that each kind of address has numbers of its own
REMEMBERED_SAMPLES = 1024
SAMPLE_LIFE_NS = 30 * 10**9  # from the last verdict on its window


class Suppressor:
    """For one source, which rules may call by any of `names`. `counts` has the flagged windows, by rule."""

    def __init__(self, rules: Sequence["Rule"] = (), names: Collection[str] = ()) -> None:
        labelled = list(zip(labels(rules), rules, strict=True))
        self.rules = [(label, rule) for label, rule in labelled if not rule.source or set(rule.source) & set(names)]
        self.counts = Counter({label: 0 for label, _ in labelled})
        self._samples: dict[object, tuple[Parties, int]] = {}  # by window, with the time; the latest last

    def hides(self, family: str, who: Parties, time_ns: int, window: object = None) -> bool:
        """Counts it under the first rule that it meets. `window` is the same for all verdicts on one entity."""
        if window is not None and self.rules:
            who = self._with_last_sample(who, time_ns, window)
        for label, rule in self.rules:
            if _meets(rule, family, who, time_ns):
                self.count(label)
                return True
        return False

    def count(self, name: str, windows: int = 1) -> None:
        """Whatever else keeps verdicts quiet counts them here too, and so shows wherever the rules do."""
        self.counts[name] += windows

    def _with_last_sample(self, who: Parties, time_ns: int, window: object) -> Parties:
        last, last_ns = self._samples.pop(window, (who, time_ns))
        if abs(time_ns - last_ns) <= SAMPLE_LIFE_NS:
            who = who._replace(src=who.src or last.src, dst=who.dst or last.dst, can_ids=who.can_ids or last.can_ids)
        self._samples[window] = who, time_ns
        if len(self._samples) > REMEMBERED_SAMPLES:
            del self._samples[next(iter(self._samples))]
        return who


def labels(rules: Sequence["Rule"]) -> list[str]:
    return [rule.name or f"rule {number}" for number, rule in enumerate(rules, 1)]


def in_words(counts: Mapping[str, int]) -> str:
    each = ", ".join(f"{count:,} by {name}" for name, count in counts.items())
    return f"suppressed {plural(sum(counts.values()), 'flagged window')}: {each}"


@lru_cache(REMEMBERED_SAMPLES)
def address_number(text: str) -> int:
    if MAC_ADDRESS.fullmatch(text):
        return MAC_BIT | int(text.replace(":", ""), 16)
    address = ipaddress.ip_address(text)
    address = getattr(address, "ipv4_mapped", None) or address
    return int(address) | (IPV4_BIT if address.version == 4 else 0)


def _meets(rule: "Rule", family: str, who: Parties, time_ns: int) -> bool:
    return (
        (not rule.family or family.lower() in map(str.lower, rule.family))
        and (not rule.src or _side_within(who.src, rule.src))
        and (not rule.dst or _side_within(who.dst, rule.dst))
        and (not rule.host or _side_within(who.src, rule.host) or _side_within(who.dst, rule.host))
        and (not rule.port or _mostly_within(who.ports, rule.port))
        and (not rule.can_id or _mostly_within(list(map(id_tag, who.can_ids)), rule.can_id))
        and (not rule.time or _is_time(rule, time_ns // 10**9))
    )


def _inside(numbers: Sequence[int], ranges: Sequence[range]) -> int:
    return sum(any(number in one for one in ranges) for number in numbers)


def _mostly_within(numbers: Sequence[int], ranges: Sequence[range]) -> bool:
    return 2 * _inside(numbers, ranges) > len(numbers)


def _side_within(addresses: Sequence[str], ranges: Sequence[range]) -> bool:
    numbers = list(map(address_number, addresses))
    if (
        len(addresses) == 2 and sum(bool(MAC_ADDRESS.fullmatch(one)) for one in addresses) == 1
    ):  # no sample, but two names of one spoofer
        return _inside(numbers, ranges) > 0
    return _mostly_within(numbers, ranges)


def _is_time(rule: "Rule", seconds: int) -> bool:
    """A clock that counts from the recording's start, or was never set, tells no time of day."""
    if seconds < FIRST_DATE_S:
        return False
    local = datetime.fromtimestamp(seconds, rule.zone)
    of_day = local.hour * 3600 + local.minute * 60 + local.second
    return _inside((of_day, of_day + DAY_S), rule.time) > 0
