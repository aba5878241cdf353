"""`gatewayd evaluate`: metrics, comparisons and plots."""

import json
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path

from gatewayd import api
from gatewayd.commands.flags import given
from gatewayd.evaluation.summary import introduction, tables
from gatewayd.log import printable
from gatewayd.terminal import print_table, progress_bar
from gatewayd.writing import replacing


def main(arguments: Namespace) -> bool:
    inputs = [
        Path(one) for one in (*arguments.files, *(arguments.test or ()), arguments.model, arguments.labels) if one
    ]
    with replacing(arguments.output, inputs) if arguments.output else nullcontext() as draft, progress_bar() as show:
        results = api.evaluate(arguments.files, report=arguments.report, progress=show, **given(arguments))
        if draft:
            draft.write_text(json.dumps(results) + "\n", encoding="utf-8")
    if arguments.format == "json":
        print(json.dumps(results))
        return True
    print(*map(printable, introduction(results)), "", sep="\n")
    for table in tables(results):
        print(table.title)
        print_table(table.header, table.rows)
    return True
