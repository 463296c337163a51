"""Real cold spells, and the forecasts for them from a history that leaves the spell out."""

from dataclasses import dataclass, replace

import numpy as np

from heatcast.forecast.daily.pump import fit_pump
from heatcast.forecast.hourly.loads import Groups, Loads, add_up
from heatcast.forecast.hourly.peaks import Peaks
from heatcast.forecast.hourly.response import response
from heatcast.forecast.weather.climate import COLD
from heatcast.forecast.weather.design import season
from support.pumps import day


@dataclass
class Spell:
    pumps: list  # fitted to the history
    real_kw: np.ndarray  # [pump, hour]
    coldest_c: float
    design: object

    @classmethod
    def of(cls, model, devices, spell, history, hourly=True):
        """Both spans are a first day and an end day. Pumps need nearly all of the spell's hours."""
        first, end, start, today = map(day, (*spell, *history))
        pumps, real = [], []
        for device in devices:
            during, past = device.history.between(first, end), device.history.between(start, today)
            hours = np.isfinite(during.hourly_kw).sum()
            if hours >= 0.95 * 24 * (end - first) and len(during.days) == end - first:
                past = past if hourly else replace(past, hourly_kw=past.hourly_kw * np.nan)
                pumps.append(fit_pump(model, device.site, past, device.climate(today), today))
                real.append(during)
        last = pumps[-1]
        design = season(COLD, last.climate, last.history, last.weather, today).design
        real_kw = np.nan_to_num([each.hourly_kw.ravel() for each in real])
        return cls(pumps, real_kw, np.nanmin(real[-1].temp_c), design)

    def loads(self, **cold):
        """Each pump's loads, with these fields of the cold prior changed."""
        found = []
        for pump in self.pumps:
            state = replace(pump.state, cold=replace(pump.state.cold, **cold))
            found.append(vars(response(replace(pump, state=state), self.design.temp_c)).values())
        return Loads(*map(np.array, zip(*found, strict=True)))


def peaks_in_groups(loads, size):
    """The peaks of feeders of `size` pumps each. Any pumps left over count for nothing."""
    feeders, left_over = divmod(len(loads.kw), size)
    counts = [[1] * size for _ in range(feeders)]
    counts[-1] += [0] * left_over
    return Peaks.of(add_up(loads, Groups.of(counts)).with_rebound())
