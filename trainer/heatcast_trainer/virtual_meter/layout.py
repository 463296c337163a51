"""Defines the Euros Energy layout: 5-minute rows of scaled temperatures, and a unitless load."""

CHANNELS = tuple(f"t{number}" for number in range(1, 14))
DEVICE = "deviceId"
TIME = "timedate"
PERIOD = "period"
LOAD = "x2"
CATEGORIES = ("deviceType", "x3")
LABELS = (PERIOD, *CATEGORIES)
# Temperatures are scaled to 0 to 1, but new readings may leave the bounds that scaled the old.
# The load has no unit, so only an absurd one is refused here.
RANGES = dict.fromkeys(CHANNELS, (-0.5, 1.5)) | {LOAD: (0.0, 1e6)}
TRAIN = "train"
PERIOD_WEIGHTS = {"valid": 2 / 6, "test": 4 / 6}  # each period's share of the six months to predict
# This file lies beside a simulated data.csv, so that all that is made from it is marked as
# simulated.
SIMULATED_NOTE = "SIMULATED.txt"
