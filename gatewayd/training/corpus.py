"""The public recordings in the data folder: which are used for what, and their labels."""

from pathlib import Path

import numpy as np

from capture.batch import Records
from capture.recording import Recording
from capture.records import FRAME
from gatewayd.training.labelfile import Capture, read_label_file

NEVER_TRAINED_ON = {"hcrl-iot", "mqttset"}  # their terms are academic or non-commercial
FOLDS = (  # of whole networks. Each has ordinary traffic, and as even a share of each family as there can be.
    ("fit-iot", "stopddos", "pisa-lab", "ftp-2002", "vm-lab-2016"),
    ("iot-sentinel", "vm-lab-2017", "esnet", "trace-share", "kitsune"),
    ("smart-home-gateway", "vm-lab-2020", "evilfingers-lab", "ctu-2026", "vm-lab-2025"),
    ("desktop-2013", "hcrl-iot", "westermo", "home-2011"),
    ("dsl-router", "mqttset", "cicids2017", "sanders-lab", "lemay-scada"),
)


def fold_of(network: str) -> int:
    return next(number for number, networks in enumerate(FOLDS) if network in networks)


def ip_captures(data: Path) -> list[Capture]:
    return read_label_file(data / "pcap/labels.csv")


# Clean drives, by vehicle. The vehicles with attacks that were recorded on the bus are all held out.
TRAINING_DRIVES = {
    "Volvo V40": ["daga/clean_V40_03.csv.xz"],
    "CrySyS car": ["crysys/S-1-1-benign.log.xz"],
    "Alfa Romeo Giulia": ["recan/giulia_exp2.csv.xz", "recan/giulia_exp3.csv.xz"],
    "Isuzu M55": ["recan/isuzu_m55_exp1.csv.xz"],
    "Jaguar I-PACE": ["ev-logs/ipace_on_off.csv.xz", "ev-logs/ipace_turn_on.csv.xz"],
    "Nissan Leaf": ["ev-logs/leaf_ze0_24kwh.log.xz"],
    "CANedge truck A": ["canedge-j1939/j1939_a.MF4"],
}


def can_frames(data: Path, name: str) -> Records:
    """A drive's first bus, with its times counted from its first frame, and on through any restart of its clock."""
    with Recording(data / "can" / name) as recording:
        bus = min(recording.first_buses)
        frames = np.concatenate([batch.records.copy() for batch in recording if batch.bus == bus], dtype=FRAME)
    gaps_ns = np.diff(frames["time_ns"], prepend=frames["time_ns"][0])
    frames["time_ns"] = np.cumsum(np.where(gaps_ns < -(10**9), 0, gaps_ns))
    return frames
