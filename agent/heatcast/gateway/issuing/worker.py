"""Runs one job from stdin for the daemon, and writes each answer to stdout as a line of JSON."""

import os
import sys
import time

import msgspec

from heatcast.core.updates import UpdateRefusedError
from heatcast.gateway.issuing.issuer import Issuer
from heatcast.gateway.issuing.job import Answer, Job
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.installed import bundle_dir


def main() -> None:
    os.nice(10)  # Readings come first.
    job = msgspec.json.decode(sys.stdin.buffer.readline(), type=Job)
    try:
        with Database(job.config.state_dir) as database:
            if job.fetch_weather:
                _fetch_weather(job, database)
            elif job.update is None:
                _forecast(job, database)
            else:
                from heatcast.gateway.issuing.trial import install_update

                install_update(job.config, database, job.update, job.issued_s)
                _send(Answer())
    except Exception as error:
        refusal = error.refusal if isinstance(error, UpdateRefusedError) else None
        _send(Answer(problem=str(error) or repr(error), refusal=refusal))


def _fetch_weather(job: Job, database: Database) -> None:
    from heatcast.gateway.issuing.fetching import fetch_weather

    # From here on, the worker keeps to the daemon's clock.
    offset_s = job.issued_s - time.monotonic()
    failures = fetch_weather(job.config, database, lambda: offset_s + time.monotonic())
    for failure in failures:
        if failure.part != "forecast":  # A plan or a server may lack the other parts for good.
            print(f"weather: {failure}", file=sys.stderr)
    _send(Answer(problem=next((str(each) for each in failures if each.part == "forecast"), "")))


def _forecast(job: Job, database: Database) -> None:
    pumps = {pump.id: pump for pump in job.config.pump}
    model_dir = bundle_dir(job.config, job.versions.get("forecast"))
    issuer = Issuer(job.config, database, model_dir, job.versions.get("meter"))
    _send(Answer())
    for pump_id in job.pump_ids:
        try:
            answer = Answer(pump_id, issuer.issue_with_local_view(pumps[pump_id], job.issued_s))
        except Exception as error:  # One pump's failure must leave the others running.
            answer = Answer(pump_id, problem=str(error) or repr(error), damaged=database.damaged)
        _send(answer)


def _send(answer: Answer) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(answer) + b"\n")
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
