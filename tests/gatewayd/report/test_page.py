import os
import subprocess
import sys
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pytest

from gatewayd.findings import Findings
from gatewayd.report.chart import LANE_ROWS
from gatewayd.report.page import page
from gatewayd.report.timeline import Timeline
from gatewayd.synthetic import tampering
from gatewayd.synthetic.tampering import Target
from tests.rules import write_rules
from tests.support import T0, gatewayd, pcap_bytes, scan, write_scan
from tests.vehicles import car, outing, saved

HOSTILE = '"><img src=x onerror=alert(1)></style><script>'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html)
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.elements.append({"tag": tag, **dict(attributes)})

    def handle_data(self, data):
        self.texts.append(data)

    def of(self, kind):
        return [element for element in self.elements if kind in element.get("class", "").split()]

    @property
    def tone(self):
        return self.of("banner")[0]["class"].split()[1]

    def assert_self_contained(self):
        ids = Counter(f"#{element['id']}" for element in self.elements if "id" in element)
        assert all(ids[element["href"]] == 1 for element in self.elements if "href" in element)
        assert not [one for one in self.elements if one["tag"] in ("script", "img", "link") or "src" in one]
        assert any("default-src 'none'" in element.get("content", "") for element in self.elements)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with `scan.pcap` and, from its first few packets, `clean.pcap`."""
    monkeypatch.chdir(tmp_path)
    content = write_scan(tmp_path / "scan.pcap").read_bytes()
    (tmp_path / "clean.pcap").write_bytes(content[: 24 + 16 + int.from_bytes(content[32:36], "little")])
    return tmp_path


def reported(folder, *arguments, **options):
    gatewayd("scan", *arguments, "--report", "out.html", **options)
    return Page((folder / "out.html").read_text(encoding="utf-8"))


def findings(incidents, bus=""):
    timeline = Timeline()
    timeline.add((T0 + np.arange(1000)) * 10**9)
    return Findings("a", "ip", incidents=incidents, totals=Counter(records=1000), timelines={bus: timeline})


def test_both_domains_get_a_timeline_with_each_incident_linked_to_its_reasons(folder):
    frames, _ = tampering.flood(Target(np.random.default_rng(1), outing(), car(), T0 + 10, 3, tag=0))
    files = "scan.pcap", saved(folder / "drive.log", frames)
    shown, (incidents, _) = reported(folder, *files), scan(*files)
    shown.assert_self_contained()
    assert (shown.tone, len(shown.of("plot"))) == ("found", 2)
    assert [mark["href"] for mark in shown.of("mark")] == ["#incident-1", "#incident-2"]
    left, width = (float(part.split(":")[1].rstrip("%")) for part in shown.of("mark")[1]["style"].split(";"))
    assert (left, width) == pytest.approx((100 * 10 / 25, 100 * 3 / 25), abs=1)
    for incident in incidents:
        assert incident["summary"] in shown.texts
        assert all(reason["words"] in shown.text for reason in incident["why"])
    assert "has no baseline" in shown.text


def test_a_pipe_gives_the_same_timeline_as_its_file(folder):
    with subprocess.Popen(["cat", "scan.pcap"], stdout=subprocess.PIPE) as cat:
        piped = reported(folder, "-", stdin=cat.stdout)
    assert piped.of("mean") == reported(folder, "scan.pcap").of("mean") != []


@pytest.mark.parametrize(
    ("files", "tone", "words"),
    [
        ("clean.pcap", "clean", "No incidents"),
        ("missing.pcap", "incomplete", "Nothing could be analysed"),
        ("empty.pcap", "incomplete", "it has no records"),
        ("foreign.pcap", "incomplete", "all 1 records were skipped"),
        ("lldp.pcap", "incomplete", "Nothing could be analysed"),
        ("clean.pcap missing.pcap", "incomplete", "No such file"),
        ("scan.pcap foreign.pcap", "incomplete", "Incomplete, with 1 incident"),
        ("clean.pcap empty.pcap", "doubtful", "it has no records"),
        ("cut.pcap", "doubtful", "cut short"),
        ("scan.pcap -c rules.yaml", "doubtful", "audit"),
    ],
)
def test_only_a_whole_scan_looks_clean(folder, files, tone, words):
    (folder / "out.html").write_text("an earlier page")
    (folder / "empty.pcap").write_bytes(pcap_bytes([]))
    (folder / "foreign.pcap").write_bytes(pcap_bytes([(T0, bytes(60))], link=147))
    (folder / "lldp.pcap").write_bytes(pcap_bytes([(T0, bytes(12) + b"\x88\xcc" + bytes(50))]))
    (folder / "cut.pcap").write_bytes((folder / "clean.pcap").read_bytes() + bytes(5))
    write_rules(folder, "{name: audit, family: recon}")
    shown = reported(folder, *files.split())
    assert shown.tone == tone
    assert words in shown.text


def test_text_from_files_and_the_wire_stays_text(folder):
    (incident,), _ = scan("scan.pcap")
    incident |= dict.fromkeys(("family", "severity", "summary", "bus", "model", "id", "why_from"), HOSTILE)
    incident |= {key: [HOSTILE] for key in ("src", "dst", "can_ids", "signals")} | {"can_bytes": {HOSTILE: [1]}}
    incident["why"] = [dict.fromkeys(("feature", "words", "value"), HOSTILE) | {"usual": None, "shap": None}]
    part = findings([incident] * 9 + [incident | {"family": "Mirai"}], HOSTILE)
    part.name, part.faults, part.suppressed = HOSTILE, [HOSTILE], Counter([HOSTILE])
    shown = Page(page([part, part]))
    shown.assert_self_contained()
    assert HOSTILE in shown.texts


def test_a_file_name_that_is_no_utf_8_or_runs_backwards_is_spelled_out(folder):
    name = os.fsdecode(b"\xff") + "\N{RIGHT-TO-LEFT OVERRIDE}.pcap"
    (folder / "scan.pcap").rename(folder / name)
    assert r"\udcff\u202e.pcap" in reported(folder, name).texts


def test_hundreds_of_incidents_are_all_listed_in_a_page_that_stays_low(folder):
    (incident,), _ = scan("scan.pcap")
    many = [incident | {"start": T0 + at, "end": T0 + at + 30, "family": f"New{at % 3}"} for at in range(600)]
    shown = Page(page([findings(many)]))
    shown.assert_self_contained()
    assert len(shown.of("incident")) == 600
    assert not any("open" in element for element in shown.of("incident"))
    assert len(shown.of("row")) == 3 * LANE_ROWS


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("missing.pcap --report nowhere/out.html", "cannot be written"),
        ("missing.pcap --report .", "is a folder"),
        ("missing.pcap --report -", "needs a file's name"),
        ("--report clean.pcap scan.pcap", "is no .html file"),
        ("scan.pcap --report link.html", "is also an input"),
        ("- --report link.html", "is also an input"),
    ],
)
def test_a_bad_output_is_refused_before_the_scan_and_changes_no_file(folder, command, cause):
    (folder / "link.html").symlink_to("scan.pcap")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with (folder / "scan.pcap").open("rb") as redirected:
        result = gatewayd("scan", *command.split(), stdin=redirected)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_plain_scan_loads_neither_the_report_nor_yaml(folder):
    script = "import sys, gatewayd.cli; gatewayd.cli.main(['scan', 'scan.pcap']); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "gatewayd.suppression" in loaded
    assert not loaded & {"gatewayd.report", "gatewayd.rules", "yaml"}
