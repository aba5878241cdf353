import csv
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pyarrow.parquet
import pytest

from gatewayd.synthetic import vehicle
from tests.support import GATEWAYD, T0, gatewayd, having, read_all, rows_of, scan, write_scan


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with `scan.pcap` and the clean `drive.log`."""
    monkeypatch.chdir(tmp_path)
    write_scan(tmp_path / "scan.pcap")
    with (tmp_path / "drive.log").open("wb") as file:
        vehicle.write_candump(file, vehicle.drive(0, np.random.default_rng(0), T0, 10))
    return tmp_path


def test_scan_finds_the_four_westermo_port_scans_and_names_the_attacker(data):
    incidents, summary = scan(data / "pcap/westermo/right.pcap.xz")
    with (data / "pcap/labels.csv").open() as file:
        labels = having(csv.DictReader(file), network="westermo", family="Recon")
    scans = having(incidents, family="Recon")
    assert len(labels) == len(scans) == 4
    for label, incident in zip(labels, scans, strict=True):
        assert incident["src"] == [label["attacker_addresses"]]
        assert label["victim_addresses"] in incident["dst"]
        assert float(label["start"]) < incident["detected"] < float(label["end"])
    assert (summary["records"], summary["incidents"]) == (35_067, len(incidents))


def test_scan_finds_the_truck_flood_after_learning_the_truck(data, tmp_path):
    truck, baseline = data / "can/j1939-csu", tmp_path / "truck.baseline"
    assert gatewayd("learn", truck / "normal.log.xz", "-o", baseline).returncode == 0
    (flood,), _ = scan(truck / "dos_full.log.xz", "--baseline", baseline)
    assert (flood["family"], flood["can_ids"]) == ("DoS", ["0x00000000"])
    assert (flood["start"], flood["end"]) == pytest.approx((16.55, 24.36), abs=0.1)


def test_a_terminal_gets_a_progress_bar_and_a_table_in_plain_words(folder):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    shown = b""
    with subprocess.Popen([GATEWAYD, "scan", "scan.pcap"], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        with suppress(OSError):  # how a pseudo-terminal ends
            while True:
                shown += os.read(ours, 4096)
    assert shown.index(b"100%") < shown.index(b"192.0.2.7 probed 500 ports on 192.0.2.9") < shown.index(b"1 incident")


def test_scan_reads_a_pipe(folder):
    with subprocess.Popen(["cat", "scan.pcap"], stdout=subprocess.PIPE) as cat:
        assert "probed 500 ports" in gatewayd("scan", "-", stdin=cat.stdout).stdout


def test_a_missing_file_fails_the_scan_but_not_the_other_files(folder):
    result = gatewayd("scan", "missing.pcap", "scan.pcap")
    assert (result.returncode, result.stderr) == (2, "gatewayd: missing.pcap: No such file or directory\n")
    assert "probed 500 ports" in result.stdout
    assert "The scan is incomplete" in result.stdout


def test_a_file_name_cannot_forge_a_line_or_style_the_table(folder):
    name = "[red]a\x1b[2J\nb.pcap"
    (folder / name).write_bytes((folder / "scan.pcap").read_bytes()[:-1])
    result = gatewayd("scan", name, "scan.pcap")
    assert r"[red]a\x1b[2J\nb.pcap: 192.0.2.7 probed" in result.stdout
    assert result.stderr.count("\n") == 1


def test_scan_loads_no_training_or_live_library(folder):
    script = "import sys, gatewayd.cli; gatewayd.cli.main(['scan', 'scan.pcap', 'drive.log']); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "numpy" in loaded
    assert not loaded & {"lightgbm", "treelite", "scapy", "can", "sklearn", "pyarrow"}


def test_can_without_a_baseline_says_what_it_cannot_find(folder):
    assert "has no baseline" in gatewayd("scan", "drive.log").stderr
    assert "40 IDs" in gatewayd("learn", "drive.log", "-o", "car.baseline").stdout
    result = gatewayd("scan", "drive.log", "--baseline", "car.baseline")
    assert (result.stderr, result.stdout[:12]) == ("", "No incidents")


@pytest.mark.parametrize(("name", "domain"), [("scan.pcap", "ip"), ("drive.log", "can")])
def test_csv_and_parquet_hold_exactly_the_rows_that_the_models_see(folder, name, domain):
    for output in ("rows.csv", "rows.parquet"):
        assert gatewayd("features", name, "-o", output).returncode == 0
    expected = rows_of(domain, read_all(folder / name)[0])
    columns = expected[0].keys() - {"kind", "time", "who"}
    with (folder / "rows.csv").open() as file:
        for rows in (list(csv.DictReader(file)), pyarrow.parquet.read_table(folder / "rows.parquet").to_pylist()):
            assert [row["kind"] for row in rows] == [row["kind"] for row in expected]
            for column in columns:
                found = np.float32([np.nan if row[column] == "" else row[column] for row in rows])
                np.testing.assert_array_equal(found, np.float32([row[column] for row in expected]))


def test_a_bus_name_is_no_formula_in_a_spreadsheet(folder):
    (folder / "drive.log").write_text((folder / "drive.log").read_text().replace("can0", "=1+1"))
    gatewayd("features", "drive.log", "-o", "rows.csv")
    with (folder / "rows.csv").open() as file:
        assert {row["bus"] for row in csv.DictReader(file)} == {"'=1+1"}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("learn drive.log -o drive.log", "is also an input"),
        ("learn scan.pcap -o kept", "no local device was seen"),
        ("learn drive.log missing.log -o kept", "missing.log: No such file"),
        ("learn drive.log -o nowhere/kept", "cannot be written"),
        ("features scan.pcap drive.log -o kept", "export them separately"),
        ("scan drive.log --baseline kept", "not a baseline"),
        ("scan drive.log --model kept", "not a gatewayd bundle"),
        ("scan kept", "not a pcap, pcapng or candump"),
        ("scan scan.pcap --format xml", "invalid choice"),
        ("run", "needs either -c CONFIG"),
        ("run -c missing.yaml", "missing.yaml: No such file"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(folder, command, cause):
    (folder / "kept").write_text("earlier work")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = gatewayd(*command.split())
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_demo_finds_its_six_attacks_and_nothing_before_them():
    *incidents, _ = map(json.loads, gatewayd("demo", "--format", "json").stdout.splitlines())
    families = [incident["family"] for incident in incidents]
    assert families == ["Recon", "Injection", "BruteForce", "Masquerade", "Fuzzing", "DDoS", "DoS"]
