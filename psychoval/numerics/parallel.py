"""Independent replicates, on this machine's cores or on a Dask cluster."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import TypeVar

import numpy as np

from psychoval.errors import PlanError, PsychovalError
from psychoval.numerics.cluster import on_cluster
from psychoval.numerics.threads import one_thread

Key = TypeVar("Key", bound=int | tuple[int, ...])
T = TypeVar("T")

WATCH_SECONDS = 0.2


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
        return on_cluster(partial(_run_one, task=task, seed=seed), keys, scheduler)
    if jobs == 1 or len(keys) < 2:
        return (_run_one(key, task, seed) for key in keys)
    return _on_cores(task, keys, seed, jobs)


def _run_one(key: Key, task: Callable[[Key, np.random.Generator], T], seed: int) -> tuple[Key, T]:
    # One thread everywhere: cores aren't oversubscribed, and sums are added in the same order.
    with one_thread():
        return key, task(key, replicate_rng(seed, key))


def _on_cores(
    task: Callable[[Key, np.random.Generator], T], keys: list[Key], seed: int, jobs: int | None
) -> Iterator[tuple[Key, T]]:
    import joblib

    workers = min(jobs or joblib.cpu_count(), len(keys))
    with joblib.parallel_config(
        "loky", inner_max_num_threads=1, initializer=end_with, initargs=(os.getpid(),)
    ):
        pool = joblib.Parallel(workers, return_as="generator_unordered")
    try:
        yield from pool(joblib.delayed(_run_one)(key, task, seed) for key in keys)
    except BrokenProcessPool as error:
        raise PsychovalError(
            "A worker process died, perhaps out of memory. Try again with fewer jobs."
        ) from error


def end_with(parent: int) -> None:
    """Make this worker end when its parent does. A killed parent can't tell it to.

    Parameters
    ----------
    parent
        The id of the process that started it.
    """

    def watch() -> None:
        if sys.platform == "win32":  # where an orphan keeps its parent's id
            import _winapi

            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent)
            _winapi.WaitForSingleObject(handle, _winapi.INFINITE)
        else:
            while os.getppid() == parent:
                time.sleep(WATCH_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
