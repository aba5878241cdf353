import subprocess

import pytest

from capture.errors import InputError
from gatewayd import uplink
from gatewayd.config import Config, Mqtt, Source
from gatewayd.daemon import Daemon
from tests.support import eventually, free_port, having, running, service, stored, write_scan


@pytest.fixture
def replaying(tmp_path):
    """Makes the config of a gateway that finds one port scan at once."""
    source = Source("lan", file=write_scan(tmp_path / "scan.pcap"), speed=0)
    return lambda *url, **tls: Config((source,), "box", tmp_path, mqtt=Mqtt(*url, **tls))


@pytest.fixture
def tls_url(broker, tmp_path):
    """Of a listener that demands a client certificate. `stranger.pem` signed nothing."""
    new = "openssl req -x509 -newkey ed25519 -nodes -subj /CN={0} -keyout {0}.key -out {0}.pem"
    signed = " -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    signer = " -addext keyUsage=critical,keyCertSign"
    for name, options in (("ca", signer), ("stranger", signer), ("server", signed), ("box", signed)):
        subprocess.run((new.format(name) + options).split(), cwd=tmp_path, check=True, capture_output=True)
    port = free_port()
    files = f"cafile {tmp_path}/ca.pem", f"certfile {tmp_path}/server.pem", f"keyfile {tmp_path}/server.key"
    broker.configure(f"listener {port} 127.0.0.1", *files, "require_certificate true")
    return f"mqtts://127.0.0.1:{port}"


def test_incidents_from_an_outage_are_delivered_in_order_after_a_restart(broker, replaying, tmp_path):
    with running(replaying(f"mqtt://127.0.0.1:{free_port()}")) as events:
        eventually(lambda: having(events, kind="finished"))
    messages = broker.subscribe("gatewayd/box/incidents")
    (tmp_path / "scan.pcap").write_bytes(b"")
    with running(replaying(broker.url)):
        eventually(lambda: having(messages, state="closed"))
    assert messages == [event | {"qos": 1} for event in having(events, type="incident")]
    assert stored(tmp_path, "outbox") == []


def test_a_broker_that_comes_up_late_gets_everything(broker, replaying, tmp_path):
    broker.stop()
    with running(replaying(broker.url)) as events:
        eventually(lambda: having(events, kind="finished"))
        assert stored(tmp_path, "outbox") == events
        broker.start()
        eventually(lambda: not stored(tmp_path, "outbox"))


def test_a_message_that_the_broker_refuses_is_kept_and_sent_again(broker, replaying, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(uplink, "RETRY_S", 0.2)
    (tmp_path / "acl").write_text("topic read #\n")
    broker.configure(f"acl_file {tmp_path}/acl")
    messages = broker.subscribe("gatewayd/box/incidents")
    with running(replaying(broker.url)) as events:
        eventually(lambda: having(events, kind="finished") and "refused a message" in caplog.text)
        assert stored(tmp_path, "outbox") == events
        (tmp_path / "acl").write_text("topic readwrite #\n")
        broker.reload()
        eventually(lambda: not stored(tmp_path, "outbox"))
    assert sorted(message["seq"] for message in messages) == [event["seq"] for event in having(events, type="incident")]


def test_tls_with_a_client_certificate_delivers(broker, tls_url, replaying, tmp_path):
    messages = broker.subscribe("gatewayd/box/incidents")
    with running(replaying(tls_url, ca=tmp_path / "ca.pem", cert=tmp_path / "box.pem", key=tmp_path / "box.key")):
        eventually(lambda: having(messages, state="closed"))


@pytest.mark.parametrize(("ca", "host"), [("stranger.pem", "127.0.0.1"), ("ca.pem", "localhost")])
def test_a_broker_that_cannot_prove_its_name_gets_nothing(tls_url, replaying, tmp_path, caplog, ca, host):
    identity = {"cert": tmp_path / "box.pem", "key": tmp_path / "box.key"}
    with running(replaying(tls_url.replace("127.0.0.1", host), ca=tmp_path / ca, **identity)) as events:
        eventually(lambda: having(events, kind="finished") and "certificate verify failed" in caplog.text)
    assert stored(tmp_path, "outbox") == events


def test_an_unreadable_certificate_stops_the_start(replaying, tmp_path):
    with pytest.raises(InputError, match=r"nowhere\.pem: cannot be used for TLS"):
        Daemon(replaying("mqtts://127.0.0.1", ca=tmp_path / "nowhere.pem"), print)


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_the_retained_status_goes_offline_however_the_daemon_ends(broker, tmp_path, end):
    config = tmp_path / "box.yaml"
    config.write_text(
        f"gateway: box\nstate_dir: .\nmqtt:\n  url: {broker.url}\nsources:\n- can: {{interface: virtual, channel: a}}"
    )
    watching = broker.subscribe("gatewayd/box/status")
    with service("-c", config) as process:
        eventually(lambda: having(watching, state="online"))
        getattr(process, end)()
        process.wait(10)
    eventually(lambda: having(watching, state="offline"))
    late = broker.subscribe("gatewayd/box/status")
    assert eventually(lambda: late)[0]["state"] == "offline"
