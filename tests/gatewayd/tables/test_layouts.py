import numpy as np
import pytest

from capture.errors import InputError
from tests.flows import read, write_csv

CIC = {"Flow ID", "Timestamp"}
CICIOT_LABELS = (
    "BenignTraffic DDoS-ACK_Fragmentation DDoS-UDP_Flood DDoS-SlowLoris DDoS-ICMP_Flood DDoS-RSTFINFlood "
    "DDoS-PSHACK_Flood DDoS-HTTP_Flood DDoS-UDP_Fragmentation DDoS-ICMP_Fragmentation DDoS-TCP_Flood DDoS-SYN_Flood "
    "DDoS-SynonymousIP_Flood DoS-TCP_Flood DoS-HTTP_Flood DoS-SYN_Flood DoS-UDP_Flood Mirai-greip_flood "
    "Mirai-greeth_flood Mirai-udpplain Recon-PingSweep Recon-OSScan Recon-PortScan Recon-HostDiscovery "
    "VulnerabilityScan DNS_Spoofing MITM-ArpSpoofing DictionaryBruteForce BrowserHijacking Backdoor_Malware XSS "
    "Uploading_Attack SqlInjection CommandInjection"
)


@pytest.mark.parametrize(
    ("path", "layout", "features", "classes", "left_out"),
    [
        ("flows/ton-iot", "ToN-IoT", 38, 10, {"src_ip", "src_port", "dst_ip", "dst_port", "label"}),
        ("flows/unsw-nb15", "UNSW-NB15", 39, 10, {"id", "sttl", "dttl", "ct_state_ttl", "label"}),
        ("flows/cicids2017/improved", "CICIDS2017 improved", 82, 16, CIC | {"id", "Src IP", "Attempted Category"}),
        ("flows/cicids2017/original/web_attacks_balanced.csv.xz", "CICIDS2017", 77, 4, CIC | {"Destination Port"}),
        ("flows/cse-cic-ids2018", "CSE-CIC-IDS2018", 77, 15, {"Unnamed: 0", "dst_port", "timestamp"}),
        ("flows/nf-bot-iot-v2", "NF-v2", 39, 5, {"IPV4_SRC_ADDR", "L4_DST_PORT", "Label", "Dataset"}),
        ("flows/ciciot2023", "CICIoT2023, 39 features", 37, 29, {"IAT", "Number"}),
        ("can/ciciov2024", "CICIoV2024", 8, 6, {"ID", "label", "category"}),
    ],
)
def test_public_tables_lose_their_leaking_columns(data, path, layout, features, classes, left_out):
    found = read(data / path)
    assert (found.layout, len(found.names), len(found.classes), found.benign) == (layout, features, classes, True)
    assert left_out <= set(found.notes["left_out"])


def test_duplicates_are_those_that_the_data_sets_notes_count(data):
    assert len(read(data / "flows/unsw-nb15")) == 55_945
    assert len(read(data / "flows/unsw-nb15", keep_duplicates=True)) == 82_332


def test_ciciot2023_has_2_8_or_34_classes(tmp_path):
    labels = CICIOT_LABELS.split()
    table = write_csv(
        tmp_path / "part.csv",
        {name: np.arange(34) for name in ("Srate", "Tot sum", "Weight", "IAT")} | {"label": labels},
    )
    assert (read(table).layout, read(table).names) == ("CICIoT2023, 46 features", ("Srate", "Tot sum", "Weight"))
    assert len(read(table, classes="34").classes) == 34
    assert read(table, classes="2").classes == ("BenignTraffic", "Attack")
    families = read(table, classes="8")
    counts = {"BruteForce": 1, "DDoS": 12, "DoS": 4, "Mirai": 3, "Recon": 5, "Spoofing": 2, "Web": 6}
    assert dict(zip(families.classes, families.counts(), strict=True)) == {"BenignTraffic": 1, **counts}
    assert "IAT" in read(table, keep=("iat",)).names


@pytest.mark.parametrize(("path", "families"), [("flows/cse-cic-ids2018", 7), ("flows/cicids2017/improved", 9)])
def test_cic_labels_group_into_families(data, path, families):
    assert len(read(data / path, classes="family").classes) == families


def test_two_releases_of_one_data_set_are_not_pooled(data):
    with pytest.raises(InputError, match="features do not mean the same"):
        read(data / "flows/cicids2017")
