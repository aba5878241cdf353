"""What gatewayd's HTML pages share. Each is one file that needs, and may use, no script, font or network."""

import html
from collections.abc import Iterable, Sequence

from gatewayd.log import printable

POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
BASE_STYLE = """
:root { color-scheme: light dark; --line: #8884; --ink: #2467c9 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
p { margin: .25rem 0 } .scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .75rem; text-align: right; border-bottom: 1px solid var(--line); white-space: nowrap }
th:first-child { text-align: left } tbody th { font-weight: 400 }
"""


def escape(text: str) -> str:
    """Fit for an element or a quoted attribute. Invisible characters, which can turn a name round, are spelled out."""
    return html.escape(printable(text))


def document(title: str, style: str, parts: Iterable[str]) -> str:
    """`title` is text, and `parts` are HTML."""
    head = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
        f"<title>{escape(title)}</title><style>{BASE_STYLE}{style}</style><h1>{escape(title)}</h1>",
    )
    return "\n".join((*head, *parts)) + "</html>\n"


def cells(*texts: str) -> str:
    return "".join(f"<td>{escape(text)}</td>" for text in texts)


def grid(header: Sequence[str], rows: Iterable[tuple[str, str]], kind: str = "") -> str:
    """`header` is text. A row is HTML: its heading's content, then its cells."""
    head = "".join(f'<th scope="col">{escape(name)}</th>' for name in header)
    body = "".join(f'<tr><th scope="row">{name}</th>{rest}</tr>' for name, rest in rows)
    return (
        f'<div class="scroll"><table class="{kind}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
    )
