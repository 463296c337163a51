"""Defines the collector's tables, as a new database gets them. Times are seconds since 1970.

A change here needs a step in steps/, which migrations.py runs. Call a column of ids `pump` or
`gateway_id`, since `heatcast erase` finds it by that name.
"""

import secrets
from functools import partial
from typing import Any

from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, MetaData, Table, Text

STAMPS = 2**62  # so many can be told apart
GATEWAYS_RUN = 0  # the `run` of a forecast that no batch has made
NO_GATEWAY = ""  # the `gateway_id` of a forecast that `heatcast batch` made from meter data

metadata = MetaData()

_key = partial(Column, type_=Text, primary_key=True)
_required = partial(Column, nullable=False)


def new_stamp() -> int:
    """Return a number that no version of any row has had."""
    return secrets.randbelow(STAMPS)


def _issue_columns() -> list[Column[Any]]:
    """Return the columns that say which forecast a row came from, in the order that ranks them."""
    return [
        _required("issued_s", BigInteger),
        _required("sequence", BigInteger),
        _required("gateway_id", Text),
    ]


# Its one row holds the schema's version, and the name of the collector's session at the broker.
about = Table(
    "heatcast_store", metadata, _required("version", Integer), _required("client_id", Text)
)

# Sums up each pump's latest forecast, and holds what the operator has decided about the pump.
pump = Table(
    "pump",
    metadata,
    _key("id"),
    *_issue_columns(),
    Column("feeder", Text),
    _required("status", Text),
    _required("first_month", Text),
    Column("flagged_kwh", Double),  # the excess in `flagged_month`; see audit_flags.py
    _required("reading_s", BigInteger),  # of the last reading; 0 if there is none
    Column("retired_s", BigInteger),
    _required("source", Text, server_default="gateway"),  # or "meter", from `heatcast batch`
    Column("implausible", Text),  # too_low or too_high, while its latest readings are
    Column("flagged_since", Text),
    Column("flagged_month", Text),
    Column("accepted_month", Text),  # the operator took its use in this month as normal
    Column("accepted_drop_s", BigInteger),  # and accepted a drop that had begun by this time
    _required("sound_days", Integer, server_default="0"),  # that the forecast rests on
    Column("returns_s", BigInteger),  # a `live` forecast after this time ends its retirement
    _required("silent_s", BigInteger, server_default="0"),  # without a newer forecast by then
    _required("run", BigInteger, server_default="0"),  # of its row in `stored_forecast`
    _required("model", Text, server_default=""),
    _required("feeder_key", Text, server_default="", index=True),
    # Readers that keep figures go by this. So it must change whenever the row does, or the pump's
    # forecast, its `measured` load or its meter's `whole_house`.
    Column("stamp", BigInteger, onupdate=new_stamp, index=True, unique=True),
)

# Holds the forecast that each row of `pump` names, and those that a batch is still storing.
stored_forecast = Table(
    "stored_forecast",
    metadata,
    _key("pump"),
    Column("run", BigInteger, primary_key=True, autoincrement=False),
    _required("numbers", LargeBinary),  # one packed.PACKED, derived from the message
    Column("correction", LargeBinary),  # of its coming hours; see forecast/hourly/correction.py
    _required("message", LargeBinary),  # compressed with zlib
)

# Holds each batch that is storing its forecasts. See metered/batch_runs.py.
batch_run = Table(
    "batch_run",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    _required("alive_s", BigInteger),
)

# Holds each forecast that a gateway issued for its timetable.
timetabled_forecast = Table(
    "timetabled_forecast",
    metadata,
    _key("pump"),
    _key("gateway_id"),
    Column("issued_s", BigInteger, primary_key=True),
    _required("timetabled_s", BigInteger),
    _required("message", LargeBinary),  # compressed with zlib
)

# Holds the first forecast that was issued in each month.
first_forecast = Table(
    "first_forecast",
    metadata,
    _key("pump"),
    _key("month"),
    *_issue_columns(),
    _required("in_hindsight", Integer, server_default="0"),  # 1 if a batch had an earlier --at
    _required("message", LargeBinary),  # with at least its `issued_at` and its first month
)

# Holds each month that `heatcast batch --track-record` hindcast, with what was measured.
hindcast = Table(
    "hindsight",
    metadata,
    _key("pump"),
    _key("month"),
    _required("measured_kwh", Double),
    _required("coverage", Double),
    Column("trained_on", Text),  # a views.track_record.TrainedOn
    _required("first_hour_s", BigInteger),
    _required("forecast", LargeBinary),  # one packed.HINDCAST
    Column("hourly_kw", LargeBinary),  # each hour as packed.HOURLY_KW; NaN is a gap
)

# Holds the fullest, and then the latest, `last_month` that was sent about each month.
past_month = Table(
    "past_month",
    metadata,
    _key("pump"),
    _key("month"),
    _required("covered_tenths", Integer),
    *_issue_columns(),
    _required("account", LargeBinary),
)

# Sums up the latest forecast of each pump by each gateway, and by the meter data.
claim = Table(
    "claim",
    metadata,
    _key("pump"),
    _key("gateway_id", index=True),
    _required("issued_s", BigInteger),
    Column("feeder", Text),
    Column("peak_kw", Double),  # of its design-cold day; null without readings
)

# Holds each gateway's latest forecast of an id that another gateway has used too.
rival_forecast = Table(
    "rival_forecast",
    metadata,
    _key("pump"),
    _key("gateway_id"),
    _required("issued_s", BigInteger),
    _required("message", LargeBinary),
)

# Has one row once a collector has run.
heartbeat = Table("heartbeat", metadata, _required("alive_s", BigInteger))

# Holds each part of `heatcast service`. See heartbeat.py.
service_part = Table(
    "service_part",
    metadata,
    _key("name"),
    Column("due_s", BigInteger),  # of its next run; null for the collector
    Column("succeeded_s", BigInteger),
    Column("outcome", Text),  # of its latest run
)

# Holds the latest new id that each gateway has announced for each of its pumps' former ids.
renamed = Table(
    "renamed",
    metadata,
    _key("gateway_id"),
    _key("old"),
    _required("new", Text),
    _required("at_s", BigInteger),
)

# Holds each gateway's latest health message.
gateway = Table(
    "gateway",
    metadata,
    _key("id"),
    _required("healthy", Integer),
    _required("health", LargeBinary),
    Column("received_s", BigInteger),  # when this message first came; null if 0.2.0 stored it
    _required("pumps", Integer, server_default="1"),  # how many it says that it has
)

# Holds a hash of each erased id. See erased.py.
erased = Table("erased", metadata, Column("hash", LargeBinary, primary_key=True))

# Holds how much load the erased pumps may put on each feeder, by `feeder_key`.
erased_load = Table("erased_load", metadata, _key("feeder"), _required("kw", BigInteger))

# Has one row while forecasts may be missing, and otherwise none. See backfill_state.py.
backfill_state = Table(
    "shortfall", metadata, _required("delivered", BigInteger), _required("until_s", BigInteger)
)

# Holds the latest message of each topic, if that was rejected.
rejected_message = Table(
    "set_aside",
    metadata,
    _key("reason"),
    _key("topic"),
    _required("received_s", BigInteger),
    _required("detail", Text),
    _required("payload", LargeBinary),
    Column("feeder", Text),  # that an outdated forecast names
)

# Holds each place that `heatcast weather` has fetched for. Binary columns are JSON with a version.
weather_place = Table(
    "weather_place",
    metadata,
    _key("id"),  # latitude,longitude, and then its height in metres if that is known
    _required("in_use", Integer),  # an unused place keeps its record, which is costly to fetch
    Column("outlook", LargeBinary),
    Column("climate", LargeBinary),  # fitted to the record
    Column("fetched", LargeBinary),
    Column("record", LargeBinary),
)

# Holds the place whose weather each feeder has, by `feeder_key`.
feeder_place = Table("feeder_place", metadata, _key("feeder"), _required("place", Text))

# Holds roughly where each pump of `heatcast batch` is.
pump_location = Table(
    "pump_location",
    metadata,
    _key("pump"),
    Column("feeder", Text),
    _required("latitude", Double),
    _required("longitude", Double),
    Column("elevation_m", Double),
)

# Holds what the meter of each pump of `heatcast batch` measures.
meter = Table(
    "meter",
    metadata,
    _key("pump"),
    _required("whole_house", Integer),
    Column("dataset_gap", Integer),  # of its latest batch, if that had any
)

# Holds each metered pump's load on its busiest days.
measured = Table(
    "measured",
    metadata,
    _key("pump"),
    _required("household_kw", Double),
    _required("days", LargeBinary),  # one DayLoads of metered/day_loads.py
)

# Describes the latest batch's forecast of each pump that has kept a better one.
unused_forecast = Table(
    "unused_forecast",
    metadata,
    _key("pump"),
    _required("issued_s", BigInteger),
    _required("account", LargeBinary),  # an UnusedForecast, as JSON
)

# Holds what the latest batch of a dataset could not count, as JSON. See dataset_gaps.py.
dataset_gap = Table(
    "dataset_gap",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    _required("folder", Text),
    _required("unlisted", LargeBinary),
    _required("unreadable_files", LargeBinary),
)

# Holds how much of each weather server's quota is used up.
weather_quota = Table("weather_quota", metadata, _key("server"), _required("used", LargeBinary))
