"""`gatewayd model inspect`: checks a bundle, and says what it holds."""

import json
from argparse import Namespace
from pathlib import Path

from features.schema import SCHEMAS
from gatewayd import api
from gatewayd.inspection import in_words
from gatewayd.log import printable
from gatewayd.pipeline import DEFAULT_MODELS


def main(arguments: Namespace) -> bool:
    default = arguments.bundle in SCHEMAS and not Path(arguments.bundle).is_file()
    about = api.load(DEFAULT_MODELS / f"{arguments.bundle}.bundle" if default else arguments.bundle).inspect()
    print(json.dumps(about) if arguments.format == "json" else "\n".join(map(printable, in_words(about))))
    return True
