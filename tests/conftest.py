import os
import shutil
from functools import cache

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"  # spinning threads crawl on a busy machine

import pytest
from hypothesis import settings

from support import SHARED
from support.gateway import Gateway
from support.mosquitto import Mosquitto, find_mosquitto
from support.trainer import prepare, trainer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def need(present, reason):
    """CI has everything, so there a missing part is a failure."""
    if not present:
        (pytest.fail if os.environ.get("HEATCAST_NO_SKIPS") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared_data():
    need((SHARED / "data").is_dir(), "the real measurements in ../shared/data are absent")
    return SHARED / "data"


@pytest.fixture
def new_broker(tmp_path_factory):
    need(find_mosquitto(), "Mosquitto and its clients are not installed")
    brokers = []

    def make(settings="allow_anonymous true", start=True):
        brokers.append(Mosquitto(tmp_path_factory.mktemp("mosquitto"), settings))
        if start:
            brokers[-1].start()
        return brokers[-1]

    yield make
    for each in brokers:
        each.stop()


@pytest.fixture
def broker(new_broker):
    return new_broker()


@pytest.fixture
def new_gateway(tmp_path_factory):
    gateways = []

    def make(*sources, **options):
        gateways.append(Gateway(tmp_path_factory.mktemp("gateway"), *sources, **options))
        return gateways[-1]

    yield make
    for each in gateways:
        each.kill()


@pytest.fixture(scope="session")
def meter_fleet(tmp_path_factory):
    """Eight simulated devices from March to May, prepared."""
    folder = tmp_path_factory.mktemp("meter-fleet")
    days = ["--first-day", "2025-03-01", "--last-day", "2025-05-31"]
    trainer("simulate", "--out", folder, "--devices", 8, *days)
    prepare(folder)
    return folder


@pytest.fixture(scope="session")
def meter_bundle(meter_fleet):
    @cache
    def trained(learner):
        hurry = ["--minutes", 0.1] * (learner != "catboost")
        trainer(
            "meter",
            "train",
            meter_fleet,
            "--out",
            meter_fleet / learner,
            "--learner",
            learner,
            *hurry,
        )
        return meter_fleet / learner

    return trained


@pytest.fixture
def strace():
    need(shutil.which("strace"), "strace is not installed")
    return "strace"
