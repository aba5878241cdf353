"""An evaluation as one HTML page that needs no script, font or network."""

from typing import Any

from gatewayd.evaluation.summary import Table, introduction, tables
from gatewayd.markup import cells, document, escape, grid

STYLE = """
h2, summary { font-size: 1.2rem; font-weight: 600; margin: 2rem 0 .5rem } h3 { font-size: 1rem; margin-bottom: 0 }
.matrix td { border: 1px solid var(--line); padding: .25rem .5rem; font-size: .85rem }
.matrix thead th + th { writing-mode: vertical-rl; rotate: 180deg; font-weight: 400; border: 0; text-align: left }
.curves { display: flex; flex-wrap: wrap; gap: 1rem } figure { margin: 0; width: 11rem; overflow-wrap: anywhere }
figcaption { font-size: .85rem } svg text { font-size: 8px; fill: currentColor }
svg path { fill: none; stroke: var(--line) } svg polyline { fill: none; stroke: var(--ink); stroke-width: 2 }
"""
AXES = (
    '<path d="M0 0H100V100H0ZM0 50H100M50 0V100"/><text x="-8" y="6">1</text><text x="-8" y="110">0</text>'
    '<text x="96" y="110">1</text><text x="39" y="110">recall</text>'
    '<text transform="translate(-4 67) rotate(-90)">precision</text>'
)


def page(results: dict[str, Any]) -> str:
    files = results["data"]["files"]
    title = f"Evaluation on {files[0]}" + f" and {len(files) - 1} more" * (len(files) > 1)
    parts = [
        *(f"<p>{escape(line)}</p>" for line in introduction(results)),
        *map(_table, tables(results)),
        *map(_plots, results["models"]),
    ]
    return document(title, STYLE, parts)


def _table(table: Table) -> str:
    rows = [(escape(name), cells(*rest)) for name, *rest in table.rows]
    return f"<h2>{escape(table.title)}</h2>{grid(table.header, rows)}"


def _plots(model: dict[str, Any]) -> str:
    classes, counts = model["confusion"]["classes"], model["confusion"]["rows"]
    rows = [
        (escape(name), "".join(_cell(row, column, counts[row]) for column in range(len(classes))))
        for row, name in enumerate(classes)
    ]
    curves = "".join(_curve(model, name) for name in model["pr_curves"]["precision"])
    return (
        f"<details{' open' * (model['role'] in ('recipe', 'model'))}><summary>{escape(model['name'])}</summary>"
        "<h3>Confusion matrix</h3><p>A row is an actual class, and a column a predicted one. Runs are added up.</p>"
        f"{grid(['', *classes], rows, 'matrix')}"
        "<h3>Precision against recall</h3><p>Each class against the rest.</p>"
        f'<div class="curves">{curves}</div></details>'
    )


def _cell(row: int, column: int, counts: list[int]) -> str:
    if not counts[column]:
        return "<td></td>"
    share, colour = counts[column] / sum(counts), "36 103 201" if row == column else "214 69 46"
    return f'<td title="{share:.1%}" style="background: rgb({colour} / {0.6 * share**0.5:.2f})">{counts[column]:,}</td>'


def _curve(model: dict[str, Any], name: str) -> str:
    pairs = zip(model["pr_curves"]["recall"], model["pr_curves"]["precision"][name], strict=True)
    points = " ".join(f"{100 * recall:.0f},{100 - 100 * precision:.1f}" for recall, precision in pairs)
    return (
        f'<figure><svg viewBox="-13 -4 117 118" role="img" aria-label="{escape(name)}">{AXES}'
        f'<polyline points="{points}"/></svg>'
        f"<figcaption>{escape(name)}: {model['class_pr_auc'][name]:.3f}</figcaption></figure>"
    )
