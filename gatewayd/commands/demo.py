"""`gatewayd demo`: the real daemon, replaying a generated vehicle and IoT network from temporary files."""

import tempfile
import time
from argparse import Namespace
from collections import Counter
from pathlib import Path

import numpy as np

from features.baseline import Baseline, dump_baseline
from features.vehicle.learner import learned_from
from gatewayd.commands.scan import print_results
from gatewayd.config import Config, Source
from gatewayd.daemon import Daemon
from gatewayd.findings import Findings
from gatewayd.incidents import Event
from gatewayd.log import log
from gatewayd.synthetic import attacks, ordinary, tampering, vehicle
from gatewayd.synthetic.ordinary import Stage
from gatewayd.synthetic.tampering import Target
from gatewayd.synthetic.traffic import Traffic, address
from gatewayd.synthetic.wire import write_pcap
from gatewayd.terminal import progress_bar

START_S = 1_735_732_800.0  # noon on 1 January 2025
BENIGN_S, TOTAL_S = 40, 120
SPEED = 15
LAPTOP, CAMERA, SENSOR, INTRUDER, HUB, GATEWAY = (address(f"192.0.2.{n}") for n in (10, 20, 30, 66, 2, 1))


def main(arguments: Namespace) -> bool:
    rng = np.random.default_rng(arguments.seed)
    incidents: dict[str, Event] = {}
    records: dict[str, int] = {}  # of the sources that have finished

    def show(event: Event) -> None:
        if event["type"] == "incident":
            incidents[event["id"]] = event
            if event["state"] == "open":
                log.info("%3.0f s: %s on %s", event["detected"] - START_S, event["family"], event["source"])
        elif event["kind"] == "finished":
            records[event["source"]] = event["records"]

    log.info("replaying %d s of ordinary traffic, then %d s with attacks, at %dx", BENIGN_S, TOTAL_S - BENIGN_S, SPEED)
    with tempfile.TemporaryDirectory(prefix="gatewayd-demo-") as folder, progress_bar() as progress:
        sources = (write_network(Path(folder), rng), write_vehicle(Path(folder), rng))
        began = time.monotonic()

        def finished() -> bool:
            replayed_s = (time.monotonic() - began) * SPEED
            progress("Ordinary traffic" if replayed_s < BENIGN_S else "Attacks", min(replayed_s / TOTAL_S, 1))
            return len(records) == len(sources)

        with Daemon(Config(sources, "demo", Path(folder)), show) as daemon:
            daemon.run(finished)
    found = sorted(incidents.values(), key=lambda incident: incident["start"])
    print_results(Findings(incidents=found, totals=Counter(records=sum(records.values()), skipped=0)), arguments.format)
    return True


def write_network(folder: Path, rng: np.random.Generator) -> Source:
    traffic = Traffic(rng)
    for behave, client, server in (
        (ordinary.browse, LAPTOP, GATEWAY),
        (ordinary.announce, LAPTOP, CAMERA),
        (ordinary.stream, CAMERA, HUB),
        (ordinary.poll, HUB, SENSOR),
        (ordinary.hold, SENSOR, HUB),
    ):
        behave(traffic, Stage(client, server, START_S, TOTAL_S))
    attacks.port_scan(traffic, Stage(INTRUDER, CAMERA, START_S + 42, 10), ports=1000, rate=100)
    attacks.password_guessing(traffic, Stage(INTRUDER, HUB, START_S + 62, 20), rate=3)
    attacks.distributed_flood(traffic, Stage(INTRUDER, GATEWAY, START_S + 98, 8), rate=5000)
    rows = traffic.rows()
    with (folder / "lan.pcap").open("wb") as file:
        write_pcap(file, rows[rows["time"] < START_S + TOTAL_S])
    return Source("lan", file=folder / "lan.pcap", speed=SPEED)


def write_vehicle(folder: Path, rng: np.random.Generator) -> Source:
    model = int(rng.integers(1 << 32))
    known = learned_from([vehicle.drive(model, rng, START_S - 3600, 60)])
    (folder / "car.baseline").write_text(dump_baseline(Baseline({"can0": known})), encoding="utf-8")
    frames = vehicle.drive(model, rng, START_S, TOTAL_S)
    frames, _ = tampering.inject(Target(rng, frames, known, START_S + 48, 6), byte_count=1)
    frames, _ = tampering.masquerade(Target(rng, frames, known, START_S + 66, 6), "everything")
    frames, _ = tampering.fuzz(Target(rng, frames, known, START_S + 84, 4), payloads=False)
    frames, _ = tampering.flood(Target(rng, frames, known, START_S + 110, 3, tag=0))
    with (folder / "car.log").open("wb") as file:
        vehicle.write_candump(file, frames)
    return Source("car", file=folder / "car.log", baseline=folder / "car.baseline", speed=SPEED)
