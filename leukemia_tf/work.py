"""Long work: spread over the cores, and shown to whoever is watching."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import joblib
from tqdm import tqdm

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@functools.cache
def cores() -> int:
    """Those that this process may use, which in a container are fewer than the machine has."""
    return joblib.cpu_count()


def in_threads(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """`map` on every core. Unlike `joblib.Parallel`, it waits for a slow reader of its results."""
    pending: collections.deque[Future[_Result]] = collections.deque()
    with ThreadPoolExecutor(cores()) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 4 * cores():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def progress(task: str, items: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """A bar on a terminal, and nothing in a redirected log."""
    defaults: dict[str, Any] = {"unit": "image", "delay": 1, "leave": False}
    return tqdm(items, task, disable=None, **defaults | options)
