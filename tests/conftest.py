import gc
import logging
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing
from functools import cache
from unittest.mock import patch

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"  # spinning threads crawl on a busy machine

from importlib.util import find_spec

import pytest
from hypothesis import settings
from joblib import parallel_config

from heatcast.core.memory import collect_garbage_rarely
from support import ROOT, SHARED
from support.browser import headless_chromium
from support.gateway import Gateway
from support.mosquitto import Mosquitto, find_mosquitto
from support.postgres import Postgres, find_postgres
from support.trainer import prepare, trainer
from support.weather import WeatherServer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
collect_garbage_rarely()


# A test that starts one of these takes seconds. Others say themselves that they are slow.
_SLOW_FIXTURES = {"browser", "meter_fleet", "new_broker", "shared_data", "spawn", "strace"}


def pytest_collection_modifyitems(items):
    for item in items:
        on_postgres = "postgresql" in item.name or "postgres" in item.fixturenames
        trains = "trainer" in item.path.relative_to(ROOT).parts
        if trains or on_postgres or _SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    # Files of slow tests go first, so that no process is left with a long one at the end.
    files = Counter(item.path for item in items)
    slow = Counter(item.path for item in items if item.get_closest_marker("slow"))
    items.sort(key=lambda item: -slow[item.path] / files[item.path])


def pytest_collection_finish():
    gc.freeze()  # Otherwise each garbage collection would scan all of torch.


@pytest.fixture(autouse=True)
def _process_settings():
    """Undo what a command sets for its whole process, so that the tests pass in any order."""
    # The log is reset beforehand, since fixtures that outlive a test run commands too.
    for package in ("heatcast", "heatcast.operator.web", "heatcast_trainer"):
        logging.getLogger(package).setLevel(logging.NOTSET)
    for handler in [each for each in logging.root.handlers if type(each) is logging.StreamHandler]:
        logging.root.removeHandler(handler)
    with patch.dict(os.environ), ExitStack() as undo:
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            undo.callback(signal.signal, number, signal.getsignal(number))
        undo.callback(logging.disable, logging.root.manager.disable)
        undo.callback(os.umask, os.umask(0o022))
        yield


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


@pytest.fixture(scope="session")
def postgres():
    need(find_postgres(), "PostgreSQL is not installed")
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, tmp_path):
    """Where an empty database of the collector's can go."""
    if request.param == "sqlite":
        return str(tmp_path / "fleet.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def spawn(tmp_path):
    """Starts a heatcast command, which ends with the test."""
    processes = []

    def start(*arguments):
        log = tmp_path / f"command-{len(processes)}.log"
        with log.open("w") as errors:
            command = [sys.executable, "-m", "heatcast", *map(str, arguments)]
            processes.append(subprocess.Popen(command, stdout=errors, stderr=errors))
        return processes[-1], log.read_text

    yield start
    for process in processes:
        process.terminate()
        process.wait(60)


@pytest.fixture(scope="session")
def browser():
    need(shutil.which("chromium"), "Chromium is not installed")
    need(find_spec("playwright"), "Playwright is not installed")
    with headless_chromium() as running:
        yield running


@pytest.fixture
def strace():
    need(shutil.which("strace"), "strace is not installed")
    return "strace"


@pytest.fixture
def sky(monkeypatch):
    """A weather server, whose `now_s` is also this process's time."""
    monkeypatch.delenv("HEATCAST_WEATHER_KEY", raising=False)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with closing(WeatherServer()) as server:
        monkeypatch.setattr("time.time", lambda: server.now_s)
        yield server


@pytest.fixture
def file_db(tmp_path):
    return str(tmp_path / "fleet.db")


@pytest.fixture
def one_process():
    """Workers are slow to start."""
    with parallel_config("sequential"):
        yield
