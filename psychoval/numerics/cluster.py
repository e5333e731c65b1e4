"""Tasks on a Dask cluster, whose workers must have this very version of psychoval."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from cloudpickle import dumps

from psychoval import __version__
from psychoval.errors import PlanError, PsychovalError
from psychoval.progress import announce

Key = TypeVar("Key")
T = TypeVar("T")
Versions = dict[str, str]

CONNECTION_SECONDS = 10
LIBRARIES = ("numpy", "scipy", "pandas", "pyarrow", "pyreadstat", "formulaic", "matplotlib")
_workers: ContextVar[list[Versions] | None] = ContextVar("workers", default=None)


@contextmanager
def noting_workers() -> Iterator[list[Versions]]:
    """Collect the software of the cluster's workers that run tasks meanwhile.

    Yields
    ------
    list of dict
        Each different set of versions. It stays empty if no cluster is used.
    """
    token = _workers.set(seen := list[Versions]())
    try:
        yield seen
    finally:
        _workers.reset(token)


def on_cluster(task: Callable[[Key], T], keys: Sequence[Key], scheduler: str) -> Iterator[T]:
    """Run a task for each key on a cluster's workers.

    Parameters
    ----------
    task
        A function of one key.
    keys
        One for each call.
    scheduler
        The address of a Dask scheduler.

    Yields
    ------
    object
        Each result, as it is finished.

    Raises
    ------
    PsychovalError
        If no scheduler answers, a task is lost, or a worker lacks this version of psychoval.
    """
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise PlanError("A scheduler needs Dask: pip install 'psychoval[cluster]'.") from error
    try:
        client = Client(scheduler, timeout=CONNECTION_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PlanError(
            f"No Dask scheduler answers at '{scheduler}'. Give the address that `dask scheduler` prints."
        ) from error
    with client:
        errand = _errand(__version__, (*LIBRARIES, "distributed"))
        if not client.nthreads():
            announce("Waiting for a worker to join the cluster")
        # A worker that leaves just now is no fault, and one that joins later is checked with each task.
        for versions, _ in client.run(errand, on_error="ignore").values():
            _check(versions)
        # The task travels inside each call: scattered data would be lost with the worker that held it.
        calls = client.map(errand, [dumps(key) for key in keys], task=dumps(task), pure=False)
        seen = _workers.get()
        try:
            for _, finished in as_completed(calls, with_results=True, loop=client.loop):
                # A task that the scheduler gave up arrives as a result.
                if isinstance(finished, CancelledError):
                    raise finished
                versions, result = finished
                _check(versions)
                if seen is not None and versions not in seen:
                    seen[:] = sorted([*seen, versions], key=str)
                yield result
        except (CancelledError, KilledWorker) as error:
            raise PsychovalError(f"The cluster lost a task ({error}). Check it, and run again.") from error


def _errand(wanted: str, libraries: Sequence[str]) -> Callable[..., tuple[Versions, Any]]:
    """A worker that can't unpickle a task may hang the run.

    So this function is nested, which sends it by value, and the task stays bytes until psychoval is found.
    """

    def errand(key: bytes = b"", task: bytes = b"") -> tuple[dict[str, str], Any]:
        import pickle
        import platform
        from importlib.metadata import version

        try:
            import psychoval

            # Looked up once in each worker, as it costs more than a small task.
            kept = vars(psychoval)
            if "_libraries" not in kept:
                kept["_libraries"] = {name: version(name) for name in libraries}
        except ImportError as error:
            return {"problem": str(error)}, None
        found = getattr(psychoval, "__version__", "of no known version")
        versions = {"psychoval": found, "python": platform.python_version()} | kept["_libraries"]
        return versions, pickle.loads(task)(pickle.loads(key)) if task and found == wanted else None

    return errand


def _check(versions: Versions) -> None:
    remedy = f"Install psychoval {__version__} on every worker, and restart them."
    if "problem" in versions:
        raise PlanError(f"A worker of the cluster can't load psychoval ({versions['problem']}). {remedy}")
    if versions["psychoval"] != __version__:
        raise PlanError(f"A worker of the cluster has psychoval {versions['psychoval']}. {remedy}")
