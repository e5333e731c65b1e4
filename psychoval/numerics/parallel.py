"""Independent replicates, on this machine's cores or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from psychoval.errors import PlanError, PsychovalError
from psychoval.progress import announce

Key = TypeVar("Key", bound=int | tuple[int, ...])
T = TypeVar("T")

CONNECTION_SECONDS = 10


def replicate_rng(seed: int, key: int | tuple[int, ...]) -> np.random.Generator:
    """A stream that depends on the seed and the key alone, so not on who runs it or when."""
    path = key if isinstance(key, tuple) else (key,)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=path))


def run_replicates(
    task: Callable[[Key, np.random.Generator], T],
    keys: Iterable[Key],
    seed: int,
    jobs: int | None = 1,
    scheduler: str | None = None,
) -> Iterator[tuple[Key, T]]:
    """Yield `(key, task(key, rng))` for each key, in the order in which they finish.

    `jobs` is the number of local processes: 1 stays in this process, and None takes every core.
    With the address of a `scheduler`, its workers run the tasks instead.
    """
    if jobs is not None and jobs < 1:
        raise PlanError(f"The number of jobs must be 1 or more, not {jobs}.")
    keys = list(keys)
    if scheduler is not None:
        return _on_cluster(task, keys, seed, scheduler)
    if jobs == 1 or len(keys) < 2:
        return (_run_one(key, task, seed) for key in keys)
    return _on_cores(task, keys, seed, jobs)


def _run_one(key: Key, task: Callable[[Key, np.random.Generator], T], seed: int) -> tuple[Key, T]:
    # One thread everywhere: cores aren't oversubscribed, and sums are added in the same order.
    with threadpool_limits(1):
        return key, task(key, replicate_rng(seed, key))


def _on_cores(
    task: Callable[[Key, np.random.Generator], T], keys: list[Key], seed: int, jobs: int | None
) -> Iterator[tuple[Key, T]]:
    import joblib

    workers = min(jobs or joblib.cpu_count(), len(keys))
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        pool = joblib.Parallel(workers, return_as="generator_unordered")
    try:
        yield from pool(joblib.delayed(_run_one)(key, task, seed) for key in keys)
    except BrokenProcessPool as error:
        raise PsychovalError(
            "A worker process died, perhaps out of memory. Try again with fewer jobs."
        ) from error


def _on_cluster(
    task: Callable[[Key, np.random.Generator], T], keys: list[Key], seed: int, scheduler: str
) -> Iterator[tuple[Key, T]]:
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
        if not client.nthreads():
            announce("Waiting for a worker to join the cluster")
        # The task travels inside each call: scattered data would be lost with the worker that held it.
        pending = as_completed(
            client.map(_run_one, keys, task=task, seed=seed, pure=False), with_results=True, loop=client.loop
        )
        try:
            for _, finished in pending:
                # A task that the scheduler gave up arrives as a result.
                if isinstance(finished, CancelledError):
                    raise finished
                yield finished
        except (CancelledError, KilledWorker) as error:
            raise PsychovalError(f"The cluster lost a task ({error}). Check it, and run again.") from error
