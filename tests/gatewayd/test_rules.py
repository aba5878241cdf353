import pytest
from hypothesis import given
from hypothesis import strategies as st

from capture.errors import InputError
from gatewayd.config import Config
from gatewayd.daemon import Daemon
from gatewayd.pipeline import Models
from gatewayd.settings import read_settings
from tests.rules import rules_of


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("{can_id: 0123}", "{can_id: '0x123'}"),
        ("{can-id: 7e0 - 7EF}", "{can_id: [0x7E0-0x7EF]}"),
        ("{port: '80, 0443'}", "{port: [80, 443]}"),
        ("{time: 6:00 to 22:00, zone: utc}", "{time: '06:00:00-22:00', zone: UTC}"),
        ("{time: 1:00-2:00, zone: europe/berlin}", "{time: 1:00-2:00, zone: Europe/Berlin}"),
        ("{time: 1:00-2:00, zone: -3:30}", "{time: 1:00-2:00, zone: UTC-0330}"),
        ("{src: [10:20:30:40:50:59, 02-AB-00-00-00-01]}", "{src: [1020.3040.5059, '02:ab:00:00:00:01']}"),
        ("{src: 192.0.2.0/255.255.255.0}", "{src: '::ffff:192.0.2.0/120'}"),
    ],
)
def test_neither_yaml_nor_spelling_changes_a_rule(tmp_path, typed, meant):
    assert rules_of(tmp_path, typed) == rules_of(tmp_path, meant)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("{}", "a rule with no condition"),
        ("{name: a}", "a rule with no condition"),
        ("{family: recon, src: []}", "`src` is blank"),
        ("{family: recon, src: }", "`src` is blank"),
        ("{subnet: 192.0.2.0/24}", "unknown key `subnet`"),
        ("{place: here}", "unknown key `place`"),
        ("{src: 192.0.2.7/24}", "`192.0.2.7/24` could be a host or its subnet; write 192.0.2.7 or 192.0.2.0/24"),
        ("{dst: printer.local}", "`printer.local` is no address"),
        ("{port: 70000}", "`70000` is no port"),
        ("{port: 90-80}", "`90-80` is no port"),
        ("{can_id: 0x20000000}", "`0x20000000` is no CAN ID"),
        ("{can_id: 0x700-0x800}", "`0x700-0x800` must rise, and have 11 bits"),
        ("{can_id: 0x123, host: 192.0.2.0/24}", "no traffic has both `can_id` and `host`"),
        ("{time: 22:00, zone: UTC}", "`22:00` is no range"),
        ("{time: 22:00-25:00, zone: UTC}", "`22:00-25:00` is no range"),
        ("{time: 22:00-22:00, zone: UTC}", "`22:00-22:00` ends as it begins"),
        ("{time: 22:00-06:00}", "`time` needs a `zone`"),
        ("{time: 22:00-06:00, zone: ../../etc}", "`../../etc` is not in this machine's tzdata"),
        ("{port: 1, zone: UTC}", "`zone` applies only to a `time`"),
        ("{family: Recno}", "unknown family `Recno`; use Recon, "),
        ("{family: recon, can_id: 0x1}", "unknown family `recon` for a rule with `can_id`"),
        ("{family: fuzzing, port: 80}", "unknown family `fuzzing` for a rule with `port`"),
    ],
)
def test_a_bad_rule_is_named_with_its_line(tmp_path, rule, message):
    with pytest.raises(InputError) as refusal:
        rules_of(tmp_path, "{port: 1}", rule)[1].check_families(Models([]).families())
    assert f"rules.yaml:3: {message}" in str(refusal.value)


def test_two_rules_cannot_share_a_counter(tmp_path):
    with pytest.raises(InputError, match="two rules are called `rule 1`"):
        rules_of(tmp_path, "{port: 1}", "{name: rule 1, port: 2}")


@pytest.mark.parametrize(
    ("rule", "message"), [("{source: wan}", "no source is called `wan`; use a"), ("{family: x}", "unknown family")]
)
def test_a_rule_that_could_never_hold_stops_the_daemon(tmp_path, rule, message):
    (tmp_path / "c.yaml").write_text(f"sources: [{{file: a}}]\nsuppress: [{rule}]")
    with pytest.raises(InputError, match=f"c.yaml:2: {message}"):
        Daemon(read_settings(tmp_path / "c.yaml", Config), print)


@given(st.sampled_from(["src", "port", "can_id", "time", "zone"]), st.text("019afx:./-%+, \N{SUPERSCRIPT TWO}"))
def test_any_value_gives_a_rule_or_one_line(tmp_path, key, value):
    try:
        outcome = getattr(rules_of(tmp_path, f"{{{key}: '{value}'}}")[0], key)
    except InputError as error:
        outcome = "rules.yaml:2: " in str(error)
    assert outcome
