import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from gatewayd import api
from tests.flows import QUICK, flows, write_csv
from tests.hosts import Hosts
from tests.support import Broker, require

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("GATEWAYD_DATA", Path(__file__).parents[2] / "shared/data"))
    require((folder / "pcap/labels.csv").exists(), f"no public recordings in {folder}; set GATEWAYD_DATA")
    return folder


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as started:
        yield started


@pytest.fixture
def hosts():
    """Name it before `broker`, and the broker is on the gateway's loopback."""
    with Hosts() as made:
        yield made


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A folder with train.csv, test.csv, and a bundle named for each recipe."""
    folder = tmp_path_factory.mktemp("trained")
    write_csv(folder / "train.csv", flows(900, seed=1))
    write_csv(folder / "test.csv", flows(600, seed=2))
    for recipe, options in QUICK.items():
        api.train(folder / "train.csv", folder / recipe, recipe=recipe, **options)
    return folder
