"""Follows a stream that a call returned, so that its span ends when the stream does."""

import copy
import operator
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import lru_cache
from typing import Any, SupportsIndex

from turnscope.errors import warn_once
from turnscope.tracer.capture.calls import Call, Entered, current, leave
from turnscope.tracer.writer.thread import writer


class Watch:
    """Runs each step of a stream as part of its call. The consumer's own work is no part of it."""

    def __init__(self, call: Call, makes_calls: bool = True) -> None:
        self.call = call
        self._makes_calls = makes_calls  # an SDK's own stream makes none, so needs no context
        self.stepping = False
        self._items: Any = None
        # The current call as the stream's own code last saw it: it may have opened a session.
        self._inside: Call | None = call
        writer.at_exit.add(self)

    def __del__(self) -> None:
        self.call.stop_unreachable(self._items)

    def step(self, advance: Callable[..., Any], *args: Any) -> Any:
        """Get the next item."""
        if self._makes_calls or self.call.session.left_streams:
            item = self.run(advance, args, StopIteration)
        else:  # the same in fewer calls, since it is done for each token
            self.stepping = True
            try:
                item = advance(*args)
            except BaseException as error:
                self.end(error, StopIteration)
                raise
            finally:
                self.stepping = False
        self.feed(item)
        return item

    async def astep(self, advance: Awaitable[Any]) -> Any:
        """Await the next item."""
        item = await self.arun(advance, StopAsyncIteration)
        self.feed(item)
        return item

    def close(self, close: Callable[..., Any], *args: Any) -> Any:
        """Close the stream, running its clean-up as part of the call."""
        if self.stepping:  # from elsewhere, to interrupt a read, which will end the call
            return close(*args)
        result = self.run(close, args)
        if hasattr(type(result), "__await__"):
            return self._aclose(result)
        self.stop()
        return result

    async def _aclose(self, closing: Awaitable[Any]) -> Any:
        result = await self.arun(closing)
        self.stop()
        return result

    def run(self, work: Callable[..., Any], args: tuple[Any, ...] = (), exhausted: Any = ()) -> Any:
        """Do some of the stream's work. If that raises, the call has ended."""
        entered = self._resume()
        try:
            result = work(*args)
        except BaseException as error:
            self._suspend(entered)
            self.end(error, exhausted)
            raise
        self._suspend(entered)
        return result

    async def arun(self, work: Awaitable[Any], exhausted: Any = ()) -> Any:
        """Await some of the stream's work. If that raises, the call has ended."""
        entered = self._resume()
        try:
            result = await work
        except BaseException as error:
            self._suspend(entered)
            self.end(error, exhausted)
            raise
        self._suspend(entered)
        return result

    def feed(self, item: object) -> None:
        """Record one item, unless the writer may be reading those before it."""
        if self.call.end_ns is not None:
            return
        try:
            if self._items is None:
                self._items = self.call.collector()
            self._items.feed(item)
        except Exception as error:
            warn_once("read a stream", error)

    def stop(self) -> None:
        """End the call as stopped early, if it has not ended."""
        self.call.finish(self._items, "stopped")

    def left(self) -> None:
        """The consumer broke out of its loop. It may come back, until its session ends."""
        if self.call.end_ns is None:
            self.call.session.note_left_stream(self)

    def _resume(self) -> Entered | None:
        self.stepping = True
        if (left := self.call.session.left_streams) is not None:
            left.discard(self)
        if not self._makes_calls:
            return None
        entered = self.call.enter()
        if self._inside is not self.call:
            current.set(self._inside)
        return entered

    def _suspend(self, entered: Entered | None) -> None:
        if entered:
            self._inside = current.get()
            leave(entered)
        self.stepping = False

    def end(self, error: BaseException, exhausted: Any = ()) -> None:
        """End the call with what a step raised, which is no fault if it is an `exhausted`."""
        if not isinstance(error, exhausted):
            self.call.fail(error, self._items)
        elif self._items is None:
            self.call.finish(getattr(error, "value", None))
        else:
            self._items.returned = getattr(error, "value", None)
            self.call.finish(self._items)


class Watched:
    """Stands in for a stream, with all of its attributes, protocols and class."""

    __slots__ = ("__weakref__", "_turnscope_stream", "_turnscope_watch")
    _turnscope_stream: Any
    _turnscope_watch: Watch

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._turnscope_stream.__class__  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._turnscope_stream, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._turnscope_stream, name, value)

    def __repr__(self) -> str:
        return repr(self._turnscope_stream)

    def __dir__(self) -> list[str]:
        return dir(self._turnscope_stream)

    def __copy__(self) -> Any:
        # A shallow copy draws on the same source, so what it yields is part of the same call.
        return watched(copy.copy(self._turnscope_stream), self._turnscope_watch)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self._turnscope_stream, memo)

    def __reduce_ex__(self, _protocol: object) -> Any:
        return operator.getitem, ([self._turnscope_stream], 0)  # unpickles as the stream itself


def watched(stream: Any, watch: Watch) -> Any:
    """Return a stand-in for `stream` that reports to `watch`."""
    proxy = object.__new__(_proxy_class(stream.__class__))
    object.__setattr__(proxy, "_turnscope_stream", stream)
    object.__setattr__(proxy, "_turnscope_watch", watch)
    return proxy


def unhooked(first_step: Callable[..., Any], *args: Any) -> Any:
    """Start an async generator that only its wrapper may close.

    The event loop would otherwise close both at once at shutdown, and one close would raise.
    """
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda _: None)
    try:
        return first_step(*args)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _stepper(name: str) -> Callable[..., Any]:
    def method(self: Watched, *args: Any) -> Any:
        return self._turnscope_watch.step(getattr(self._turnscope_stream, name), *args)

    return method


def _async_stepper(name: str) -> Callable[..., Any]:
    async def method(self: Watched, *args: Any) -> Any:
        return await self._turnscope_watch.astep(getattr(self._turnscope_stream, name)(*args))

    return method


def _closer(name: str) -> Callable[..., Any]:
    def method(self: Watched, *args: Any) -> Any:
        return self._turnscope_watch.close(getattr(self._turnscope_stream, name), *args)

    return method


def _forwarder(name: str) -> Callable[..., Any]:
    return lambda self, *args: getattr(self._turnscope_stream, name)(*args)


def _iterate(self: Watched) -> Iterator[Any]:
    iterator = iter(self._turnscope_stream)
    return self if iterator is self._turnscope_stream else _loop(self, iterator)


def _loop(proxy: Watched, iterator: Iterator[Any]) -> Iterator[Any]:
    watch, advance = proxy._turnscope_watch, iterator.__next__
    try:
        while True:
            yield watch.step(advance)
    except StopIteration:
        return
    finally:
        watch.left()


def _aiterate(self: Watched) -> AsyncIterator[Any]:
    iterator = aiter(self._turnscope_stream)
    return self if iterator is self._turnscope_stream else _AsyncLoop(self, iterator)


class _AsyncLoop:
    """No async generator, which would learn of a `break` only later, from the event loop."""

    def __init__(self, proxy: Watched, iterator: AsyncIterator[Any]) -> None:
        self._watch = proxy._turnscope_watch
        self._iterator = iterator

    def __getattr__(self, name: str) -> Any:
        return getattr(self._iterator, name)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return self._iterator.__reduce_ex__(protocol)

    def __aiter__(self) -> "_AsyncLoop":
        return self

    def __anext__(self) -> Awaitable[Any]:
        return self._watch.astep(self._iterator.__anext__())

    def __del__(self) -> None:
        self._watch.left()


def _enter(self: Watched) -> Any:
    return _entered(self, self._turnscope_watch.run(self._turnscope_stream.__enter__))


async def _aenter(self: Watched) -> Any:
    return _entered(self, await self._turnscope_watch.arun(self._turnscope_stream.__aenter__()))


def _entered(proxy: Watched, inner: Any) -> Any:
    if inner is proxy._turnscope_stream:
        return proxy
    watch, kind = proxy._turnscope_watch, type(inner)
    # The SDKs' stream helpers offer the text and the final message without being iterated, and
    # every way of reading one draws on this attribute.
    fields = getattr(inner, "__dict__", {})
    if "_raw_stream" in fields:
        fields["_raw_stream"] = watched(fields["_raw_stream"], watch)
        return inner
    return (
        watched(inner, watch) if hasattr(kind, "__iter__") or hasattr(kind, "__aiter__") else inner
    )


_METHODS: dict[str, Callable[..., Any]] = {
    "__iter__": _iterate,
    "__aiter__": _aiterate,
    "__enter__": _enter,
    "__aenter__": _aenter,
    **{name: _stepper(name) for name in ("__next__", "send", "throw")},
    **{name: _async_stepper(name) for name in ("__anext__", "asend", "athrow")},
    **{name: _closer(name) for name in ("close", "aclose", "__exit__", "__aexit__")},
    **{name: _forwarder(name) for name in ("__bool__", "__getitem__", "__len__", "__str__")},
}


@lru_cache(maxsize=256)
def _proxy_class(kind: type) -> type[Watched]:
    """Python finds special methods on the class, so each stream's class needs its own."""
    methods = {name: method for name, method in _METHODS.items() if hasattr(kind, name)}
    return type(kind.__name__, (Watched,), {"__slots__": (), **methods})
