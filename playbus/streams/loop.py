"""An event loop on a thread of its own, for callers that have none, or have one that must not be disturbed."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


class LastingPool(ThreadPoolExecutor):
    """A thread pool that runs a call on the calling thread once it has been shut down.

    Python shuts its thread pools down before `atexit`, which is just when the last runs are sent.
    """

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        with suppress(RuntimeError):
            return super().submit(function, *args, **kwargs)
        future: Future[T] = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class LoopThread:
    """An event loop that runs on a daemon thread until it is closed."""

    def __init__(self, name: str) -> None:
        self._loop = asyncio.new_event_loop()
        self._executor = LastingPool(thread_name_prefix=name)
        self._loop.set_default_executor(self._executor)
        self._thread = threading.Thread(target=self._loop.run_forever, name=name, daemon=True)
        self._thread.start()

    def start(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return self.start(coroutine).result()

    def close(self) -> None:
        """Cancel what runs, and wait for calls that are under way on other threads."""
        if self._loop.is_closed():
            return
        self.start(self._wind_down())
        self._thread.join(30)
        self._executor.shutdown(cancel_futures=True)
        if not self._thread.is_alive():
            self._loop.close()

    async def _wind_down(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=1)
        self._loop.call_soon(self._loop.stop)


def run_apart(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on a loop of its own, like `asyncio.run` for a thread that may already have one."""
    loop = LoopThread("playbus-call")
    try:
        return loop.run(coroutine)
    finally:
        loop.close()


async def in_the_background(function: Callable[..., T], *arguments: Any) -> T:
    """Await a call on a daemon thread. Unlike `asyncio.to_thread`, a call that hangs does not hold up the exit."""
    future: Future[T] = Future()

    def call() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*arguments))
            except Exception as error:
                future.set_exception(error)

    try:
        threading.Thread(target=call, name="playbus-request", daemon=True).start()
    except RuntimeError:  # from Python 3.12, no thread starts during the exit
        call()
    return await asyncio.wrap_future(future)
