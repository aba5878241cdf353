import pytest

from gatewayd.pipeline import Models
from tests.reference import PAGES, up_to_date


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_match_the_declarations(page):
    text = page.read_text(encoding="utf-8")
    assert text == up_to_date(text), "run ./dev docs"


@pytest.mark.parametrize("domain", ["ip", "can"])
def test_the_model_card_is_for_the_shipped_models(domain):
    bundle = Models([])[domain]
    card = (PAGES[0].parent / "models.md").read_text(encoding="utf-8")
    assert all(name in card for name in (bundle.label, *bundle.provenance["data"]["files"]))


def test_the_api_example_runs(trained, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("train.csv", "test.csv"):
        (tmp_path / name).symlink_to(trained / name)
    exec((PAGES[0].parent / "api.md").read_text(encoding="utf-8").split("```")[1].removeprefix("python"))
    assert float(capsys.readouterr().out.splitlines()[-1]) > 0.95
