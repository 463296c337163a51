"""A power cut under the maintenance commands."""

from heatcast.gateway.maintenance import backup, forget, rename, restore
from heatcast.gateway.store.database import FILE_NAME
from support import T0
from support.gateway import ENERGY, Gateway
from support.power_cuts.scenarios import Scenario, note, noted


class Maintenance(Scenario):
    """Twenty hours are backed up, half forgotten, renamed, and restored."""

    STATES = (("p1", 20), ("p1", 20), ("p1", 10), ("p9", 10), ("p1", 20))  # the id and its hours

    def prepare(self, folder):
        gateway = Gateway(folder.parent, ENERGY, top=f'state_dir = "{folder / "state"}"')
        gateway.replay(*((3600 * n + 3600, "e", {"ts": T0 + 3600 * n, "v": 1}) for n in range(20)))

    def run(self, folder):
        config = self.configured(folder, ENERGY)
        with self.opened(folder) as database:
            backup.write_backup(database, config, folder / "copy.db", T0)
            note("done", "backup")
            forget.forget(database, config, forget.PumpSpan.touching("p1", T0, T0 + 36_000))
            note("done", "forget")
            rename.rename(database, config, "p1", "p9", T0)
            note("done", "rename")
        restore.restore(config, folder / "copy.db", force=False, now_s=T0)
        note("done", "restore")

    def restart(self, folder, notes, _rng):
        done = len(noted(notes, "done"))
        with self.opened(folder) as database:
            (found,) = database.query(
                "SELECT pump, count(*) FROM stream_hour JOIN hour USING (pump, start_s) GROUP BY 1"
            )
        assert found in self.STATES[done : done + 2], "a finished command is undone"
        copies = [folder / "copy.db"] * bool(done)
        if done >= 3 and found == self.STATES[-1]:
            (aside,) = (folder / "state").glob(f"*.replaced-*/{FILE_NAME}")
            copies.append(aside)
        assert all(copy.exists() and backup.checked_label(copy) for copy in copies), (
            "a copy is lost"
        )
