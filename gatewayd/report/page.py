"""A scan as one HTML page. It looks clean only if every recording was read whole, with every detection on."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from gatewayd import __version__
from gatewayd.findings import Findings, together
from gatewayd.health import OVERFLOW_WORDS
from gatewayd.incidents import Event
from gatewayd.markup import cells, document, escape, grid
from gatewayd.report.chart import chart
from gatewayd.report.incident import Listed, incident
from gatewayd.report.style import STYLE
from gatewayd.report.words import record_noun
from gatewayd.terminal import SEVERITY_STYLES, plural

OPENED_UP_TO = 8  # incidents; with more, each is one line until it is asked for
MOST_NAMED = 6
GLOSSARY = (
    "A reason's value is that of the window which opened the incident, and usual is the median of benign training "
    "traffic. Its weight is a SHAP value: how far it moved one model towards the attack. That shows no cause."
)


class Status(NamedTuple):
    tone: str  # found, incomplete, doubtful or clean
    words: str


def page(parts: Sequence[Findings]) -> str:
    whole = together(parts)
    groups = {family: f"family-{number}" for number, family in enumerate(_families(whole.incidents))}
    numbers = count(1)
    sections = [
        _recording(place, part, [Listed(one, next(numbers), groups[one["family"]]) for one in part.incidents], whole)
        for place, part in enumerate(parts, 1)
    ]
    filters = "".join(
        f"body:has(#{group}:checked) :is(.incident, .lane, .band):not(.{group}) {{ display: none }}"
        for group in groups.values()
    )
    models = ", ".join(sorted({event["model"] for event in whole.incidents}))
    made_by = f"gatewayd {__version__}" + f", with {models}" * bool(models)
    return document(
        f"Scan of {_name(parts[0]) if len(parts) == 1 else plural(len(parts), 'recording')}",
        f"{STYLE}@media screen {{ {filters} }}",
        [
            _banner(parts, whole),
            f'<div class="overview">{_contents(parts)}{_most_named(whole.incidents)}{_suppressed(whole)}</div>',
            _filter(whole.incidents, groups),
            *sections,
            f"<footer>{f'<p>{GLOSSARY}</p>' * bool(whole.incidents)}<p>{escape(made_by)}</p></footer>",
        ],
    )


def _name(part: Findings) -> str:
    return "standard input" if part.name == "-" else part.name


def _families(incidents: Sequence[Event]) -> dict[str, tuple[int, str]]:
    """Each one's count and highest severity, the gravest first."""
    counts = Counter(event["family"] for event in incidents)
    severities: dict[str, str] = {}
    grades = {severity: grade for grade, severity in enumerate(SEVERITY_STYLES)}
    for event in sorted(incidents, key=lambda event: (-grades.get(event["severity"], -1), -counts[event["family"]])):
        severities.setdefault(event["family"], event["severity"])
    return {family: (counts[family], severity) for family, severity in severities.items()}


def _notes(part: Findings) -> list[str]:
    """Whatever may have kept an attack from being found."""
    notes = [fault.removeprefix(f"{part.name}: ") for fault in part.faults]
    notes += ["it has no records"] * (not part.totals["records"] and not notes)
    notes += [event["summary"] for event in part.health]
    for name, about in OVERFLOW_WORDS.items():
        if name == "clock_set_back" and part.totals[name]:
            times = plural(part.totals[name], "time")
            notes.append(f"the clock stepped back {times}; the timeline adds up traffic that has the same time")
        elif part.totals[name]:
            notes.append(f"{part.totals[name]:,} {about}")
    return notes


def _status(found: Findings, noted: bool) -> Status:
    if not found.analysed:
        return Status("incomplete", "Nothing could be analysed")
    incidents = plural(len(found.incidents), "incident")
    if not found.complete:
        return Status("incomplete", "Incomplete" + f", with {incidents}" * bool(found.incidents))
    if found.incidents:
        return Status("found", incidents)
    if noted:
        return Status("doubtful", "No incidents, with reservations")
    if found.suppressed.total():
        return Status("doubtful", "No incidents, after suppression")
    return Status("clean", "No incidents")


def _banner(parts: Sequence[Findings], whole: Findings) -> str:
    noted = sum(bool(_notes(part)) for part in parts)
    status = _status(whole, bool(noted))
    lines = [f"{plural(whole.analysed, 'record')} analysed."]
    lines += [f"{whole.totals['skipped']:,} skipped."] * bool(whole.totals["skipped"])
    lines += [f"{plural(whole.suppressed.total(), 'flagged window')} suppressed."] * bool(whole.suppressed)
    if status.tone == "incomplete":
        lines.append("What was not analysed may hold attacks: this page does not say that it is clean.")
    if noted:
        where = f" on {plural(noted, 'recording')}" * (len(parts) > 1)
        lines.append(f"The notes{where} below say what may have been missed.")
    return f'<header class="banner {status.tone}"><h2>{status.words}</h2><p>{" ".join(lines)}</p></header>'


def _pill(part: Findings) -> str:
    status = _status(part, bool(_notes(part)))
    return f'<span class="pill {status.tone}">{status.words}</span>'


def _contents(parts: Sequence[Findings]) -> str:
    rows = [
        (
            f'<a href="#recording-{place}">{escape(_name(part))}</a>',
            f"{cells(f'{part.analysed:,}')}<td>{_pill(part)}</td>",
        )
        for place, part in enumerate(parts, 1)
    ]
    return grid(["Recording", "Analysed", "Result"], rows, "contents") * (len(parts) > 1)


def _most_named(incidents: Sequence[Event]) -> str:
    """Where to begin, when there are too many to read."""
    tables = []
    for key, title in (("src", "Most often from"), ("dst", "Most often to"), ("can_ids", "Most named CAN IDs")):
        named = Counter(name for event in incidents for name in event[key]).most_common(MOST_NAMED)
        rows = [(f"<code>{escape(name)}</code>", cells(f"{times:,}")) for name, times in named if times > 1]
        tables += [grid([title, "Incidents"], rows)] * bool(rows)
    return "".join(tables) * (len(incidents) > OPENED_UP_TO)


def _suppressed(whole: Findings) -> str:
    rows = [(escape(name), cells(f"{windows:,}")) for name, windows in whole.suppressed.items()]
    return grid(["Suppressed by", "Flagged windows"], rows) * bool(rows)


def _filter(incidents: Sequence[Event], groups: Mapping[str, str]) -> str:
    choices = "".join(
        f'<label class="{escape(severity)}"><input type="radio" name="family" id="{groups[family]}">'
        f"{escape(family)} <b>{number:,}</b></label>"
        for family, (number, severity) in _families(incidents).items()
    )
    everything = f'<label><input type="radio" name="family" checked>All <b>{len(incidents):,}</b></label>'
    return f'<nav aria-label="Show one family">{everything}{choices}</nav>' * (len(groups) > 1)


def _recording(place: int, part: Findings, incidents: Sequence[Listed], whole: Findings) -> str:
    notes = "".join(f"<li>{escape(note)}</li>" for note in _notes(part))
    noun = record_noun(part.domain)
    about = f'<p class="quiet">{part.domain.upper()}, {plural(part.analysed, noun)}</p>' * bool(part.analysed)
    return "\n".join(
        [
            f'<section id="recording-{place}"><header><h2>{escape(_name(part))}</h2>{_pill(part)}</header>{about}',
            f'<ul class="notes">{notes}</ul>' * bool(notes),
            *_charts(part, incidents),
            *(incident(one, f"recording-{place}", len(whole.incidents) <= OPENED_UP_TO) for one in incidents),
            "</section>",
        ]
    )


def _charts(part: Findings, incidents: Sequence[Listed]) -> Iterator[str]:
    for bus, timeline in part.timelines.items():
        if len(timeline.bins.keys):
            yield f"<h3>Bus <code>{escape(bus)}</code></h3>" * bool(bus)
            own = [one for one in incidents if one.event.get("bus", "") == bus]
            yield chart(timeline, own, record_noun(part.domain), part.timed)
