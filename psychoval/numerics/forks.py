"""Unlike pieces of work side by side, in forked processes. These inherit the data, and send back results."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import cloudpickle

from psychoval.errors import PsychovalError
from psychoval.numerics.parallel import end_with
from psychoval.numerics.threads import own_threads
from psychoval.progress import without_bars

T = TypeVar("T")
MOST_WORKERS = 8
_inherited: list[Callable[[], Any]] = []


def cores() -> int:
    """Those that forked workers may use. Only Linux forks safely, and a worker has no core to spare."""
    if sys.platform != "linux" or multiprocessing.parent_process():
        return 1
    return min(len(os.sched_getaffinity(0)), MOST_WORKERS)


@contextmanager
def in_background(tasks: Sequence[Callable[[], T]], workers: int) -> Iterator[list[Callable[[], T]]]:
    """Start the tasks in order, and give a function for each that waits for its result.

    With under two workers nothing starts, and those functions are the tasks themselves.
    """
    if workers < 2 or not tasks:
        yield list(tasks)
        return
    forking = multiprocessing.get_context("fork")
    workers = min(workers, len(tasks))
    pool = ProcessPoolExecutor(workers, forking, _inherit, (tasks, os.getpid()))
    try:
        with own_threads(workers):  # the linear algebra library's would spin on the others' cores
            yield [partial(_result, pool.submit(_run_inherited, position)) for position in range(len(tasks))]
    finally:
        pool.shutdown(cancel_futures=True)


def _inherit(tasks: Sequence[Callable[[], Any]], parent: int) -> None:
    end_with(parent)
    without_bars()
    _inherited.extend(tasks)


def _run_inherited(position: int) -> bytes:
    """A result may hold local functions, which the pool's own pickling refuses."""
    return bytes(cloudpickle.dumps(_inherited[position]()))


def _result(future: Future[bytes]) -> Any:
    try:
        return cloudpickle.loads(future.result())
    except BrokenProcessPool as error:
        raise PsychovalError("A worker process died, perhaps out of memory.") from error
