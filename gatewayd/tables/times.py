"""Times in a table's column, as seconds."""

import re
import warnings
from datetime import UTC, datetime

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from capture.errors import InputError
from gatewayd.tables.cells import Column, meaning, translated

DAY_OR_MONTH_FIRST = re.compile(r"\s*(\d\d?)([-./])(\d\d?)\2\d\d(\d\d)?\b")
NO_DATE = datetime(1970, 1, 1)
LATEST_S = 1e11  # a greater number counts milliseconds, microseconds or nanoseconds


def seconds_of(texts: Column, where: str, day_first: bool | None = None) -> NDArray[np.float64]:
    """Takes numbers and dates. A date with no time zone is in UTC. A missing time is NaN."""
    day_first = _is_day_first(texts, where) if day_first is None else day_first

    def read(text: str) -> float:
        if not isinstance(number := meaning(text, "." not in text), str):
            while LATEST_S < abs(number) < np.inf:
                number /= 1000
            return number
        try:
            time = datetime.fromisoformat(text.strip())
        except ValueError:
            try:
                time = parser.parse(text, default=NO_DATE, dayfirst=day_first and bool(DAY_OR_MONTH_FIRST.match(text)))
            except (ValueError, OverflowError):
                raise InputError(f"{where}: `{text[:40]}` is no time; write it as 2025-01-31 12:00:00") from None
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()

    with warnings.catch_warnings(action="ignore"):  # of time zones that it does not know
        return translated(texts, read, np.float64)


def _is_day_first(texts: Column, where: str) -> bool:
    dates = [match for text in dict.fromkeys(texts.tolist()) if (match := DAY_OR_MONTH_FIRST.match(text))]
    day_first = any(int(date[1]) > 12 or date[2] == "." for date in dates)
    month_first = any(int(date[3]) > 12 for date in dates)
    if day_first == month_first and len({date[0].strip() for date in dates}) > 1:  # one day has one order either way
        raise InputError(f"{where}: in `{dates[0][0]}`, day or month may come first; write dates as 2025-01-31")
    return day_first
