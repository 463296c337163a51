"""Runs forecasts in a worker process, which may crash or hang without harm to the daemon."""

import os
import select
import subprocess
import sys
from collections.abc import Generator, Iterator
from contextlib import closing, suppress

import msgspec

from heatcast.gateway.issuing.job import Answer, Job

WORKER_COMMAND = (sys.executable, "-P", "-m", "heatcast.gateway.issuing.worker")
ANSWER_WITHIN_S = 120  # A forecast takes well under a second, so only a hang gets here.


class Runner:
    """Runs one worker process at a time."""

    def __init__(self) -> None:
        self._worker: subprocess.Popen[bytes] | None = None
        self.stopping = False

    def run(self, job: Job) -> Iterator[Answer]:
        """Yield one answer for each pump. After a crash, a new worker takes the remaining ones."""
        left = list(job.pump_ids)
        while left and not self.stopping:
            answers = self._answers(msgspec.structs.replace(job, pump_ids=list(left)))
            if problem := next(answers).problem:
                yield from (
                    Answer(pump_id, problem=problem) for pump_id in left if not self.stopping
                )
                return
            for answer in answers:
                if left and not self.stopping:
                    yield msgspec.structs.replace(answer, pump_id=left.pop(0))

    def run_once(self, job: Job) -> Answer:
        """Run a job without pumps, and return the worker's own answer."""
        with closing(self._answers(job)) as answers:
            return next(answers)

    def stop(self) -> None:
        self.stopping = True
        if self._worker is not None:
            self._worker.kill()

    def _answers(self, job: Job) -> Generator[Answer, None, None]:
        """Start a worker and yield its answers, ending with one that says why there are no more."""
        # Threads only slow such small matrices down, and each costs memory.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        pipe = subprocess.PIPE
        with subprocess.Popen(
            WORKER_COMMAND, 0, stdin=pipe, stdout=pipe, env=environment, process_group=0
        ) as worker:
            assert worker.stdin is not None
            assert worker.stdout is not None
            self._worker = worker
            unread = b""
            try:
                with (
                    suppress(BrokenPipeError),
                    open(worker.stdin.fileno(), "wb", closefd=False) as stdin,
                ):
                    stdin.write(msgspec.json.encode(job) + b"\n")
                while select.select([worker.stdout], [], [], ANSWER_WITHIN_S)[0]:
                    if not (received := worker.stdout.read(65536)):
                        yield Answer(problem=f"the worker ended with status {worker.wait()}")
                        return
                    *lines, unread = (unread + received).split(b"\n")
                    yield from (msgspec.json.decode(line, type=Answer) for line in lines)
                yield Answer(problem=f"the worker gave no answer within {ANSWER_WITHIN_S} s")
            finally:
                worker.kill()
