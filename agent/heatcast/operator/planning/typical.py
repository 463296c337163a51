"""Derives a typical pump, a local size and a local hourly shape from the fleet.

They fill in for pumps that have no forecast, no readings, or no hourly readings.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from heatcast.bundles.unknown_pump import unknown_pump
from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.message import MAX_KW
from heatcast.forecast.hourly.features import at_level
from heatcast.forecast.hourly.loads import KIND_SHARES, TEMPS_C, Loads, between_knots
from heatcast.operator.db.packed import MONTH_H, TINY_KW, Packed, loads_of
from heatcast.operator.planning.energy import quantiles
from heatcast.operator.planning.sums import Sums, mean_kw

# An evenly spread sample of this many pumps tells a fleet's mean to about 2%.
_SAMPLE_PUMPS = 600
# Pumps differ in size by at least this share, however alike the first few are. In `swiss-pumps`,
# the standard deviation of a winter day's energy is about half of its mean.
_LEAST_RELATIVE_SD = 0.5
_SIZE_KNOT = int(np.abs(TEMPS_C).argmin())  # near 0 °C
_LEAST_HEATING_KW = 0.25  # a pump that draws less there is off, or heats only water
# Of `swiss-pumps`, 99% take less than this multiple of their upper quartile.
_FAR_LARGER = 3
_SMALLEST_SHARE = 0.25  # of its description's load; this is three standard deviations below it
_HOUSE_KW = 1.5  # in its busiest month; pumps that are off must not make a house look large
# The model's own idea of a described pump counts as much as this many of the fleet's pumps.
_MODEL_PUMPS = 3
_TINY_KW = 1e-6


def sample(indices: Ints) -> Ints:
    """Return an evenly spaced sample of at most `_SAMPLE_PUMPS` of the indices."""
    return indices[:: len(indices) // _SAMPLE_PUMPS + 1]


def typical_pump(fleet: Packed) -> Packed:
    """Return one packed forecast for an unknown pump: the mean of the fleet.

    Its uncertainty includes how much the fleet's pumps differ from each other.
    """
    fleet = _without_far_larger(fleet)
    typical = fleet[[len(fleet) // 2]]
    months = typical["months"]
    for name in ("mean_kwh", "ladder_kwh", "normal_c", "sd_c", "low_c", "high_c"):
        months[name] = fleet["months"][name].mean(axis=0)
    months["measured_kwh"] = months["estimated_kwh"] = 0
    months["own_sd_kwh"] = _sd_of_another(
        fleet["months"]["mean_kwh"], fleet["months"]["own_sd_kwh"]
    )
    months["quantiles_kwh"] = quantiles(
        months["ladder_kwh"], months["own_sd_kwh"], months["measured_kwh"]
    )
    for name in ("temp_c", "sd_c"):
        typical["design"][name] = fleet["design"][name].mean(axis=0)
    typical["design"]["source"] = fleet["design"]["source"].min(axis=0)

    loads = loads_of(fleet)
    level_kw = mean_kw(loads.kw)
    day_sd_kw = _sd_of_another(level_kw, loads.day_sd_kw)
    shape_variance = (KIND_SHARES @ loads.kw - level_kw[..., None]).var(axis=0)
    # If the known pumps' mean is off, it is off for every unknown one, so that error is shared. A
    # few small pumps are also no proof that the rest are smaller than the model expects.
    expected_kw = unknown_pump().day_kw(TEMPS_C).mean(axis=1)
    below_model_kw = np.maximum(expected_kw - level_kw.mean(axis=0), 0) * 2 / (len(fleet) + 1)
    sampling_sd_kw = np.hypot(day_sd_kw / np.sqrt(len(fleet)), below_model_kw)
    fields = {name: values.mean(axis=0) for name, values in vars(loads).items()}
    fields["hour_sd_kw"] = np.sqrt((loads.hour_sd_kw**2).mean(axis=0) + shape_variance)
    fields["day_sd_kw"] = day_sd_kw
    fields["extrapolation_sd_kw"] = np.hypot(fields["extrapolation_sd_kw"], sampling_sd_kw)
    for name, values in fields.items():
        typical["loads"][name] = np.minimum(values, MAX_KW)
    # Nameplates limit the pumps that have them, and not the next one.
    typical["loads"]["nameplate_kw"] = MAX_KW
    typical["own_shape"] = False
    return typical


def is_too_small(packed: Packed) -> Flags:
    """Flag the pumps that draw next to nothing, or far less than their descriptions suggest."""
    busiest_kw = packed["months"]["mean_kwh"].max(axis=1) / MONTH_H
    level_kw = packed["loads"]["kw"][:, _SIZE_KNOT].mean(axis=(1, 2), dtype=float)
    least_kw = np.fmax(_SMALLEST_SHARE * packed["described_kw"], TINY_KW)
    return np.asarray(np.maximum(busiest_kw, level_kw) < least_kw)


def is_off_in_frost(packed: Packed) -> Flags:
    """Flag the pumps that draw far less in a hard frost than their descriptions suggest."""
    is_low = packed["design_cold_peak_kw"] < _SMALLEST_SHARE * packed["described_kw"]
    return np.asarray(is_low & (packed["design"]["temp_c"][:, 0] < 0))


def _without_far_larger(fleet: Packed) -> Packed:
    """Return the pumps that are not far larger than most, as a block of flats among houses is."""
    if not len(fleet):
        return fleet
    kw = fleet["months"]["mean_kwh"].max(axis=1) / MONTH_H
    upper_quartile_kw = np.sort(kw)[3 * (len(kw) - 1) // 4]
    return np.compress(kw <= _FAR_LARGER * max(upper_quartile_kw, _HOUSE_KW), fleet)


def default_pump(like: Packed) -> Packed:
    """Return the packed forecast of the model's own typical pump, in the climate of `like`.

    It serves a fleet that has no sound forecast at all.
    """
    return typical_pump(with_loads(like, unknown_pump(like["months"]["normal_c"].max())))


def with_loads(like: Packed, loads: Loads) -> Packed:
    """Return a packed forecast in the climate of `like`, with these loads and their energies."""
    packed = like.copy()
    packed["unit_kw"], packed["whole_feeder"] = 1, False
    for name, values in vars(loads).items():
        packed["loads"][name] = values
    months = packed["months"]
    months["mean_kwh"] = loads.day_kw(months["normal_c"]).mean(axis=-1) * MONTH_H
    months["ladder_kwh"] = months["mean_kwh"][..., None]
    months["own_sd_kwh"] = 0
    return packed


def _sd_of_another(values: Floats, own_sd: Floats) -> Floats:
    """Return the standard deviation of one more value like those along the first axis."""
    between = np.maximum(values.std(axis=0), _LEAST_RELATIVE_SD * values.mean(axis=0))
    return np.asarray(np.sqrt(between**2 + (own_sd**2).mean(axis=0)))


@dataclass(frozen=True, eq=False)
class LocalSize:
    """Holds what the fleet's pumps with readings draw, over what their descriptions suggest.

    Houses on one grid are built and heated alike, so this holds for their neighbours too.
    """

    per_described: Floats  # [knot]
    pumps: int

    def apply_to(self, unread: Packed) -> Packed:
        """Return the packed forecasts of pumps without readings, moved towards the fleet's load."""
        unread = unread.copy()
        loads, months = loads_of(unread), unread["months"]
        level_kw = _level_kw(loads.kw)[..., 0, 0]
        factor = np.nan_to_num(
            unread["described_kw"][:, None] * self.per_described / level_kw, nan=1
        )
        factor = 1 + (factor - 1) * self.pumps / (self.pumps + _MODEL_PUMPS)
        size = factor[:, [_SIZE_KNOT]]
        # Its own description may promise more in hard cold, as a heater's nameplate does.
        factor[:, :_SIZE_KNOT] = np.maximum(factor[:, :_SIZE_KNOT], size)
        for name, values in vars(loads.scaled(factor, size)).items():
            unread["loads"][name] = np.minimum(values, MAX_KW)
        temp_c = months["normal_c"]
        by_month = between_knots(factor * level_kw, temp_c) / between_knots(level_kw, temp_c)
        for name in ("mean_kwh", "quantiles_kwh", "own_sd_kwh", "ladder_kwh"):
            months[name] = (months[name].T * by_month.T).T
        return unread


def local_size(read: Packed) -> LocalSize | None:
    """Return how these pumps compare with their descriptions, or None if none says."""
    read = _without_far_larger(read[read["described_kw"] > 0])
    if not len(read):
        return None
    level_kw = _level_kw(loads_of(read).kw)[..., 0, 0]
    # One mistyped description must not shrink every pump without readings.
    described_kw = np.minimum(read["described_kw"], _FAR_LARGER * np.median(read["described_kw"]))
    return LocalSize(level_kw.sum(axis=0) / described_kw.sum(), len(read))


@dataclass(frozen=True)
class LocalShape:
    """Holds the mean load of the fleet's pumps that have an hourly shape of their own.

    Pumps on one grid share timers and blocked hours, so the shape suits their neighbours too.
    """

    kw: Floats  # [knot, kind of day, hour]
    sampling_variance: (
        Floats  # [knot, 1, 1]: the variance of its shape that comes from having few pumps
    )
    pumps: int

    def apply_to(self, kw: Floats, shapeless_kw: Floats) -> Floats:
        """Return the totals `kw` with their part `shapeless_kw` moved towards this shape.

        It moves only as far as the two shapes differ by more than the sampling variance.
        """
        own_level_kw = _level_kw(self.kw)
        level_kw = _level_kw(shapeless_kw)
        usual_shape = shapeless_kw / level_kw
        difference = ((self.kw / own_level_kw - usual_shape) ** 2).mean(axis=(2, 3), keepdims=True)
        weight = 1 - self.sampling_variance / np.maximum(difference, self.sampling_variance)
        weight *= 1 - 1 / self.pumps  # a few may also agree because they are one owner's
        size = (level_kw / own_level_kw)[:, [_SIZE_KNOT]]
        local_kw = at_level(size * self.kw, size * own_level_kw, level_kw, usual_shape)
        least_kw = np.minimum(kw - shapeless_kw, 0)  # Only a whole feeder's meter exports.
        return np.asarray(np.maximum(kw + weight * (local_kw - shapeless_kw), least_kw))


@dataclass(frozen=True, eq=False)
class Typical:
    """Holds all that a fleet says of the pumps that it knows too little about."""

    pump: Packed  # It stands for an unreported, added or implausible one.
    shape: LocalShape | None = None
    size: LocalSize | None = None

    @cached_property
    def sums(self) -> Sums:
        return Sums.of(self.pump, are_elsewhere=True)


def local_shape(hourly: Packed) -> LocalShape | None:
    """Return the mean shape of these pumps, or None unless at least two of them heat."""
    kw = loads_of(_without_far_larger(hourly)).kw
    kw = kw[_level_kw(kw)[:, _SIZE_KNOT, 0, 0] > _LEAST_HEATING_KW]
    if len(kw) < 2:
        return None
    fleet_kw = kw.mean(axis=0)
    shape = fleet_kw / _level_kw(fleet_kw)
    scatter = ((kw - _level_kw(kw) * shape) ** 2).mean(axis=(0, 2, 3))[:, None, None]
    return LocalShape(fleet_kw, scatter / _level_kw(fleet_kw) ** 2 / (len(kw) - 1) + 1e-6, len(kw))


def _level_kw(kw: Floats) -> Floats:
    """Return the mean kW over a week, as [..., knot, 1, 1]."""
    return np.asarray(mean_kw(kw)[..., None, None] + _TINY_KW)
