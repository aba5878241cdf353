"""A rule of `suppress`, as it is written and checked. suppression.py applies it.

Addresses, ports, CAN IDs and times of day are all read into ranges of numbers.
"""

import ipaddress
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, timedelta, timezone, tzinfo
from typing import Annotated, Any, TypeAlias

from capture.batch import Domain
from capture.errors import InputError
from features.vehicle.baseline import EXTENDED_BIT, id_tag
from gatewayd.settings import SettingError, setting
from gatewayd.suppression import DAY_S, address_number

MAC = re.compile(r"\w\w([:-]\w\w){5}|\w{4}(\.\w{4}){2}")
DASH = re.compile(r"\s*(?:[-\N{EN DASH}]|\.\.|\bto\b)\s*")
TIME_OF_DAY = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d))?")
OFFSET = re.compile(r"(?:UTC)? ?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", re.IGNORECASE)


def _addresses(text: str) -> range:
    try:
        if MAC.fullmatch(text):
            first = address_number(bytes.fromhex(re.sub("[:.-]", "", text)).hex(":"))
            return range(first, first + 1)
        written = ipaddress.ip_interface(text)
    except ValueError:
        raise ValueError(f"`{text}` is no address, subnet or MAC address; write one as 192.0.2.0/24") from None
    subnet = written.network
    if int(written.ip) != int(subnet[0]):  # taking it for the subnet could hide far more than was meant
        raise ValueError(f"`{text}` could be a host or its subnet; write {written.ip} or {subnet}")
    first = address_number(str(subnet[0]))
    return range(first, first + subnet.num_addresses)


def _ports(text: str) -> range:
    ends = DASH.split(text, 1)
    if not all(re.fullmatch(r"\d{1,5}", end) for end in ends) or not int(ends[0]) <= int(ends[-1]) <= 0xFFFF:
        raise ValueError(f"`{text}` is no port or rising range; write 443 or 8000-8100, up to 65535")
    return range(int(ends[0]), int(ends[-1]) + 1)


def _can_ids(text: str) -> range:
    tags = [id_tag(end) for end in DASH.split(text, 1)]
    if tags[0] > tags[-1] or (tags[0] ^ tags[-1]) & EXTENDED_BIT:
        raise ValueError(f"`{text}` must rise, and have 11 bits at both ends or 29 at both")
    return range(tags[0], tags[-1] + 1)


def _hours(text: str) -> range:
    """In seconds from midnight. One that crosses midnight runs on past DAY_S."""
    ends = [TIME_OF_DAY.fullmatch(end) for end in DASH.split(text, 1)]
    seconds = [int(end[1]) * 3600 + int(end[2]) * 60 + int(end[3] or 0) for end in ends if end]
    if len(seconds) != 2 or seconds[0] >= DAY_S or seconds[1] > DAY_S:
        raise ValueError(f"`{text}` is no range of the 24-hour clock; write one as 22:00-06:00")
    first, last = seconds
    if first == last:
        raise ValueError(f"`{text}` ends as it begins; for the whole day, leave `time` out")
    return range(first, last + DAY_S * (last < first))


def _zone(text: str) -> tzinfo:
    if text.upper() == "UTC":  # a small image may have no zone files
        return UTC
    if offset := OFFSET.fullmatch(text):
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    import zoneinfo

    for name in zoneinfo.available_timezones():
        if name.lower() == text.lower():
            return zoneinfo.ZoneInfo(name)
    raise ValueError(f"`{text}` is not in this machine's tzdata; write Europe/Berlin, UTC or +02:00")


Addresses: TypeAlias = tuple[Annotated[range, _addresses], ...]


def _condition(about: str) -> Any:
    """Leaving one blank is an error, since the rule would silently cover more."""
    return setting(about, (), may_be_blank=False)


@dataclass(frozen=True)
class Rule:
    name: str | None = setting("Names it in the counters. Default: `rule 1`, `rule 2` and so on.", None)
    src: Addresses = _condition("The attacker's address, subnet or MAC address.")
    dst: Addresses = _condition("The victim's.")
    host: Addresses = _condition("The attacker's or the victim's.")
    port: tuple[Annotated[range, _ports], ...] = _condition(
        "The service port that most of the traffic went to, or a range such as `8000-8100`. A port scan has none."
    )
    can_id: tuple[Annotated[range, _can_ids], ...] = _condition(
        "A CAN ID, or a range such as `0x7E0-0x7EF`. Always hexadecimal; 8 digits or over `0x7FF` is a 29-bit ID."
    )
    family: tuple[str, ...] = _condition("A [family](events.md#incidents), in any case.")
    source: tuple[str, ...] = _condition("The name of one of `sources`.")
    time: tuple[Annotated[range, _hours], ...] = _condition(
        "A time of day by the capture's clock, such as `22:00-06:00`. The end is not included."
    )
    zone: Annotated[tzinfo, _zone] | None = setting("Required with `time`: `Europe/Berlin`, `UTC` or `+02:00`.", None)
    place: str = field(default="`suppress`", compare=False)

    def __post_init__(self) -> None:
        conditions = [one.name for one in fields(self) if one.default == ()]
        if not any(getattr(self, key) for key in conditions):
            raise SettingError("", f"a rule with no condition would hide everything; give it {', '.join(conditions)}")
        if self.can_id and self._ip_key:
            raise SettingError("can_id", f"no traffic has both `can_id` and `{self._ip_key}`; make them two rules")
        if self.time and not self.zone:
            raise SettingError("time", "`time` needs a `zone`, such as Europe/Berlin or UTC")
        if self.zone and not self.time:
            raise SettingError("zone", "`zone` applies only to a `time`")

    @property
    def _ip_key(self) -> str:
        return next((key for key in ("src", "dst", "host", "port") if getattr(self, key)), "")

    def check_families(self, families: Mapping[Domain, Sequence[str]]) -> None:
        """Once the models are loaded, since a user's own may add some."""
        key, domain = ("can_id", "can") if self.can_id else (self._ip_key, "ip")
        fitting = {name.lower(): name for its, names in families.items() if its == domain or not key for name in names}
        for name in self.family:
            if name.lower() not in fitting:
                where = f" for a rule with `{key}`" * bool(key)
                raise InputError(f"{self.place}: unknown family `{name}`{where}; use {', '.join(fitting.values())}")
