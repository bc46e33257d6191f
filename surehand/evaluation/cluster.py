"""An executor for a running Ray cluster. Jobs and users' modules are sent to it; every node needs Surehand."""

import io
import logging
import os
import secrets
import shutil
import socket
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from surehand.errors import InputError, SurehandError
from surehand.files import fingerprint
from surehand.plugins import own_sources

CONNECT_TIMEOUT = 5.0  # seconds; Ray itself would retry a dead address for minutes
START_HINT = "Start one with `ray start --head`, and give the address that it prints."


class Cluster(Executor):
    def __init__(self, address: str, single_threaded: Sequence[str], retries: int) -> None:
        """Join the cluster. `single_threaded` names the environment variables that workers set to 1."""
        address = address.strip()
        try:
            import ray
        except ImportError:
            raise InputError('--ray needs Ray. In a clone, run `pip install -c constraints.txt ".[ray]"`.') from None
        if address != "auto":
            _check_reachable(address)
        self._ray, self._ours = ray, not ray.is_initialized()
        if self._ours:
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, RuntimeError, ValueError) as error:
                raise InputError(f"Cannot join the Ray cluster at {address}: {error} {START_HINT}") from None
        self.cpus = int(ray.cluster_resources().get("CPU", 0))
        if not self.cpus:
            self.shutdown()
            raise InputError(f"The Ray cluster at {address} has no CPUs. Add a node with `ray start --address`.")
        self._task = ray.remote(num_cpus=1, max_retries=retries)(_run)
        self._context = ray.put((fingerprint(), _zipped_sources(), tuple(single_threaded)))

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        reference = self._task.remote(self._context, self._ray.cloudpickle.dumps((fn, args, kwargs)))
        outer: Future[Any] = Future()

        def relay(inner: Future[Any]) -> None:
            with suppress(InvalidStateError):  # the future was cancelled in the meantime
                error = inner.exception()
                outer.set_result(inner.result()) if error is None else outer.set_exception(self._local_error(error))

        def withdraw(future: Future[Any]) -> None:
            if future.cancelled() and self._ray.is_initialized():
                self._ray.cancel(reference)

        outer.add_done_callback(withdraw)
        reference.future().add_done_callback(relay)
        return outer

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Disconnect from the cluster, which keeps running."""
        if self._ours:
            self._ray.shutdown()

    def _local_error(self, error: BaseException) -> BaseException:
        """Unwrap Surehand's own errors, and turn a failure of Ray into a `SurehandError`, which prints no traceback."""
        if isinstance(error, self._ray.exceptions.RayTaskError):
            return error.cause if isinstance(error.cause, SurehandError) else error
        return SurehandError(f"The Ray cluster failed: {error} Repeat the command, which resumes.")


def _check_reachable(address: str) -> None:
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not host or not port.isdigit() or int(port) > 65535:
        raise InputError(f"--ray takes HOST:PORT, or auto for a cluster on this machine; got {address!r}. {START_HINT}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_TIMEOUT).close()
    except OSError as error:
        raise InputError(f"No Ray cluster answers at {address} ({error}). {START_HINT}") from None


def _zipped_sources() -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        for name, path in own_sources().items():
            files.writestr(name, path.read_bytes())
    return archive.getvalue()


def _run(context: tuple[str, bytes, tuple[str, ...]], call: bytes) -> Any:
    """Run one job on a worker. The call is unpickled only after the user's modules have become importable."""
    from ray import cloudpickle

    expected, sources, single_threaded = context
    if fingerprint() != expected:
        raise InputError(
            f"The Ray node {socket.gethostname()} has other Surehand code or weights than this machine, so its "
            "episodes would differ. Install the same Surehand on every node."
        )
    os.environ.update(dict.fromkeys(single_threaded, "1"))
    with _unpacked(sources):
        fn, args, kwargs = cloudpickle.loads(call)
        return fn(*args, **kwargs)


@contextmanager
def _unpacked(sources: bytes) -> Iterator[None]:
    """Make the user's modules importable for one job.

    The folder is removed after each job, because Ray ends its workers without any clean-up.
    """
    folder = _folder_for_sources()
    folder.mkdir(0o700)
    sys.path.insert(0, str(folder))
    try:
        zipfile.ZipFile(io.BytesIO(sources)).extractall(folder)
        yield
    finally:
        sys.path.remove(str(folder))
        sys.path_importer_cache.pop(str(folder), None)
        shutil.rmtree(folder, ignore_errors=True)


@cache
def _folder_for_sources() -> Path:
    """Return the same path for every job of a worker, because imported modules remember their file paths."""
    return Path(tempfile.gettempdir(), f"surehand-{secrets.token_hex(8)}")
