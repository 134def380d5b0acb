"""What kind of process and thread a call is made in, and how that process can end."""

import functools
import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

from turnscope import background
from turnscope.errors import warn_once


def is_on_event_loop() -> bool:
    """Whether a wait here would hold up other work: of asyncio, Trio, gevent or eventlet."""
    if (find_loop := _loaded("asyncio", "_get_running_loop")) and find_loop():
        return True
    if (is_in_trio := _loaded("trio.lowlevel", "in_trio_run")) and is_in_trio():
        return True
    return _greenlet_parent() is not None


def sleep_politely(seconds: float) -> None:
    """Sleep, and in a spawned greenlet let the others run meanwhile."""
    hub = _greenlet_parent()
    if hub is not None and hub.parent is not None:
        time.sleep(seconds)  # as gevent or eventlet has patched it
    else:
        background.sleep(seconds)


def is_multiprocessing_worker() -> bool:
    """Whether `multiprocessing` started this process."""
    find_parent = _loaded("multiprocessing", "parent_process")
    return bool(find_parent and find_parent())


def handles_sigterm() -> bool:
    """Whether this process gets to run code when it is asked to stop, as a server's worker does."""
    return callable(signal.getsignal(signal.SIGTERM))


def before_fatal_signal(action: Callable[[], object]) -> None:
    """Run `action` before the process stops itself with a signal, which skips `atexit`.

    uvicorn, once it has answered its last request, raises again the SIGTERM that it had caught.
    A signal handler of ours would not be there by then, and would change what the app's do.
    """

    def if_fatal(number: int) -> None:
        is_stop = number in (signal.SIGTERM, signal.SIGINT)
        if is_stop and signal.getsignal(number) is signal.SIG_DFL:
            action()

    def if_fatal_to_us(pid: int, number: int) -> None:
        if pid == os.getpid():
            if_fatal(number)

    _run_before(signal, "raise_signal", if_fatal)
    _run_before(os, "kill", if_fatal_to_us)


def before_abrupt_exit(action: Callable[[], None]) -> None:
    """Run `action` before `os._exit`, which skips `atexit` and is how a forked worker ends."""
    _run_before(os, "_exit", lambda *_, **__: action())


def before_sending(action: Callable[[bool], None]) -> None:
    """Run `action` before a worker sends anything, and tell it whether that is a job's result.

    Not later than the pickling: a worker that is killed with a queue's lock hangs its pool.
    """
    if pickler := _loaded("multiprocessing.reduction", "ForkingPickler"):
        _run_before(pickler, "dumps", lambda _, sent, *__, **___: action(_is_result(sent)))


def _is_result(sent: object) -> bool:
    """A `Pool` sends the numbers of the job and its part, whether it worked, and its value."""
    if type(sent) is tuple and [type(it) for it in sent[:4]] == [int, int, tuple]:
        return True
    return type(sent).__name__ == "_ResultItem"  # of a `ProcessPoolExecutor`


class _PatchedBuiltin(staticmethod):  # type: ignore[type-arg]
    """Like a built-in function, it is pickled by name, and gets no `self` in a class."""

    def __reduce__(self) -> str:
        return str(self.__wrapped__.__name__)


def _run_before(owner: Any, name: str, action: Callable[..., None]) -> None:
    """Patch a built-in or class method of `owner`, once, so `action` gets its arguments first."""
    found = vars(owner)[name]
    plain = found.__func__ if isinstance(found, classmethod) else found
    if hasattr(found, "patched_by_turnscope"):
        return

    @functools.wraps(plain)
    def patched(*args: Any, **kwargs: Any) -> Any:
        try:
            try:
                action(*args, **kwargs)
            except TypeError:
                pass  # the arguments are wrong, which the function itself will say
            except Exception as error:
                warn_once("finish writing to its store", error)
            finally:
                # Even if a signal's handler raises while we wait: `os._exit` must never return.
                result = plain(*args, **kwargs)
        except BaseException as error:
            step = error.__traceback__  # this frame, which the app's traceback should not have
            BaseException.with_traceback(error, step.tb_next if step else None)
            raise
        return result

    patched.__module__ = getattr(owner, "__module__", owner.__name__)  # where pickle looks for it
    stand_in: Any = _PatchedBuiltin(patched) if plain is found else classmethod(patched)
    stand_in.patched_by_turnscope = True
    setattr(owner, name, stand_in)


def _greenlet_parent() -> Any:
    this_greenlet = _loaded("greenlet", "getcurrent")
    return this_greenlet().parent if this_greenlet else None


def _loaded(module: str, name: str) -> Any:
    """An attribute of a module, if the app has imported that."""
    return getattr(sys.modules.get(module), name, None)
