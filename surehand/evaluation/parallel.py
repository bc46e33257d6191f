"""Runs independent jobs in worker processes, in order, with a progress bar."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from surehand.errors import InputError

Job = TypeVar("Job")
Done = TypeVar("Done")

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def check_workers(workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise InputError(f"workers must be 1 or more, not {workers}.")


def in_parallel(work: Callable[[Job], Done], jobs: Sequence[Job], workers: int | None, title: str) -> Iterator[Done]:
    """Yield `work(job)` for each job in order. One worker means this process; None means one a core."""
    check_workers(workers)
    workers = min(workers or cores(), len(jobs))
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        if workers <= 1:
            yield from progress.track(map(work, jobs), len(jobs), description=title)
            return
        # Spawned, because a fork of a process that has used torch's threads can deadlock.
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), initializer=_leave_ctrl_c_to_parent)
        try:
            with _single_threaded_children():
                results = pool.map(work, jobs)
            yield from progress.track(results, len(jobs), description=title)
        finally:
            pool.shutdown(cancel_futures=True)


def _leave_ctrl_c_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _single_threaded_children() -> Iterator[None]:
    added = [name for name in _THREAD_SETTINGS if name not in os.environ]
    os.environ.update(dict.fromkeys(added, "1"))
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
