"""The daemon's forecast worker: one job in on stdin, a line for each pump out on stdout."""

import os
import sys
from pathlib import Path

import msgspec

from heatcast.daemon.jobs import Answer, Job
from heatcast.errors import HeatcastError
from heatcast.issue import Issuer
from heatcast.store.database import Database


def main() -> None:
    os.nice(10)  # readings come first
    job = msgspec.json.decode(sys.stdin.buffer.readline(), type=Job)
    pumps = {pump.id: pump for pump in job.config.pump}
    with Database(job.config.state_dir) as database:
        try:
            issuer = Issuer(job.config, database, Path(job.model_dir))
        except HeatcastError as error:
            _send(Answer(problem=str(error)))
            return
        _send(Answer())
        for pump_id in job.pump_ids:
            try:
                answer = Answer(pump_id, issuer.issue(pumps[pump_id], job.issued_s))
            except Exception as error:  # one pump's failure must leave the others running
                answer = Answer(pump_id, problem=str(error) or repr(error))
            _send(answer)


def _send(answer: Answer) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(answer) + b"\n")
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
