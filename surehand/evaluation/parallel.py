"""Runs independent jobs in order: in this process, in local worker processes, or on a Ray cluster."""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, nullcontext
from typing import Any, Self, TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from surehand.errors import InputError, SurehandError

Job = TypeVar("Job")
Done = TypeVar("Done")

THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
QUEUED_JOBS_PER_WORKER = 32  # enough that one long job leaves no other worker idle
MAX_RETRIES = 3  # for a job whose worker died


class OutOfTime(SurehandError):
    """A pool's deadline passed."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def check_workers(workers: int | None, ray: str | None = None) -> None:
    if workers is not None and workers < 1:
        raise InputError(f"workers must be 1 or more, not {workers}.")
    if workers is not None and ray is not None:
        raise InputError("--workers is for local processes; --ray uses all of the cluster's CPUs. Give one of them.")


class Pool:
    """Workers that serve many batches. Jobs must have no side effects, because a job runs again if its worker dies."""

    def __init__(self, workers: int | None = None, ray: str | None = None) -> None:
        """With `workers` 1, jobs run in this process; None starts one worker per core. `ray` is a cluster's address."""
        check_workers(workers, ray)
        self.size = workers or cores()
        self.deadline: float | None = None
        """The `time.monotonic` time after which `map` raises `OutOfTime`."""
        self.track: Callable[[Iterable[Any], int, str], Iterator[Any]] = _with_bar
        """A function that shows a batch's progress. It takes the results, their number and the batch's title."""
        self._executor: Executor | None = None
        if ray is not None:
            from surehand.evaluation.cluster import Cluster

            self._executor = cluster = Cluster(ray, THREAD_SETTINGS, MAX_RETRIES)
            self.size = cluster.cpus

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancel all jobs and kill the workers, without waiting."""
        executor, self._executor = self._executor, None
        if executor is not None:
            processes = list((getattr(executor, "_processes", None) or {}).values())  # public only from Python 3.14
            executor.shutdown(wait=False, cancel_futures=True)
            # Python 3.11 prints a traceback if a worker dies before the executor has dropped the cancelled jobs.
            give_up_at = time.monotonic() + 0.5
            while getattr(executor, "_cancel_pending_futures", False) and time.monotonic() < give_up_at:
                time.sleep(0.005)
            for process in processes:
                process.kill()

    def map(self, work: Callable[[Job], Done], jobs: Sequence[Job], title: str) -> Iterator[Done]:
        """Yield `work(job)` for each job in order."""
        alone = self._executor is None and self.size == 1
        return self.track(self._run_here(work, jobs) if alone else self._run_on_workers(work, jobs), len(jobs), title)

    def _run_here(self, work: Callable[[Job], Done], jobs: Sequence[Job]) -> Iterator[Done]:
        for job in jobs:
            self._seconds_left()
            yield work(job)

    def _run_on_workers(self, work: Callable[[Job], Done], jobs: Sequence[Job]) -> Iterator[Done]:
        futures: deque[Future[Done]] = deque()
        done = deaths = 0
        try:
            while done < len(jobs):
                try:
                    for job in jobs[done + len(futures) : done + QUEUED_JOBS_PER_WORKER * self.size]:
                        futures.append(self._submit(work, job))
                    while not wait([futures[0]], self._seconds_left()).done:
                        pass
                    result = futures.popleft().result()
                except BrokenProcessPool:
                    self.close()
                    futures.clear()
                    if (deaths := deaths + 1) > MAX_RETRIES:
                        raise SurehandError(
                            "The worker processes keep dying. Each needs about 1.2 GB, so try fewer --workers; or "
                            "--workers 1, to see a crash in your own code."
                        ) from None
                    continue
                done, deaths = done + 1, 0
                yield result
        finally:
            for future in futures:
                future.cancel()

    def _submit(self, work: Callable[[Job], Done], job: Job) -> Future[Done]:
        if self._executor is None:
            # Workers are spawned, because forking a process that has used torch's threads can deadlock.
            self._executor = ProcessPoolExecutor(self.size, multiprocessing.get_context("spawn"), _init_worker)
        with _single_threaded_children():
            return self._executor.submit(work, job)

    def _seconds_left(self) -> float | None:
        if self.deadline is None:
            return None
        if (left := self.deadline - time.monotonic()) <= 0:
            raise OutOfTime("The time budget is spent.")
        return left


Workers = Pool | int | None
"""A pool, or the size of a pool to create for a single batch."""


def in_parallel(work: Callable[[Job], Done], jobs: Sequence[Job], workers: Workers, title: str) -> Iterator[Done]:
    """Yield `work(job)` for each job in order, with a progress bar."""
    if not isinstance(workers, Pool):
        check_workers(workers)
    own = nullcontext(workers) if isinstance(workers, Pool) else Pool(min(workers or cores(), len(jobs)) or 1)
    with own as pool:
        yield from pool.map(work, jobs, title)


def _with_bar(results: Iterable[Done], count: int, title: str) -> Iterator[Done]:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        yield from progress.track(results, count, description=title)


def _init_worker() -> None:
    """Make a worker ignore Ctrl-C, which the parent handles, and exit when the parent ends or is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow() -> None:
        if (parent := multiprocessing.parent_process()) is not None:
            parent.join()
            os._exit(1)

    threading.Thread(target=follow, daemon=True).start()


@contextmanager
def _single_threaded_children() -> Iterator[None]:
    added = [name for name in THREAD_SETTINGS if name not in os.environ]
    os.environ.update(dict.fromkeys(added, "1"))
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
