"""`gatewayd evaluate`: metrics, comparisons and plots."""

import json
from argparse import Namespace

from gatewayd import api
from gatewayd.commands.flags import given
from gatewayd.evaluation.summary import introduction, tables
from gatewayd.log import printable
from gatewayd.terminal import print_table, progress_bar


def main(arguments: Namespace) -> bool:
    with progress_bar() as show:
        outputs = {"output": arguments.output, "report": arguments.report}
        results = api.evaluate(arguments.files, progress=show, **outputs, **given(arguments))
    if arguments.format == "json":
        print(json.dumps(results))
        return True
    print(*map(printable, introduction(results)), "", sep="\n")
    for table in tables(results):
        print(table.title)
        print_table(table.header, table.rows)
    return True
