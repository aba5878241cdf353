"""`learn`, `baseline` and `inject`, and the daemon learning a bus."""

import csv
import json

import can
import pytest

from features.baseline import Baseline, dump_baseline, load_baseline
from features.vehicle.baseline import id_text
from features.vehicle.frames import payloads_of, tags_of
from gatewayd.config import Can, Config, Mqtt, Source
from gatewayd.synthetic.vehicle import between, make_frames, merge
from tests.support import T0, eventually, gatewayd, having, read_all, running, scan
from tests.vehicles import car, outing, saved

SLOW = next(tag for tag, one in car().ids.items() if not one.checksum and one.timing.period_s < 0.06)
DBC = f"""VERSION ""
BU_: ECU
BO_ {SLOW} Wheels: 8 ECU
 SG_ Speed : 7|16@0+ (0.01,0) [0|40] "km/h" ECU
 SG_ Wrong : 16|8@1+ (1,0) [300|400] "" ECU
BO_ 2047 Rare: 8 ECU
BA_DEF_ BO_ "GenMsgCycleTime" INT 0 65535;
BA_ "GenMsgCycleTime" BO_ 2047 10000;
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with the clean `drive.log`, and `car.baseline` from another drive."""
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "drive.log", outing(40))
    (tmp_path / "car.baseline").write_text(dump_baseline(Baseline({"can0": car()})))
    return tmp_path


def test_learn_says_what_it_knows_and_a_baseline_can_be_extended_in_place(folder):
    result = gatewayd("learn", "drive.log", "-o", "car.baseline", "--extend", "car.baseline")
    assert "40 IDs in 100 s: 40 periodic" in result.stdout
    assert "Confidence: low" in result.stdout
    lines = gatewayd("baseline", "car.baseline").stdout.splitlines()
    assert sum("xor" in line for line in lines) >= 19  # of 20; the slowest may be too short of frames
    assert lines[-4:] == result.stdout.splitlines()


def test_learn_leaves_out_a_flood_and_says_so(folder):
    saved(folder / "drive.log", merge(outing(40), make_frames([T0 + 10 + n / 3000 for n in range(9000)], 0, 0)))
    assert "left out" in gatewayd("learn", "drive.log", "-o", "new").stderr
    known = load_baseline(folder / "new").buses["can0"]
    assert (known.ids.keys(), round(known.seconds)) == (car().ids.keys(), 35)


def test_a_dbc_names_the_signal_that_left_its_limits_and_gives_a_period(folder):
    (folder / "car.dbc").write_text(DBC)
    saved(folder / "drive.log", merge(outing(40), make_frames([T0 + 3], 0x7FF, 0xFF)))
    result = gatewayd("learn", "drive.log", "-o", "new", "--dbc", "car.dbc")
    assert "The DBC names 2 signals, 1 of them with limits" in result.stdout
    assert load_baseline(folder / "new").buses["can0"].ids[0x7FF].timing.period_s == 10
    frames = outing(20)
    payloads_of(frames)[(tags_of(frames) == SLOW) & between(frames, T0 + 10, 5), :2] = 0x7A
    (incident,), _ = scan(saved(folder / "attack.log", frames), "--baseline", "new")
    assert (incident["family"], incident["signals"]) == ("Masquerade", ["Speed"])
    assert "(Wheels; byte" in incident["summary"]


def test_inject_writes_labels_that_scan_and_evaluate_agree_with(folder):
    arguments = "--attack", "Flood,suspension", "--attack", "uds-scan", "--id", f"{SLOW:x}"
    assert gatewayd("inject", "drive.log", "-o", "attack.log", *arguments).returncode == 0
    with (folder / "attack.labels.csv").open() as file:
        labels = list(csv.DictReader(file))
    incidents, _ = scan("attack.log", "--baseline", "car.baseline")
    expected = [("DoS", id_text(SLOW)), ("Suspension", id_text(SLOW)), ("Protocol", "0x7E0")]
    assert [(label["family"], label["can_id"]) for label in labels] == expected
    assert [(incident["family"], *incident["can_ids"]) for incident in incidents] == expected
    clean, edited = (read_all(folder / name)[0] for name in ("drive.log", "attack.log"))
    untouched = [frames[~((frames["can_id"] == SLOW) | (frames["can_id"] >= 0x7E0))] for frames in (clean, edited)]
    assert (untouched[0] == untouched[1]).all()
    options = "--labels", "attack.labels.csv", "--baseline", "car.baseline", "--model", "can", "--format", "json"
    measured = json.loads(gatewayd("evaluate", "attack.log", *options).stdout)["models"][0]["incidents"]
    assert (measured["found"], measured["false"]) == (3, 0)


def test_a_log_with_no_times_says_what_is_off_and_is_no_flood(folder):
    (folder / "bare.log").write_text("can0 123#00\n" * 5000)
    incidents, summary = scan("bare.log")
    assert incidents == []
    assert "floods, injection, replay, suspension" in having(summary["health"], kind="untimed")[0]["summary"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("learn other.log -o car.baseline --extend car.baseline", "another vehicle"),
        ("learn drive.log other.log -o car.baseline", "another vehicle"),
        ("learn drive.log -o car.baseline --dbc drive.log", "not a DBC"),
        ("baseline drive.log", "not a baseline"),
        ("inject drive.log -o out.log --attack ram", "no attack `ram`"),
        ("inject drive.log -o out.log --seconds 30", "too short"),
        ("inject drive.log -o out.log --attack address-claim", "does not speak J1939"),
        ("inject drive.log -o out.log --attack suspension --id 7FE", "0x7FE is not sent periodically"),
        ("inject drive.log -o drive.log", "is also an input"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(folder, command, cause):
    saved(folder / "other.log", outing(5, model=2))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = gatewayd(*command.split())
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_daemon_says_in_its_status_that_it_learns_and_takes_it_up_after_a_restart(broker, tmp_path):
    config = Config((Source("body", can=Can("body", "virtual")),), "car", tmp_path, mqtt=Mqtt(broker.url))
    statuses = broker.subscribe("gatewayd/car/status")
    for learned_s in (0, 10):
        with running(config) as events, can.Bus("body", "virtual", preserve_timestamps=True) as bus:
            for frame in outing(21)[:: 1 if not learned_s else 1000]:
                data, time_s = frame["data"].tobytes()[:8], frame["time_ns"] / 1e9
                bus.send(can.Message(time_s, int(frame["can_id"]), is_extended_id=False, data=data))
            assert eventually(lambda: having(events, kind="no_baseline"))[0]["learned_s"] == learned_s
            eventually(lambda: having(statuses, learning={"body": 0.03}) and (tmp_path / "body.baseline").exists())
