"""The collector's tables, as a new database gets them. Times are seconds since 1970.

A change here needs a step in migrations.py.
"""

from functools import partial
from typing import Any

from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, MetaData, Table, Text

NO_GATEWAY = ""  # the `gateway_id` of a forecast that `heatcast batch` made from meter data

metadata = MetaData()

_key = partial(Column, type_=Text, primary_key=True)
_required = partial(Column, nullable=False)


def _issue_columns() -> list[Column[Any]]:
    """Which forecast a row came from. Forecasts are ordered by these columns, in turn."""
    return [
        _required("issued_s", BigInteger),
        _required("sequence", BigInteger),
        _required("gateway_id", Text),
    ]


# One row: the schema's version, and the name of the collector's session at the broker.
about = Table(
    "heatcast_store", metadata, _required("version", Integer), _required("client_id", Text)
)

# Each pump's latest forecast.
pump = Table(
    "pump",
    metadata,
    _key("id"),
    *_issue_columns(),
    Column("feeder", Text),
    _required("status", Text),
    _required("first_month", Text),
    Column("flagged_kwh", Double),  # the excess in `flagged_month`; see flags.py
    _required("reading_s", BigInteger),  # of the last reading; 0 if there is none
    Column("retired_s", BigInteger),
    _required("numbers", LargeBinary),  # one numbers.PACKED, derived from the message
    _required("message", LargeBinary),
    _required("source", Text, server_default="gateway"),  # or "meter", from `heatcast batch`
    Column("implausible", Text),  # too_low or too_high, while its latest readings are
    Column("flagged_since", Text),
    Column("flagged_month", Text),
    Column("accepted_month", Text),  # the operator took its use in this month as normal
)

# The first forecast that was issued in each month.
first_forecast = Table(
    "first_forecast",
    metadata,
    _key("pump"),
    _key("month"),
    *_issue_columns(),
    _required("in_hindsight", Integer, server_default="0"),  # by a batch with an earlier --at
    _required("message", LargeBinary),
)

# Each month that `heatcast batch --track-record` forecast afterwards, with what was measured.
hindsight = Table(
    "hindsight",
    metadata,
    _key("pump"),
    _key("month"),
    _required("measured_kwh", Double),
    _required("coverage", Double),
    Column("trained_on", Text),  # a record_views.TrainedOn
    _required("first_hour_s", BigInteger),
    _required("forecast", LargeBinary),  # one record_layout.FORECAST
    Column("hourly_kw", LargeBinary),  # each hour as record_layout.HOURLY_KW; NaN is a gap
)

# The fullest, and then the latest, `last_month` that was sent about each month.
past_month = Table(
    "past_month",
    metadata,
    _key("pump"),
    _key("month"),
    _required("covered_tenths", Integer),
    *_issue_columns(),
    _required("account", LargeBinary),
)

# When each gateway last spoke for a pump.
claim = Table(
    "claim", metadata, _key("pump"), _key("gateway_id"), _required("issued_s", BigInteger)
)

# The latest new id that each gateway has announced for each of its pumps' former ids.
renamed = Table(
    "renamed",
    metadata,
    _key("gateway_id"),
    _key("old"),
    _required("new", Text),
    _required("at_s", BigInteger),
)

# Each gateway's latest health message.
gateway = Table(
    "gateway", metadata, _key("id"), _required("healthy", Integer), _required("health", LargeBinary)
)

# One row while forecasts may be missing, and otherwise none. See shortfall.py.
shortfall = Table(
    "shortfall", metadata, _required("delivered", BigInteger), _required("until_s", BigInteger)
)

# The latest message of each topic, if it is at fault.
set_aside = Table(
    "set_aside",
    metadata,
    _key("reason"),
    _key("topic"),
    _required("received_s", BigInteger),
    _required("detail", Text),
    _required("payload", LargeBinary),
    Column("feeder", Text),  # that an outdated forecast names
)

# Each place that `heatcast weather` has fetched for. The binary columns hold JSON with a version.
weather_place = Table(
    "weather_place",
    metadata,
    _key("id"),  # latitude,longitude
    _required("in_use", Integer),  # one that is not keeps its record, which is costly to fetch
    Column("outlook", LargeBinary),
    Column("climate", LargeBinary),  # fitted to the record
    Column("fetched", LargeBinary),
    Column("record", LargeBinary),
)

# The place whose weather each feeder has, by `feeder_key`.
feeder_place = Table("feeder_place", metadata, _key("feeder"), _required("place", Text))

# Roughly where each pump of `heatcast batch` is.
pump_location = Table(
    "pump_location",
    metadata,
    _key("pump"),
    Column("feeder", Text),
    _required("latitude", Double),
    _required("longitude", Double),
)

# What the meter of each pump of `heatcast batch` measures.
meter = Table("meter", metadata, _key("pump"), _required("whole_house", Integer))

# How much of each weather server's quota is used up.
weather_quota = Table("weather_quota", metadata, _key("server"), _required("used", LargeBinary))
