"""`gatewayd scan`: the daemon's pipeline over recordings, each on its own."""

import json
import socket
from argparse import Namespace
from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from capture.errors import InputError
from capture.recording import Recording
from features.baseline import load_baseline
from gatewayd.commands.files import read_with_progress
from gatewayd.findings import Findings, together
from gatewayd.health import OVERFLOW_WORDS, health_event
from gatewayd.log import log, printable
from gatewayd.pipeline import Models, Pipeline
from gatewayd.suppression import Suppressor, in_words
from gatewayd.terminal import plural, print_incidents
from gatewayd.writing import replacing

if TYPE_CHECKING:
    from gatewayd.rules import Rule


def main(arguments: Namespace) -> bool:
    scanner = _Scanner(arguments)
    with _report_draft(arguments.report, [*arguments.files, *scanner.inputs]) as draft:
        parts = [scanner.scan(path) for path in arguments.files]
        if draft:  # even if nothing could be opened, so that no earlier page stands for this scan
            from gatewayd.report.page import page

            draft.write_text(page(parts), encoding="utf-8")
    whole = together(parts)
    if any(part.domain for part in parts):
        print_results(whole, arguments.format)
    return whole.complete


def _report_draft(output: Path | None, inputs: list[Path | None]) -> AbstractContextManager[Path | None]:
    if not output:
        return nullcontext()
    if str(output) == "-":
        raise InputError("--report needs a file's name, since the results go to standard output")
    if output.is_file() and output.stat().st_size and output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: is no .html file, and would be overwritten")  # as by `--report *.pcap`
    return replacing(output, [Path("/dev/stdin") if str(path) == "-" else path for path in inputs])


class _Scanner:
    def __init__(self, arguments: Namespace) -> None:
        self._rules: tuple[Rule, ...] = ()
        self._source: str | None = arguments.source
        self._drawing = bool(arguments.report)
        bundles: list[Path] = arguments.model
        if arguments.config:
            from gatewayd.config import ScanConfig
            from gatewayd.settings import read_settings

            config = read_settings(arguments.config, ScanConfig)
            self._rules, bundles = config.suppress, bundles or list(config.models)
            known = {source.label for source in config.sources}.union(*(rule.source for rule in self._rules))
            if self._source and self._source not in known:
                raise InputError(f"{arguments.config}: names no source `{self._source}`")
        elif self._source:
            raise InputError("--source goes with -c CONFIG, whose rules it picks")
        self._models = Models(bundles)
        for rule in self._rules:
            rule.check_families(self._models.families())
        self._baseline = load_baseline(arguments.baseline) if arguments.baseline else None
        self.inputs: list[Path | None] = [arguments.config, arguments.baseline, *bundles]

    def scan(self, path: Path) -> Findings:
        try:
            recording = Recording(path)
        except InputError as error:  # the other files are still worth scanning
            log.error("%s", error)
            return Findings(str(path), complete=False, faults=[str(error)])
        with recording:
            return self._replay(recording)

    def _replay(self, recording: Recording) -> Findings:
        found = Findings(str(recording.path), recording.domain, recording.timed)
        baseline = self._baseline and self._baseline.fitted_to(recording.first_buses)
        origin = socket.gethostname(), found.name
        suppressor = Suppressor(self._rules, [found.name, recording.path.name, self._source or ""])
        bundle = self._models[recording.domain]
        pipeline = Pipeline(*origin, bundle, baseline, timed=recording.timed, suppressor=suppressor)
        if self._drawing:
            from gatewayd.report.timeline import Timeline

            found.timelines = defaultdict(Timeline)
        for batch in read_with_progress(recording):
            found.incidents += [event for event in pipeline.feed(batch) if event["state"] == "closed"]
            if self._drawing:
                found.timelines[batch.bus].add(batch.records["time_ns"])
        found.incidents += [event for event in pipeline.finish() if event["state"] == "closed"]
        found.incidents.sort(key=lambda incident: (incident["detected"], incident["id"]))
        for kind, summary, details in pipeline.notices(last=True):
            if kind not in ("learning", "learned"):
                log.warning("%s: %s", recording.path, summary)
                found.health.append(health_event(*origin, kind, summary, **details))
        overflows = pipeline.overflows()
        if overflows["verdicts_refused"]:
            log.warning("%s: %s %s", recording.path, overflows["verdicts_refused"], OVERFLOW_WORDS["verdicts_refused"])
        found.totals.update(
            overflows, records=recording.records, skipped=recording.skipped, windows=pipeline.windows_scored
        )
        found.faults, found.complete, found.suppressed = recording.faults(), recording.complete, suppressor.counts
        if recording.unanalysed:
            found.totals["unanalysed"] = recording.unanalysed
        return found


def print_results(found: Findings, form: str) -> None:
    if form == "json":
        notes = {"suppressed": found.suppressed, "faults": found.faults, "health": found.health}
        summary = {"type": "summary", **found.totals, "incidents": len(found.incidents), **notes}
        for event in (*found.incidents, summary):
            print(json.dumps(event))
        return
    print_incidents(found.incidents)
    count = plural(len(found.incidents), "incident") if found.incidents else "No incidents"
    line = f"{count} in {plural(found.analysed, 'record')}."
    print(
        (line if found.analysed or found.complete else "Nothing could be analysed.")
        + f" {found.totals['skipped']:,} were skipped." * bool(found.totals["skipped"])
        + " The scan is incomplete." * (not found.complete)
    )
    if found.suppressed:
        print(printable(f"The scan {in_words(found.suppressed)}."))
