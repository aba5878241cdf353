"""Times in a table's column, as seconds."""

import re
import warnings
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from capture.errors import InputError
from gatewayd.tables.cells import Column, meaning, translated

DAY_OR_MONTH_FIRST = re.compile(r"\s*(\d\d?)([-./])(\d\d?)\2\d\d(\d\d)?\b")
COMPACT_DATE = re.compile(r"\s*(19|20)\d\d(0\d|1[0-2])[0-3]\d(\d{6})?\s*")
ZONE_BEFORE_OFFSET = re.compile(r"(UTC|GMT) ?(?=[-+]\d)", re.IGNORECASE)  # dateutil would turn the sign round
NO_DATE = datetime(1970, 1, 1)
LATEST_S = 1e11  # a greater number counts milliseconds, microseconds or nanoseconds
CIC_AFTERNOON = range(1, 8)  # those test beds ran in office hours


def seconds_of(texts: Column, where: str, *, cic_clock: bool = False, order_only: bool = True) -> NDArray[np.float64]:
    """Takes numbers and dates. A date with no time zone is in UTC. A missing time is NaN.

    With `order_only`, it does not matter which day a single ambiguous date is.
    """
    different = list(dict.fromkeys(texts.tolist()))
    day_first = cic_clock or _is_day_first(different, where, order_only)
    compact = all(COMPACT_DATE.fullmatch(text) for text in different if text.strip())

    def read(text: str) -> float:
        if not (compact and text.strip()) and not isinstance(number := meaning(text, "." not in text), str):
            while LATEST_S < abs(number) < np.inf:
                number /= 1000
            return number
        try:
            time = _date(text.strip(), day_first, cic_clock)
            return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
        except (ValueError, OverflowError, Warning):
            raise InputError(f"{where}: `{text[:40]}` is no time; write it as 2025-01-31 12:00:00+01:00") from None

    with warnings.catch_warnings(action="error"):  # of a time zone that it does not know
        return translated(texts, read, np.float64)


def _date(text: str, day_first: bool, cic_clock: bool) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text if not text.isdecimal() else "")
    either_first = bool(DAY_OR_MONTH_FIRST.match(text))
    time = parser.parse(ZONE_BEFORE_OFFSET.sub("", text), default=NO_DATE, dayfirst=day_first and either_first)
    afternoon = cic_clock and either_first and time.hour in CIC_AFTERNOON and not text.upper().endswith("M")
    return time.replace(hour=time.hour + 12 * afternoon)


def _is_day_first(texts: list[str], where: str, order_only: bool) -> bool:
    dates = [match for match in map(DAY_OR_MONTH_FIRST.match, texts) if match]
    day_first = any(int(date[1]) > 12 or date[2] == "." for date in dates)
    month_first = any(int(date[3]) > 12 for date in dates)
    if day_first == month_first and len({date[0].strip() for date in dates}) > order_only:
        raise InputError(f"{where}: in `{dates[0][0]}`, day or month may come first; write dates as 2025-01-31")
    return day_first
