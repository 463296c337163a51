"""Stores that the operator takes a pump's changed use as its normal one."""

import numpy as np
from sqlalchemy import Connection

from heatcast.core.errors import HeatcastError
from heatcast.operator.db import audit_flags, renames, stored_forecasts
from heatcast.operator.db.packed import joined
from heatcast.operator.db.schema import pump, stored_forecast


def accept(connection: Connection, pump_id: str, undo: bool = False) -> None:
    """Accept a pump's flagged use or its lasting drop. With `undo`, withdraw both."""
    renames.check_present(connection, pump_id)
    columns = pump.c.flagged_month, pump.c.issued_s, stored_forecast.c.numbers
    row = connection.execute(stored_forecasts.latest(*columns).where(pump.c.id == pump_id)).one()
    changes: dict[str, str | int | None] = {}
    if undo:
        changes = {"accepted_month": None, "accepted_drop_s": None}
    else:
        if row.flagged_month is not None:
            changes["accepted_month"] = row.flagged_month
        if np.isfinite(joined([row.numbers])["present_share"]).all():
            changes["accepted_drop_s"] = row.issued_s
    if not changes:
        raise HeatcastError(
            f"pump {pump_id!r} is not flagged, and has no lasting drop; nothing was changed"
        )
    connection.execute(pump.update().filter_by(id=pump_id).values(changes))
    audit_flags.refresh(connection, [pump_id])
