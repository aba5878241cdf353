"""An evaluation's results in words and tables, for the terminal and for the page alike."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gatewayd.terminal import plural

PROTOCOLS = {
    "folds": "stratified folds",
    "holdout": "a stratified random holdout",
    "time": "the later rows, after training on the earlier",
    "group": "each network or vehicle, after training on the others",
    "across": "another data set",
    "model": "all of the rows; the model must not have been trained on them",
}
HEADINGS = {
    "macro_f1": "Macro-F1",
    "pr_auc": "PR-AUC",
    "mcc": "MCC",
    "false_positive_rate": "False positives",
    "attack_recall": "Attack recall",
}
FEWEST_TELLING_PAIRS = 6


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def introduction(results: dict[str, Any]) -> Iterator[str]:
    data, runs = results["data"], len(results["models"][0]["runs"])
    layout = f" ({data['layout']})" if data["layout"] else ""
    features = plural(data["features"], "feature")
    yield f"{plural(data['rows'], 'row')} of {data['rows_read']:,} read{layout}, with {features}."
    if data.get("left_out"):
        yield f"Left out: {', '.join(data['left_out'])}."
    if data["sampled"]:
        yield "The rows are a sample, weighted to stand for the whole input."
    yield f"Tested on {PROTOCOLS[results['protocol']]}." + f" Mean ± standard deviation of {runs} runs." * (runs > 1)
    if results["protocol"] in ("folds", "holdout") and not data["windows"]:
        yield "A random split says little about another network or a later day: see --protocol time and group."
    if results["comparisons"] and runs < FEWEST_TELLING_PAIRS:
        yield f"Under {FEWEST_TELLING_PAIRS} pairs of runs cannot give a p below 0.05: add --repeats."


def tables(results: dict[str, Any]) -> Iterator[Table]:
    models = results["models"]
    yield Table(
        "Scores",
        ["Model", *HEADINGS.values()],
        [[one["name"], *(_figure(one, name) for name in HEADINGS)] for one in models],
    )
    if "incidents" in models[0]:
        header = ["Model", "Attacks found", "Median delay", "False incidents", "Hours", "False an hour"]
        yield Table("Incidents", header, [[one["name"], *_incidents(one["incidents"])] for one in models])
    main = [one for one in models if one["role"] in ("recipe", "model")]
    recalls = [[name, *(_number(one["recall"].get(name)) for one in main)] for name in main[0]["recall"]]
    yield Table("Recall", ["Class", *(one["name"] for one in main)], recalls)
    if comparisons := results["comparisons"]:
        rows = [
            [one["against"], f"{one['difference']:+.4f}", str(one["pairs"]), f"{one['p']:.3g}", f"{one['p_holm']:.3g}"]
            for one in comparisons
        ]
        title = f"Wilcoxon signed-rank test of the macro-F1 of {models[0]['name']}"
        yield Table(title, ["Against", "Mean lead", "Pairs", "p", "p, by Holm"], rows)


def _number(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def _figure(model: dict[str, Any], name: str) -> str:
    form = ".2%" if name == "false_positive_rate" else ".3f"
    deviation = model["deviation"].get(name)
    return _number(model[name], form) + ("" if deviation is None else f" ± {deviation:{form}}")


def _incidents(found: dict[str, Any]) -> list[str]:
    delay = _number(found["median_delay_s"], ".2f") + " s" * bool(found["found"])
    return [
        f"{found['found']} of {found['attacks']}",
        delay,
        str(found["false"]),
        f"{found['hours']:,.2f}",
        _number(found["false_per_hour"], ".3g"),
    ]
