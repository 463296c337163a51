"""Reads the WiDS 2022 buildings, and gives each row what was known before its year."""

from pathlib import Path

import polars as pl

from heatcast.core.errors import InputFileError
from heatcast.core.units import NO_VALUE_WORDS
from heatcast.tables.base.names import column_key
from heatcast.tables.formats.opening import open_table
from heatcast_trainer.core.frames import number_column, text_column

YEAR = "Year_Factor"
STATE = "State_Factor"
TYPE = "facility_type"
TARGET = "site_eui"
AREA = "floor_area"
BUILT = "year_built"
STARS = "energy_star_rating"
CATEGORIES = (STATE, "building_class", TYPE)
KEY = (*CATEGORIES, AREA, BUILT)
LAGS = ("lag_last", "lag_mean", "lag_count", "lag_gap")
MORE_LAGS = (
    *("lag_twins", "lag_mean_vs_last", "lag_last_vs_type", "lag_cold_change"),
    *("lag_stars_change", "lag_stars_vs_mean", "lag_stars_shift"),
)
GROUP_MEANS = ("type_mean", "type_median", "state_type_mean")
LOOSE_MATCHES = (
    *("same_size_and_age", "same_type_and_size", "same_size", "same_size_count"),
    *("nearest_in_size", "nearest_size_miss", "nearest_stars_change"),
)

_MONTHS = "january february march april may june july august september october november december"
_MONTHLY = [f"{month}_{kind}_temp" for month in _MONTHS.split() for kind in ("min", "avg", "max")]
# The wind and fog columns are left out: the test year mostly lacks them.
DETAILED_WEATHER = [
    *(*_MONTHLY, "avg_temp", "precipitation_inches", "snowfall_inches", "snowdepth_inches"),
    *(f"days_below_{f}F" for f in (30, 20, 10, 0)),
    *(f"days_above_{f}F" for f in (80, 90, 100, 110)),
]
_WEATHER = [*DETAILED_WEATHER, "ELEVATION", "cooling_degree_days", "heating_degree_days"]
PLACE = (STATE, *_WEATHER, "winter_temp", "summer_temp", "annual_range")
_OLDEST_YEAR_BUILT = 1600  # Earlier years, such as 0, stand for unknown.
# With so many rows, a group's mean is halfway from the wider mean to its own.
_GROUP_PRIOR_ROWS = 5


def read_buildings(path: Path, with_target: bool) -> pl.DataFrame:
    numbers = [YEAR, AREA, BUILT, STARS, *_WEATHER]
    if with_target:
        numbers.append(TARGET)
    table = open_table(path, ["id", *CATEGORIES, *numbers]).in_memory()
    rows = pl.DataFrame({"id": text_column(table, "id")})
    if rows.is_empty():
        raise InputFileError(f"{path} holds no rows")
    for name in CATEGORIES:
        written = text_column(table, name).alias(as_written(name))
        labels = written.replace({text: _label(text) for text in written.unique()})
        rows = rows.with_columns(written, labels.alias(name))
    rows = rows.with_columns(number_column(table, name).alias(name) for name in numbers)
    faults = {
        "id is empty": pl.col("id") == "",
        "id is used twice": ~pl.col("id").is_first_distinct(),
        f"{YEAR} is empty": pl.col(YEAR).is_null(),
        f"{AREA} must be above 0": pl.col(AREA) <= 0,
    } | ({f"{TARGET} must not be negative": pl.col(TARGET) < 0} if with_target else {})
    for fault, found in faults.items():
        if len(bad := rows.select(found.arg_true())):
            line, _ = list(table.cells("id"))[bad.item(0, 0)]
            raise InputFileError(f"{path}, line {line}: {fault}")
    built = pl.when(pl.col(BUILT) >= _OLDEST_YEAR_BUILT).then(BUILT)
    return rows.with_columns(built)


def as_written(category: str) -> str:
    """Return the name of the column that keeps the file's own spelling of a category."""
    return f"{category} as written"


def _label(text: str) -> str | None:
    return None if text.casefold() in NO_VALUE_WORDS else column_key(text)


def own_features(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the features that each row gives by itself."""

    def mean_temp(*months: str) -> pl.Expr:
        return pl.mean_horizontal(f"{month}_avg_temp" for month in months)

    monthly = [name for name in _MONTHLY if "_avg_" in name]
    return rows.select(
        *(_codes(rows, name) for name in CATEGORIES),
        *(AREA, BUILT, STARS, *_WEATHER),
        log_floor_area=pl.col(AREA).log(),
        winter_temp=mean_temp("december", "january", "february"),
        summer_temp=mean_temp("june", "july", "august"),
        annual_range=pl.max_horizontal(monthly) - pl.min_horizontal(monthly),
        no_rating=pl.col(STARS).is_null(),
    )


def _codes(rows: pl.DataFrame, name: str) -> pl.Expr:
    """Return a category's codes, in order of first year so that later years change none.

    A value counts as unknown in its first year.
    """
    values = rows.drop_nulls(name).group_by(name).agg(pl.col(YEAR).min()).sort(YEAR, name)[name]
    code = pl.col(name).replace_strict(
        values, range(len(values)), default=None, return_dtype=pl.Int64
    )
    return pl.when(pl.col(YEAR) > pl.col(YEAR).min().over(name)).then(code)


def history_features(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each row's features from strictly earlier years, so none sees its own year."""
    rows = rows.with_row_index("row")
    years = [
        _from_earlier(own, rows.filter(pl.col(YEAR) < year).drop_nulls(TARGET))
        for (year,), own in rows.group_by(YEAR)
    ]
    return pl.concat(years).sort("row").drop("row")


def _from_earlier(own: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    eui = pl.col(TARGET)
    latest = pl.col(YEAR) == pl.col(YEAR).max()
    last_eui = eui.filter(latest).mean()
    overall = pl.lit(earlier[TARGET].mean(), pl.Float64)

    def joined(rows: pl.DataFrame, key: tuple[str, ...], **values: pl.Expr) -> pl.DataFrame:
        groups = earlier.group_by(key).agg(**values)
        return rows.join(groups, key, how="left", nulls_equal=True, maintain_order="left")

    def shrunk(total: str, count: str, prior: pl.Expr) -> pl.Expr:
        weighted = pl.col(total).fill_null(0) + _GROUP_PRIOR_ROWS * prior
        return weighted / (pl.col(count).fill_null(0) + _GROUP_PRIOR_ROWS)

    rows = joined(
        own,
        KEY,
        lag_last=last_eui,
        lag_mean=eui.mean(),
        lag_count=pl.len(),
        last_year=pl.col(YEAR).max(),
        lag_twins=latest.sum(),
        last_stars=pl.col(STARS).filter(latest).mean(),
        mean_stars=pl.col(STARS).mean(),
        last_cold=pl.col("heating_degree_days").filter(latest).mean(),
    )
    rows = joined(rows, (TYPE,), type_sum=eui.sum(), type_count=pl.len(), type_median=eui.median())
    rows = joined(rows, (STATE, TYPE), state_sum=eui.sum(), state_count=pl.len())
    rows = joined(rows, (STATE, AREA, BUILT), same_size_and_age=last_eui)
    rows = joined(rows, (STATE, TYPE, AREA), same_type_and_size=last_eui)
    rows = joined(rows, (STATE, AREA), same_size=last_eui, same_size_count=latest.sum())
    type_mean = shrunk("type_sum", "type_count", overall)
    rows = rows.with_columns(
        type_mean=type_mean, state_type_mean=shrunk("state_sum", "state_count", type_mean)
    )
    rows = _with_nearest_in_size(rows, earlier)
    rows = rows.with_columns(
        pl.col("lag_count").fill_null(0),
        lag_gap=pl.col(YEAR) - pl.col("last_year"),
        nearest_stars_change=pl.col(STARS) - pl.col("nearest_stars"),
        lag_mean_vs_last=(pl.col("lag_mean") + 1) / (pl.col("lag_last") + 1),
        lag_last_vs_type=(pl.col("lag_last") + 1) / (pl.col("state_type_mean") + 1),
        lag_stars_change=pl.col(STARS) - pl.col("last_stars"),
        lag_stars_vs_mean=pl.col(STARS) - pl.col("mean_stars"),
        lag_stars_shift=_stars_z(pl.col(STARS)) - _stars_z(pl.col("last_stars")),
        lag_cold_change=pl.col("heating_degree_days") - pl.col("last_cold"),
    )
    return rows.select("row", *LAGS, *MORE_LAGS, *GROUP_MEANS, *LOOSE_MATCHES)


def _stars_z(stars: pl.Expr) -> pl.Expr:
    """Return a rating's logit. It is a percentile, so a step near an end means far more energy."""
    share = (stars.clip(0, 100) + 1) / 102
    return (share / (1 - share)).log()


def _with_nearest_in_size(rows: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """Add the features of the earlier building that is nearest in size among its kind.

    Owners correct their floor areas, which makes a known building look new.
    """
    key = [STATE, TYPE, BUILT]
    latest = earlier.filter(pl.col(YEAR) == pl.col(YEAR).max().over(KEY)).drop_nulls(AREA)
    candidates = latest.group_by(*key, AREA).agg(
        nearest_in_size=pl.col(TARGET).mean(), nearest_stars=pl.col(STARS).mean()
    )
    found = rows.sort(AREA).join_asof(
        candidates.with_columns(nearest_area=AREA).sort(AREA),
        on=AREA,
        by=key,
        strategy="nearest",
        check_sortedness=False,
    )
    return found.with_columns(nearest_size_miss=(pl.col(AREA) / pl.col("nearest_area")).log().abs())
