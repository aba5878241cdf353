"""Suppression rules, from the YAML that a user would write."""

from gatewayd.config import ScanConfig
from gatewayd.settings import read_settings


def write_rules(folder, *rules):
    (folder / "rules.yaml").write_text("suppress:\n" + "".join(f"  - {rule}\n" for rule in rules), encoding="utf-8")
    return folder / "rules.yaml"


def rules_of(folder, *rules):
    return read_settings(write_rules(folder, *rules), ScanConfig).suppress
