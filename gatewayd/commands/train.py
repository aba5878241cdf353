"""`gatewayd train`: a bundle from tables or labelled recordings."""

import json
from argparse import Namespace

from gatewayd import api
from gatewayd.commands.flags import given
from gatewayd.inspection import in_words
from gatewayd.log import printable
from gatewayd.terminal import progress_bar


def main(arguments: Namespace) -> bool:
    with progress_bar() as show:
        about = api.train(arguments.files, arguments.output, progress=show, **given(arguments)).inspect()
    if arguments.format == "json":
        print(json.dumps(about))
        return True
    print(*map(printable, in_words(about)), "", sep="\n")
    for detector, record in zip(about["detectors"], about["provenance"]["detectors"], strict=True):
        if held := record.get("held_back"):
            alarms = ""
            if "attack_recall" in held:
                alarms = (
                    f"; {held['attack_recall']:.1%} of attacks and {held['false_positive_rate']:.2%} of benign flagged"
                )
            rows = " ".join(filter(None, [f"{held['rows']:,}", detector["kind"], "rows"]))
            print(f"On {rows} held back: macro-F1 {held['macro_f1']:.3f}{alarms}.")
    print("Those rows set the threshold, so score the model on others with `gatewayd evaluate`.")
    return True
