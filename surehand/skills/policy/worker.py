"""`Worker`: the thread on which a policy runs, so that one that hangs holds up neither the arm nor the exit."""

import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any, TypeVar

from surehand.skills.policy.failure import PolicyFailure

T = TypeVar("T")
Job = tuple["Worker", Callable[[], Any], Future[Any]]

_WORKERS: "weakref.WeakValueDictionary[int, Worker]" = weakref.WeakValueDictionary()
_CHOOSING = threading.Lock()


def worker_for(policy: object) -> "Worker":
    """Return the one worker of a policy, however many controllers hold that policy."""
    with _CHOOSING:
        return _WORKERS.setdefault(id(policy), Worker(policy))


class Worker:
    """Runs one call at a time, always on the same daemon thread. The thread ends when the worker is dropped."""

    def __init__(self, policy: object) -> None:
        self._policy = policy  # kept, so that no other object gets its id
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._turn = threading.Lock()
        self._thread: threading.Thread | None = None
        self._last: Future[Any] | None = None
        weakref.finalize(self, self._jobs.put, None)

    def call(self, function: Callable[[], T], timeout: float) -> T:
        """Return what `function` returns within `timeout` seconds, or raise `PolicyFailure`."""
        with self._turn:
            if self._thread is None or not self._thread.is_alive():  # a forked process inherits no thread
                self._thread = threading.Thread(target=_serve, args=(self._jobs,), name="policy", daemon=True)
                self._thread.start()
            elif not self.idle_within(0):
                raise PolicyFailure("stalled", "has still not returned from an earlier call")
            reply: Future[T] = Future()  # each call has its own, so a late reply reaches nobody
            self._last = reply
            self._jobs.put((self, function, reply))
            if not self.idle_within(timeout):
                raise PolicyFailure("stalled", f"gave no answer in {timeout:g} s")
            self._last = None
        if (error := reply.exception()) is None:
            return reply.result()
        if isinstance(error, PolicyFailure):
            raise error
        raise PolicyFailure("raised", f"raised {type(error).__name__}: {error}".removesuffix(": ")) from error

    def post(self, function: Callable[[], object]) -> None:
        """Have `function` run after the call under way. This takes no lock, so a finalizer may call it."""
        self._jobs.put((self, function, Future()))

    def idle_within(self, seconds: float) -> bool:
        """Wait for the call under way, if there is one, and say whether it has returned."""
        return self._last is None or not wait([self._last], seconds).not_done


def _serve(jobs: SimpleQueue[Job | None]) -> None:
    while (job := jobs.get()) is not None:
        _run(*job)
        del job  # a job keeps its worker alive, so that a new controller finds a policy that is stuck


def _run(worker: Worker, function: Callable[[], Any], reply: Future[Any]) -> None:
    try:
        reply.set_result(function())
    except BaseException as error:  # even `sys.exit()` in a policy is only its failure
        reply.set_exception(error)
