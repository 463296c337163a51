"""Keeps implausible days out of a forecast's inputs, and accounts for them."""

from dataclasses import replace

import numpy as np

from heatcast.core.message import Implausible
from heatcast.forecast.plausibility import doubts
from heatcast.forecast.prior import FleetPrior, Site
from heatcast.issuing.inputs import Inputs


def screened(inputs: Inputs, prior: FleetPrior) -> tuple[Inputs, Implausible | None]:
    """The inputs with those days as gaps, and what to say of them if there are any."""
    past = inputs.past
    found = doubts(past.history, Site.of(inputs.place), prior, inputs.climate)
    out = found.too_low | found.too_high
    if not out.any():
        return inputs, None
    last = np.flatnonzero(out)[-1]
    account = Implausible(
        days=int(out.sum()),
        reads="too_low" if found.too_low[last] else "too_high",
        ongoing=not past.history.measured_kwh[last + 1 :].any(),
    )
    estimated = past.estimated and past.estimated.without_energy(out)
    past = replace(past, history=past.history.without_energy(out), estimated=estimated)
    return replace(inputs, past=past, known_audit=None), account
