"""One incident on the page: a line that opens to its parties, its times and its reasons."""

from collections.abc import Iterator
from typing import NamedTuple

from gatewayd.incidents import Event
from gatewayd.markup import cells, escape, grid
from gatewayd.report.words import duration, number, record_noun
from gatewayd.terminal import FIRST_DATE_S, clock

LISTS = {"src": "From", "dst": "To", "ports": "Ports", "can_ids": "CAN IDs", "signals": "Signals"}
SHOWN = 16  # of a list, until the rest is asked for


class Listed(NamedTuple):
    event: Event
    number: int  # through the whole page
    group: str  # the CSS class of its family, whose own name may be anything

    @property
    def anchor(self) -> str:
        return f"incident-{self.number}"

    @property
    def classes(self) -> str:
        return f"{self.group} {escape(self.event['severity'])}"


def incident(listed: Listed, chart_anchor: str, opened: bool) -> str:
    """The anchor is on the hidden part, which makes a browser open it."""
    event = listed.event
    facts = "".join(f"<dt>{name}</dt><dd>{value}</dd>" for name, value in _facts(event))
    return (
        f'<details class="incident {listed.classes}"{" open" * opened}><summary>'
        f'<span class="number">#{listed.number}</span>'
        f'<span class="what"><b>{escape(event["family"])}</b> <small>{escape(event["severity"])}</small></span>'
        f'<span class="story">{escape(event["summary"])}</span>'
        f'<span class="when">{clock(event["start"])} <b>{duration(event["end"] - event["start"])}</b></span>'
        f'</summary><div class="more" id="{listed.anchor}"><dl>{facts}</dl>'
        f'<div>{_reasons(event)}<p class="back"><a href="#{chart_anchor}">Back to the timeline</a></p></div>'
        "</div></details>"
    )


def _facts(event: Event) -> Iterator[tuple[str, str]]:
    if event.get("bus"):
        yield "Bus", _codes([event["bus"]])
    yield from ((name, _codes(event[key])) for key, name in LISTS.items() if event.get(key))
    if places := event.get("can_bytes"):
        yield "Suspect bytes", _codes([f"{can_id}: {', '.join(map(str, found))}" for can_id, found in places.items()])
    if messages := event.get("j1939"):
        yield "J1939", _codes([f"PGN {one['pgn']} from {one['source']}" for one in messages.values()])
    for key, name in (("start", "Began"), ("detected", "Detected"), ("end", "Ended")):
        yield name, clock(event[key], 3) + " UTC" * (event[key] >= FIRST_DATE_S)
    missed = event["family"] == "Suspension"
    yield "Steps missed" if missed else f"{record_noun(event['domain']).capitalize()}s", f"{event['count']:,}"
    yield "Score", f"{event['score']:.2f}"
    yield "ID", _codes([event["id"]])


def _codes(values: list[object]) -> str:
    codes = [f"<code>{escape(str(value))}</code>" for value in values]
    rest = f"<details><summary>{len(codes) - SHOWN} more</summary>{' '.join(codes[SHOWN:])}</details>"
    return " ".join(codes[:SHOWN]) + rest * (len(codes) > SHOWN)


def _reasons(event: Event) -> str:
    reasons = event.get("why")
    if not reasons:
        return '<p class="quiet">No single feature stood out from its usual value.</p>' + _votes(event)
    weights = [reason.get("shap") or 0 for reason in reasons]
    rows = [
        (
            f"{escape(reason['words'])} <code>{escape(reason['feature'])}</code>",
            cells(number(reason["value"]), number(reason["usual"]))
            + f'<td>{number(weight)}<i class="bar" style="width:{100 * weight / (max(weights) or 1):.0f}%"></i></td>',
        )
        for reason, weight in zip(reasons, weights, strict=True)
    ]
    return grid(["Why it was flagged", "Value", "Usual", "Weight"], rows, "why") + _votes(event)


def _votes(event: Event) -> str:
    votes = ", ".join(f"{vote['model']} {vote['probability']:.0%}" for vote in event.get("votes", ()))
    words = [f"Votes: {votes}."] * bool(votes) + [f"Reasons from: {event.get('why_from')}."] * ("why_from" in event)
    return f'<p class="quiet">{escape(" ".join(words))}</p>'
