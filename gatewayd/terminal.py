"""Output for people: a progress bar, and incidents in plain words. rich is imported only when it is needed."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from gatewayd.incidents import Event
from gatewayd.log import printable

if TYPE_CHECKING:
    from rich.table import Table

SEVERITY_STYLES = {"medium": "yellow", "high": "red", "critical": "bold red"}
FIRST_DATE_S = 10**8  # an earlier time is a count from the start of the recording
PIPE_COLUMNS = 400  # lines that go to a file or a pipe are not folded


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float | None], None]]:
    """Yields a function that takes a caption and the share done, if known. Only a terminal shows the bar."""
    if not sys.stderr.isatty():
        yield lambda caption, share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("", total=None)
        yield lambda caption, share: progress.update(
            task, description=printable(caption), completed=share or 0, total=None if share is None else 1
        )


def clock(seconds: float, decimals: int | None = None) -> str:
    if seconds < FIRST_DATE_S:
        return f"{seconds:.{2 if decimals is None else decimals}f} s"
    moment = datetime.fromtimestamp(seconds, UTC)
    return f"{moment:%Y-%m-%d %H:%M:%S}" + (f".{moment:%f}"[: decimals + 1] if decimals else "")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def event_line(event: Event) -> str:
    if event["type"] == "health":
        return printable(f"{clock(event['time'])}  {event['source']}  health: {event['summary']}")
    what = f"{event['family']} ({event['severity']}) {event['state']}"
    return printable(f"{clock(event['detected'])}  {event['source']}  {what}: {event['summary']}")


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], numbers: bool = True) -> None:
    """Names, then numbers or more text."""
    from rich.text import Text

    table = _table()
    for place, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="right" if place and numbers else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    _print(table)


def print_incidents(incidents: Sequence[Event]) -> None:
    if not incidents:
        return
    from rich.text import Text

    places = [" ".join(filter(None, [incident["source"], incident.get("bus")])) for incident in incidents]
    several = len(set(places)) > 1
    table = _table()
    table.add_column("Began (UTC)" if incidents[0]["start"] >= FIRST_DATE_S else "Began")
    table.add_column("Lasted", justify="right", no_wrap=True)
    table.add_column("Attack", no_wrap=True)
    table.add_column("Severity", no_wrap=True)
    table.add_column("What happened", overflow="fold")
    for incident, place in zip(incidents, places, strict=True):
        table.add_row(
            clock(incident["start"]),
            f"{incident['end'] - incident['start']:,.1f} s",
            Text(printable(incident["family"])),
            Text(incident["severity"], SEVERITY_STYLES[incident["severity"]]),
            Text(printable(f"{place}: " * several + incident["summary"])),
        )
    _print(table)


def _table() -> "Table":
    from rich import box
    from rich.table import Table

    return Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)


def _print(table: "Table") -> None:
    from rich.console import Console

    console = Console(width=None if sys.stdout.isatty() else PIPE_COLUMNS)
    with console.capture() as drawn:
        console.print(table)
    print(*map(str.rstrip, drawn.get().splitlines()), "", sep="\n")
