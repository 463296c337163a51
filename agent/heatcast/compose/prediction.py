"""Runs the maths of many pumps' forecasts, up to the arrays that their messages are made from.

Each step is done for all pumps before the next, which keeps its code in the processor's cache. No
pump's figures depend on the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from heatcast.compose.inputs import Inputs, last_month_days, screened
from heatcast.forecast.daily.months import MONTHS, Estimated, Months, months_of_pumps
from heatcast.forecast.daily.prior import Site
from heatcast.forecast.daily.pump import FittedPump, Model, fit_pump
from heatcast.forecast.daily.whole_feeder import WholeFeederModel
from heatcast.forecast.hourly.extremes import Extremes, extremes
from heatcast.forecast.hourly.loads import Loads
from heatcast.forecast.hourly.response import responses
from heatcast.forecast.hourly.whole_feeder import whole_feeder_loads


@dataclass(frozen=True)
class Prediction:
    """Holds one pump's months and loads, and what they rest on."""

    inputs: Inputs  # screened
    fitted: FittedPump
    at_peak: FittedPump  # differs after a lasting drop, which the peaks leave out
    months: Months
    temps: Extremes
    loads: Loads
    own_shape: bool


def fit(model: Model, inputs: Inputs) -> FittedPump:
    """Fit the pump to its inputs, as of the issue time."""
    site = Site.of(inputs.place)
    history = inputs.past.history
    return fit_pump(
        model, site, history, inputs.climate, inputs.today, inputs.outlook, inputs.known_future
    )


def predict(model: Model, pumps: Sequence[Inputs], month_count: int = MONTHS) -> list[Prediction]:
    """Return each pump's prediction for so many months, from that of its issue time."""
    pumps = [screened(inputs, model.prior) for inputs in pumps]
    fits, at_peaks = zip(*(_fits(model, inputs) for inputs in pumps), strict=True)
    zones = [inputs.place.zone for inputs in pumps]
    all_months = months_of_pumps(fits, zones, list(map(_estimated, pumps)), month_count)
    temps = [
        extremes(fitted, months.edge_days, inputs.design_temp_c)
        for inputs, fitted, months in zip(pumps, fits, all_months, strict=True)
    ]
    rows = [row for row, inputs in enumerate(pumps) if not inputs.whole_feeder]
    of_pumps = iter(
        responses(
            [at_peaks[row] for row in rows], [temps[row].winter.design.temp_c for row in rows]
        )
    )
    loads, own_shapes = zip(
        *(
            whole_feeder_loads(at_peak) if inputs.whole_feeder else next(of_pumps)
            for inputs, at_peak in zip(pumps, at_peaks, strict=True)
        ),
        strict=True,
    )
    return list(map(Prediction, pumps, fits, at_peaks, all_months, temps, loads, own_shapes))


def _fits(model: Model, inputs: Inputs) -> tuple[FittedPump, FittedPump]:
    """Return the fit for the months, and that for the peaks."""
    past = inputs.past
    assert past.screening is not None
    if inputs.whole_feeder:
        model = WholeFeederModel.of(model, past.history)
    fitted = fit(model, inputs)
    if (for_peaks := past.screening.for_peaks) is None:
        return fitted, fitted
    return fitted, fit(model, replace(inputs, past=replace(past, history=for_peaks)))


def _estimated(inputs: Inputs) -> Estimated:
    past = inputs.past
    if inputs.virtual_meter is None or past.estimated is None:
        return Estimated()
    this_month = past.estimated.between(last_month_days(inputs.today)[1], inputs.today + 1)
    this_month_kwh = float(this_month.measured_kwh.sum())
    return Estimated(past.estimated_share, this_month_kwh, inputs.virtual_meter.relative_error)
