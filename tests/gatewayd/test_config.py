from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capture.errors import InputError
from gatewayd.config import Can, Config, Mqtt, Source
from gatewayd.settings import read_settings

EXAMPLES = sorted(Path(__file__).parents[2].glob("configs/*.yaml"))
LAN = "sources:\n  - interface: eth0\n"


def read(folder, text):
    (folder / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_settings(folder / "c.yaml", Config)


def test_paths_are_relative_to_the_file_and_names_stay_as_typed(tmp_path):
    text = """
        gateway: 0017
        sources:
          - {name: no, can: {channel: can0, options: {receive_own_messages: false}}, baseline: body.baseline}
          - {file: /drive.log, speed: 0}
        mqtt: {url: "mqtts://broker.example", ca: ca.pem}
    """
    body = Source("no", can=Can("can0", options={"receive_own_messages": False}), baseline=tmp_path / "body.baseline")
    mqtt = Mqtt("mqtts://broker.example", tmp_path / "ca.pem")
    assert read(tmp_path, text) == Config((body, Source(file=Path("/drive.log"), speed=0)), "0017", mqtt=mqtt)


@pytest.mark.parametrize(
    "text", [LAN.replace("\n", "\r\n"), LAN.encode("utf-8-sig"), LAN.encode("utf-16"), LAN.replace("sou", "Sou")]
)
def test_the_way_an_editor_saves_it_changes_nothing(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, LAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LAN + "    promiscous: no\n", ":3: unknown key `promiscous`; did you mean `promiscuous`?"),
        (LAN + "mqqt: {url: x}\n", ":3: unknown key `mqqt`; did you mean `mqtt`?"),
        (LAN + LAN, ":3: `sources` is already set on line 1"),
        (LAN + "    backend: pcap\n", ":3: `backend` must be one of ring, scapy, not `pcap`"),
        (LAN + "    hosts: many\n", ":3: `hosts` must be a whole number"),
        (LAN + "    hosts: 1\n", ":3: `hosts` must be from 64 to"),
        (LAN + "    file: a.pcap\n", ":3: a source needs exactly one of"),
        (LAN + "  - interface: eth0\n", ":1: two sources are called `eth0`"),
        (LAN + "gateway: a/#\n", ":3: `gateway` is part of a topic"),
        (LAN + "mqtt:\n  url: mqtt://192.0.2.1\n", ":4: mqtt:// to another machine is unencrypted"),
        (LAN + "mqtt:\n  url: broker:1883\n", ":4: `url` must look like"),
        (LAN + "\tname: a\n", ":3: not valid YAML"),
        ("sources:\n- {file: a, speed: nan}", ":2: `speed` must be from"),
        ("sources: eth0", ":1: `sources` must be a list"),
        ("sources: &a [*a]", ":1: an item of `sources` must be made of"),
        ("gateway: a", ":1: the config needs `sources`"),
        ("# nothing", ": the file is empty"),
        ("[" * 100_000, ": not YAML text in UTF-8, or nested too deeply"),
        ("#" * 2_000_000, ": over the limit of 1 MiB"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError) as refusal:
        read(tmp_path, text)
    assert f"c.yaml{message}" in str(refusal.value)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    assert read_settings(path, Config).sources


@given(st.sampled_from(EXAMPLES), st.lists(st.tuples(st.integers(0, 9999), st.text("{}[]:,-&*!|'\n \0é9", max_size=3))))
def test_any_damage_gives_a_config_or_one_line(tmp_path, example, edits):
    text = "".join(line for line in example.read_text().splitlines(True) if not line.lstrip().startswith("#"))
    for at, new in edits:
        text = text[: at % len(text)] + new + text[at % len(text) + 1 :]
    try:
        outcome = read(tmp_path, text)
    except InputError as error:
        outcome = str(error)
    assert isinstance(outcome, Config) or outcome.startswith(str(tmp_path / "c.yaml"))
