"""Threads over whole parts of the data, in place of the linear algebra library's own.

Its threads slow small matrix products down, and leave the elementwise work of large ones to one core.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
_allowed: ContextVar[int] = ContextVar("allowed", default=1)


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it brings a second library, and only loaded ones are found)

    return ThreadpoolController().select(user_api="blas")


def one_thread() -> AbstractContextManager[object]:
    return _libraries().limit(limits=1)


@contextmanager
def own_threads(processes: int = 1) -> Iterator[None]:
    """Take over as many threads as the library was allowed, so that a user's or a worker's limit holds.

    That many `processes` share them.
    """
    with _libraries().limit(limits=1) as limit:
        threads = max(limit.get_original_num_threads().get("blas") or 1, _allowed.get())
        token = _allowed.set(max(threads // processes, 1))
        try:
            yield
        finally:
            _allowed.reset(token)


def in_threads(tasks: Sequence[Callable[[], T]]) -> list[T]:
    """The results in order, whatever the number of threads."""
    if (threads := min(_allowed.get(), len(tasks))) <= 1:
        return [task() for task in tasks]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda task: task(), tasks))
