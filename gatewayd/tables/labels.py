"""Turns labels, in all their spellings, into classes."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from capture.errors import InputError
from gatewayd.tables.cells import Column, category, key, meaning, translated
from gatewayd.tables.dataset import UNLABELLED
from gatewayd.tables.layouts import BENIGN_LABELS, Layout
from gatewayd.tables.sampling import fingerprints

ATTACK = "Attack"
MAX_CLASSES = 100
GROUPINGS = {"2": "binary", "8": "family", "34": "all"}  # as CICIoT2023's authors count them


def class_key(label: str) -> str:
    """The same for `DoS Hulk` and `dos-hulk`, and for 1 and 1.0. Empty for no label."""
    value = meaning(label)
    if isinstance(value, str):
        return key(value) + "+" * value.count("+")
    return category(value) or (key(label) if key(label) == "none" else "")


class Labels:
    """Numbers the classes as they come. Each takes its commonest spelling."""

    def __init__(self, layout: Layout, grouping: str, benign: str | None) -> None:
        self._layout = layout
        self._grouping = GROUPINGS.get(grouping, grouping)
        self._benign = re.escape(class_key(benign)) if benign else f"{BENIGN_LABELS}|none"
        self._asked = benign
        self._numbers: dict[str, int] = {}  # by key; "" is the benign class
        self._spellings: list[Counter[str]] = []

    def number(self, texts: Column, where: str) -> NDArray[np.intp]:
        counts = Counter(texts.tolist())
        return translated(texts, lambda text: self._number(text.strip(), counts[text], where), np.intp)

    def _number(self, label: str, count: int, where: str) -> int:
        if not (name := class_key(label)):
            return UNLABELLED
        if re.fullmatch(self._benign, name):
            name = ""
        elif self._grouping != "all":
            label = ATTACK if self._grouping == "binary" else self._family(label, where)
            name = class_key(label)
        if name not in self._numbers:
            if len(self._numbers) == MAX_CLASSES:
                raise InputError(f"{where}: has over {MAX_CLASSES} different labels; is it the right column?")
            self._numbers[name] = len(self._numbers)
            self._spellings.append(Counter())
        self._spellings[self._numbers[name]][label] += count
        return self._numbers[name]

    def _family(self, label: str, where: str) -> str:
        if self._layout.families is None:
            return label
        for family, pattern in self._layout.families.items():
            if re.fullmatch(pattern, key(label)):
                return family
        raise InputError(f"{where}: `{label}` is in no family of {self._layout.name}; leave out --classes")

    def fingerprints(self) -> NDArray[np.uint64]:
        """For each number, one that does not depend on the order in which the classes came."""
        return fingerprints([np.array(list(self._numbers), object)])

    def classes(self, where: str) -> tuple[tuple[str, ...], bool, NDArray[np.intp]]:
        """Their names in order, benign first; whether one is benign; and each number's place among them."""
        order = [self._numbers[name] for name in sorted(self._numbers)]
        names = tuple(
            min(spelled, key=lambda one: (-spelled[one], one)) for spelled in map(self._spellings.__getitem__, order)
        )
        if "" not in self._numbers and (self._asked or self._grouping == "binary"):
            wanted = f"is labelled `{self._asked}`" if self._asked else "is benign; name that label with --benign"
            raise InputError(f"{where}: no row {wanted}")
        return names, "" in self._numbers, np.argsort(order)


def label_in_name(file: str, layout: Layout) -> str | None:
    """`DDoS-ICMP_Flood12.pcap.csv` holds that attack."""
    label = Path(file).name.split(".")[0].rstrip("0123456789")
    patterns = [BENIGN_LABELS, *(layout.families or {}).values()]
    return label if layout.named_by_file and re.fullmatch("|".join(patterns), key(label)) else None
