"""Keeping a change whole against other threads, signals and forks."""

import _signal  # type: ignore[import-not-found]  # without the enums, which cost 20 times as much
import _thread
import contextlib
import itertools
import os
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

# Those that ask a program to stop or to save, or that end a time limit.
_NAMES = "SIGINT SIGTERM SIGHUP SIGQUIT SIGBREAK SIGALRM SIGUSR1 SIGUSR2"
_SIGNALS = [getattr(signal, name).value for name in _NAMES.split() if hasattr(signal, name)]


class _HeldSignals:
    """One for each change, since a handler may begin its own while this one begins or ends."""

    def __init__(self) -> None:
        self._handlers: list[tuple[int, Any]] = []  # to be put back
        self._received: list[Callable[[], object]] = []

    def hold(self) -> None:
        for number in _SIGNALS:
            if callable(handler := _signal.getsignal(number)):
                self._handlers.append((number, handler))
                _signal.signal(number, partial(self._receive, handler))

    def _receive(self, handler: Any, number: int, frame: Any) -> None:
        self._received.append(partial(handler, number, frame))

    def let_through(self) -> None:
        while self._handlers:
            _signal.signal(*self._handlers[-1])
            del self._handlers[-1]
        if self._received:
            with contextlib.ExitStack() as handlers:  # each is called, whatever the others raise
                while self._received:
                    handlers.callback(self._received.pop())


class Guard:
    """`with guard:` holds signals back until a change of several steps is whole.

    It needs the lock. Check a user's input first, so that nothing within can refuse or hang.
    """

    def __init__(self) -> None:
        self.depth = 0  # of the changes under way
        self._held: _HeldSignals | None = None

    def __enter__(self) -> None:
        if not self.depth and threading.get_ident() == threading.main_thread().ident:
            held = _HeldSignals()
            try:
                held.hold()
            except BaseException:  # from a handler that had not been replaced yet
                held.let_through()
                raise
            self._held = held
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
        if self._held and not self.depth:
            held, self._held = self._held, None
            try:
                held.let_through()
            except BaseException:  # perhaps from a handler that was put back before the others
                held.let_through()
                raise

    def refuse_half_a_change(self) -> None:
        """Under the lock, only a signal's handler or a debugger can find one."""
        if self.depth:
            raise RuntimeError(
                "cannot save in the middle of a change, as from a signal's handler; let the "
                "handler set a flag, and save once the call that it interrupted has returned"
            )


if sys.version_info[:2] == (3, 14):

    class RLock(_thread.RLock):  # type: ignore[misc]
        """Python 3.14 raises Ctrl-C between a built-in `__enter__` and its block (gh-148874)."""

        def __enter__(self) -> None:  # type: ignore[override]
            # Python looks for signals after a call, but not after a loop's first step or a return.
            for _ in iter(self.acquire, None):
                return

else:
    RLock = _thread.RLock

_locks = weakref.WeakSet[RLock]()
_registry = RLock()
_held_for_fork: list[RLock] = []


def fork_safe_lock() -> RLock:
    """A fork waits for it, since the thread that holds it would not exist in the child."""
    with _registry:
        _locks.add(lock := RLock())
    return lock


def _hold_all() -> None:
    while True:
        _registry.acquire()
        locks = list(_locks)
        _held_for_fork.extend(itertools.takewhile(lambda lock: lock.acquire(timeout=0.1), locks))
        if len(_held_for_fork) == len(locks):
            return
        _release_all()  # the holder of that one may be waiting for one of these
        time.sleep(0.01)


def _release_all() -> None:
    while _held_for_fork:
        _held_for_fork.pop().release()
    _registry.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold_all, after_in_parent=_release_all, after_in_child=_release_all)
