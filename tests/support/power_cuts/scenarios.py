"""What the power is cut under. The brokers are stand-ins, and the readings are simulated.

`prepare` makes the files that are there before, `run` is traced, and `restart` follows each cut.
Heavy imports wait until they are needed, since they are slow under strace.
"""

import json
import os
import shutil
import threading
from concurrent.futures import Future
from functools import cached_property
from types import SimpleNamespace

import msgspec
from paho.mqtt.client import MQTTMessage

from heatcast.config.schema import Broker
from heatcast.core.message import Forecast, forecast_topic
from heatcast.gateway.daemon.sender import Sender
from heatcast.gateway.daemon.service import Daemon
from heatcast.gateway.daemon.updates import Updates
from heatcast.gateway.store import forecasts, hours, installed, loss, salvage
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.locks import sole_recorder
from heatcast.gateway.store.settings import Setting
from support import T0
from support.gateway import COUNTER, ENERGY, OUTDOOR, PUMP, STAMPED, Gateway, toml_section


def note(kind, value):
    """Put what the outside world has just been told into the trace."""
    os.write(1, json.dumps([kind, value]).encode() + b"\n")


def noted(notes, kind):
    return [value for each, value in notes if each == kind]


def message(topic, payload, number=0, qos=1):
    made = MQTTMessage(number, topic.encode())
    made.payload, made.qos = json.dumps(payload).encode(), qos
    return made


def client(on_ack):
    return SimpleNamespace(
        is_connected=lambda: True, socket=lambda: None, ack=lambda number, _qos: on_ack(number)
    )


class Scenario:
    """By default, a gateway whose configuration lies beside the disk that is cut."""

    def prepare(self, folder):
        self.config = self.configured(folder)

    def configured(self, folder, *sources, top="", **sections):
        top = f'state_dir = "{folder / "state"}"\n{top}'
        return Gateway(folder.parent, *sources, top=top, **sections).config

    def opened(self, folder):
        """As the daemon opens it. A power cut must look neither like damage nor like a loss."""
        database = salvage.open_or_salvage(folder / "state", ["p1"], T0)
        if salvage.damaged_folders(folder / "state") or loss.notice(folder / "state"):
            database.close()
            raise AssertionError("the database was damaged or lost")
        return database


class Readings(Scenario):
    """From a first start: QoS 1 readings alone and in groups, among unsynced saves of QoS 0."""

    COUNT = 61  # six hours, and the counter's closing reading
    STEP_S = 360

    def configured(self, folder):
        counter = toml_section("[[pump]]", PUMP | {"id": "p2"}) + toml_section(
            "[[pump.source]]", COUNTER | STAMPED | {"topic": "all", "field": "total"}
        )
        return super().configured(
            folder,
            ENERGY | {"topic": "all", "interval": "6m"},
            OUTDOOR | STAMPED | {"topic": "all", "field": "c"},
            {"signal": "flow_temp", "topic": "flow"},
            top=counter,
        )

    @cached_property
    def readings(self):
        kwh = [0.1 + number % 7 / 50 for number in range(self.COUNT)]
        return [
            {"ts": T0 + self.STEP_S * n, "v": kwh[n], "total": 500 + sum(kwh[:n]), "c": n % 5}
            for n in range(self.COUNT)
        ]

    def run(self, folder):
        config, now_s = self.configured(folder), T0
        acknowledging = client(lambda number: note("acknowledged", number))
        for numbers in (range(40), range(40, self.COUNT)):  # with an orderly restart between
            with sole_recorder(folder / "state"), self.opened(folder) as database:
                database.query("PRAGMA wal_autocheckpoint = 100")  # so that cuts hit checkpoints
                daemon = Daemon(config, database, lambda: now_s, lambda: now_s - T0)  # noqa: B023
                note("session", daemon.broker.session.client_id)
                for number in numbers:
                    now_s = T0 + self.STEP_S * (number + 1)
                    reading = message("all", self.readings[number], number)
                    daemon.intake.on_message(acknowledging, reading)
                    if number % 10 < 6:
                        daemon.intake.tick()
                        now_s += 100
                        daemon.intake.on_message(None, message("flow", 35, qos=0))
                        daemon.intake.tick()
                daemon.intake.save()
        note("done", None)

    def restart(self, folder, notes, rng):
        acknowledged = noted(notes, "acknowledged")
        assert len(acknowledged) == self.COUNT or not noted(notes, "done"), "some never were"
        if rng.random() < 0.3:  # the last acknowledgements never reached the broker
            acknowledged = acknowledged[: -rng.randint(1, 5)]
        now_s = T0 + self.STEP_S * self.COUNT + 600
        with self.opened(folder) as database:
            daemon = Daemon(self.config, database, lambda: now_s, lambda: 0)
            session = daemon.broker.session.client_id
            assert set(noted(notes, "session")) <= {session}, "the broker's queue is lost"
            for number, reading in enumerate(self.readings):
                if number not in acknowledged:
                    daemon.intake.on_message(
                        client(lambda _: None), message("all", reading, number)
                    )
            daemon.intake.save()
            stored = {pump: dict(hours.details(database, pump, 50)) for pump in ("p1", "p2")}
        for number in range(self.COUNT // 10):
            kwh = sum(reading["v"] for reading in self.readings[10 * number : 10 * number + 10])
            start_s = T0 + 3600 * number
            for pump, by_start in stored.items():
                found = by_start[start_s].energy_kwh if start_s in by_start else 0
                assert abs(found - kwh) < 1e-3, f"{pump} has {found} kWh of {kwh} in hour {number}"
            count = stored["p1"][start_s].channels["outdoor_temp"].count
            assert count == 10, f"{count} of 10 temperatures in hour {number}"


class Outbox(Scenario):
    """Forecasts are recorded and sent. The broker confirms two in three."""

    def run(self, folder):
        from support.fleet import real_forecast

        def publish(_topic, payload):
            note("sent", sequence := json.loads(payload)["sequence"])
            receipt = Future()
            if sequence % 3:
                note("confirmed", sequence)
                receipt.set_result(None)
            return receipt

        uplink = SimpleNamespace(ready=threading.Event(), connections=1, publish=publish)
        uplink.ready.set()
        with self.opened(folder) as database:
            database.query("PRAGMA wal_autocheckpoint = 100")
            sender = Sender(database, uplink)
            for _ in range(12):
                sequence = forecasts.next_sequence(database, "p1")
                forecast = real_forecast("p1", at_s=T0, sequence=sequence)
                forecasts.save(database, msgspec.convert(forecast, Forecast), 0)
                note("recorded", sequence)
                sender.tick(0)
                sender.tick(0)

    def restart(self, folder, notes, _rng):
        with self.opened(folder) as database:
            last = forecasts.next_sequence(database, "p1") - 1
            waiting = [json.loads(w.payload)["sequence"] for w in forecasts.waiting(database, 0, 9)]
        assert last >= max(noted(notes, "sent"), default=0), "a sequence number would come again"
        assert last >= max(noted(notes, "recorded"), default=0), "a forecast is lost"
        assert last in [0, *waiting, *noted(notes, "confirmed")], "a forecast would never be sent"


class Collecting(Scenario):
    """The collector stores forecasts in SQLite, alone and in groups."""

    COUNT = 18

    def prepare(self, folder):
        pass

    def run(self, folder):
        from heatcast.operator.collect.collector import Collector
        from heatcast.operator.db.database import FleetDatabase
        from support.fleet import real_forecast

        acknowledging = client(lambda number: note("acknowledged", number))
        for numbers in (range(12), range(12, self.COUNT)):
            with FleetDatabase(str(folder / "fleet.db"), create=True) as database:
                note("session", database.client_id)
                collector = Collector(Broker(url="mqtt://127.0.0.1:1"), database, lambda: T0)
                for number in numbers:
                    forecast = real_forecast(f"p{number}", at_s=T0)
                    delivery = message(forecast_topic(f"p{number}"), forecast, number)
                    collector.link.session.on_message(acknowledging, delivery)
                    if number % 3:
                        collector._save()  # as its timer does
        note("done", None)

    def restart(self, folder, notes, _rng):
        from heatcast.operator.db import stored_forecasts
        from heatcast.operator.db.database import FleetDatabase

        with (
            FleetDatabase(str(folder / "fleet.db"), create=True) as database,
            database.transaction() as connection,
        ):
            assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
            ids = connection.exec_driver_sql("SELECT id FROM pump").scalars().all()
            rows = dict(stored_forecasts.messages(connection, ids)).values()
        stored = {json.loads(row)["pump_id"] for row in rows}
        acknowledged = {f"p{number}" for number in noted(notes, "acknowledged")}
        assert len(acknowledged) == self.COUNT or not noted(notes, "done"), "some never were"
        assert acknowledged <= stored, f"{sorted(acknowledged - stored)} are lost"
        assert set(noted(notes, "session")) <= {database.client_id}, "the broker's queue is lost"


class ModelSwap(Scenario):
    """Three updates are installed, and the last is rolled back."""

    STATES = ((0, 0), (1, 1), (2, 2), (3, 3), (2, 3))  # the version in use, and the highest tried

    @cached_property
    def key(self):
        from nacl.signing import SigningKey

        return SigningKey(bytes(32))

    def configured(self, folder):
        from heatcast.bundles.signed import public_key_text

        return super().configured(folder, updates={"public_key": public_key_text(self.key)})

    def run(self, folder):
        from heatcast.bundles import bundle, signed
        from heatcast.gateway.issuing.trial import install_update

        config = self.configured(folder)
        names = bundle.MANIFEST_FILE, bundle.GRAPH_FILE, bundle.HOURLY_GRAPH_FILE
        files = [(bundle.default_bundle_dir() / name).read_bytes() for name in names]
        with Database(None) as database:
            for version in (1, 2, 3):
                payload = signed.sign(signed.Update(2, version, *files), self.key)
                install_update(config, database, payload, T0)
                note("swapped", version)
        Updates(config, None).roll_back_to({"forecast": 2}, "a test")
        note("swapped", 2)

    def restart(self, _folder, notes, _rng):
        from heatcast.bundles import bundle

        found, swaps = installed.read_installed(self.config), len(noted(notes, "swapped"))
        assert (found.active, found.highest) in self.STATES[swaps : swaps + 2], "a swap is undone"
        for version in {found.active, found.previous}:
            bundle.read_bundle(installed.bundle_dir(self.config, version), bundle.Manifest)


class Salvage(Scenario):
    """A database is salvaged while its latest hours are only in the write-ahead log."""

    LATER = Setting("later {}", bool)

    def prepare(self, folder):
        gateway = Gateway(folder.parent, ENERGY)
        readings = [(3600 * n + 3600, "e", {"ts": T0 + 3600 * n, "v": 1}) for n in range(20)]
        gateway.replay(*readings[:10])
        with gateway.database():  # while it is open, the log stays
            gateway.replay(*readings[10:])
            shutil.copytree(gateway.folder / "state", folder / "state")

    def run(self, folder):
        with salvage.open_or_salvage(folder / "state", ["p1"], T0, known_damaged=True) as database:
            for number in range(8):
                with database.transaction(sync=True):
                    self.LATER.of(number).write(database, True)
                note("saved", number)

    def restart(self, folder, notes, _rng):
        with salvage.open_or_salvage(folder / "state", ["p1"], T0) as database:
            assert database.query("PRAGMA integrity_check") == [("ok",)]
            assert database.query("SELECT sum(energy_kwh) FROM hour") == [(20,)], "hours are lost"
            saved = (self.LATER.of(number).read(database) for number in noted(notes, "saved"))
            assert all(saved), "a later save is lost"
