"""What a scan found, and what it could not see, in one recording or in several."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gatewayd.incidents import Event

if TYPE_CHECKING:
    from gatewayd.report.timeline import Timeline


@dataclass
class Findings:
    name: str = ""
    domain: str = ""  # empty for a file that could not be opened
    timed: bool = True
    complete: bool = True
    incidents: list[Event] = field(default_factory=list)
    totals: Counter[str] = field(default_factory=lambda: Counter(records=0, skipped=0, windows=0))
    suppressed: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)
    health: list[Event] = field(default_factory=list)
    timelines: dict[str, "Timeline"] = field(default_factory=dict)  # by bus, and only for a report

    @property
    def analysed(self) -> int:
        return self.totals["records"] - self.totals["skipped"] - self.totals["unanalysed"]


def together(parts: Sequence[Findings]) -> Findings:
    whole = Findings(complete=all(part.complete for part in parts))
    for part in parts:
        whole.incidents += part.incidents
        whole.faults += part.faults
        whole.health += part.health
        whole.totals.update(part.totals)
        whole.suppressed.update(part.suppressed)
    return whole
