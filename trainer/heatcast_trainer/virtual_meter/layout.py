"""The Euros Energy layout: 5-minute rows of scaled temperatures, with a load that has no unit."""

CHANNELS = tuple(f"t{number}" for number in range(1, 14))
DEVICE, TIME, PERIOD, LOAD = "deviceId", "timedate", "period", "x2"
CATEGORIES = ("deviceType", "x3")
# Temperatures are scaled to 0 to 1, but new readings may leave the bounds that scaled the old.
SCALED_RANGE = (-0.5, 1.5)
TRAIN = "train"
PERIOD_WEIGHTS = {"valid": 2 / 6, "test": 4 / 6}
# Lies beside a simulated data.csv, so that all that is made from it says so.
SIMULATED_NOTE = "SIMULATED.txt"
