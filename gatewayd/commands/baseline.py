"""`gatewayd baseline`: what a baseline knows."""

from argparse import Namespace

from features.baseline import load_baseline
from gatewayd.knowledge import print_knowledge


def main(arguments: Namespace) -> bool:
    print_knowledge(load_baseline(arguments.baseline), each_id=True)
    return True
