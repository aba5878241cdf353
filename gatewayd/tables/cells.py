"""What a name or a cell means, however it is spelled.

A column of cells is an array of floats, with NaN where a value is missing or infinite. If any cell is a word, it is
an array of objects: floats, and words in lower case.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Column: TypeAlias = NDArray[Any]

MISSING = {
    "",
    "-",
    "?",
    "na",
    "n/a",
    "null",
    "none",
    "∞",
    "-∞",
    "\\n",
    "<na>",
    "nat",
    "#n/a",
    "#div/0!",
    "#num!",
    "#value!",
}
TRUTHS = {"true": 1.0, "false": 0.0}
POINT_NUMBER = re.compile(r"[-+]?([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d*)?(e[-+]?\d+)?", re.IGNORECASE)
COMMA_NUMBER = re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d*)?(e[-+]?\d+)?", re.IGNORECASE)
SPACED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}([\s'\u2019]\d{3})+([.,]\d*)?")


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def key(name: str) -> str:
    """The same for `Flow Duration`, ` flow_duration` and `FlowDuration`."""
    return re.sub(r"[\W_]", "", folded(name)) or name.strip()


def keyed(names: Iterable[str]) -> dict[str, str]:
    """Each column's name, by its key. A repeated name is numbered, as pandas numbers it."""
    found: dict[str, str] = {}
    for place, name in enumerate(names):
        first = name = name.strip() or f"Unnamed: {place}"
        repeat = 0
        while key(name) in found:
            repeat += 1
            name = f"{first}.{repeat}"
        found[key(name)] = name
    return found


def meaning(text: str, decimal_comma: bool = False) -> float | str:
    """`decimal_comma` settles a number that can be read both ways, such as 1,234."""
    text = folded(text)
    if text in MISSING:
        return math.nan
    number = text.replace("\u2212", "-")
    if SPACED_NUMBER.fullmatch(number):
        number = re.sub(r"[\s'\u2019]", "", number)
    if COMMA_NUMBER.fullmatch(number) and (decimal_comma or not POINT_NUMBER.fullmatch(number)):
        number = number.replace(".", "").replace(",", ".")
    elif POINT_NUMBER.fullmatch(number):
        number = number.replace(",", "")
    try:
        return text if "_" in text else float(number)
    except ValueError:
        return TRUTHS.get(text, text)


def translated(cells: Column, translate: Callable[[Any], Any], dtype: Any = object) -> Column:
    """`translate` is called once for each different cell."""
    listed = cells.tolist()
    table = {cell: translate(cell) for cell in dict.fromkeys(listed)}
    return np.fromiter(map(table.__getitem__, listed), dtype, len(listed))


def shows_comma(text: str) -> bool | None:
    """Whether its decimal mark is a comma. None for a word, or a number that can be read both ways."""
    point, comma = (bool(form.fullmatch(text.strip())) for form in (POINT_NUMBER, COMMA_NUMBER))
    return None if point == comma else comma


def parsed(texts: Column, decimal_comma: bool = False) -> Column:
    """A number of the column's own that shows its decimal mark overrides `decimal_comma`."""
    marked = (text for text in dict.fromkeys(texts.tolist()) if "," in text or (decimal_comma and "." in text))
    comma = next((shown for shown in map(shows_comma, marked) if shown is not None), decimal_comma)
    cells = translated(texts, lambda text: meaning(text, comma))
    return cells if str in set(map(type, cells)) else cells.astype(np.float64)


def narrowed(cells: Column) -> Column:
    """As a model sees them: in float32, where an infinity counts as missing."""
    if cells.dtype == object:
        words = is_word(cells)
        cells = cells.copy()
        cells[~words] = translated(narrowed(cells[~words].astype(np.float64)).view(np.int32), _float_of)
        return cells
    with np.errstate(over="ignore"):
        numbers = cells.astype(np.float32)
    return np.where(np.isfinite(numbers), numbers + 0, np.float32(np.nan))  # one NaN, and one zero


def _float_of(bits: int) -> float:
    return float(np.int32(bits).view(np.float32))


def is_word(cells: Column) -> NDArray[np.bool_]:
    if cells.dtype != object:
        return np.zeros(len(cells), np.bool_)
    return np.fromiter(map(str.__instancecheck__, cells), np.bool_, len(cells))


def category(cell: float | str) -> str:
    """A cell as the name of a category. A missing one is a category too."""
    return cell if isinstance(cell, str) else "" if math.isnan(cell) else f"{cell:.9g}"


def inert(cell: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) and not POINT_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
