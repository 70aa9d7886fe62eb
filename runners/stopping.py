"""Signals. A scheduler may send SIGTERM many times, so only a second Ctrl-C gives up on saving."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_catching: list[list[int]] = []  # only the main thread can catch, so the others read its latest


@contextmanager
def caught_signals(*, first_interrupts: bool = False) -> Iterator[list[int]]:
    """Yields the list of those that have come.

    With `first_interrupts`, the first raises KeyboardInterrupt, for code that waits on others.
    """
    if threading.current_thread() is not threading.main_thread():
        yield _catching[-1] if _catching else []
        return
    caught: list[int] = []

    def catch(number: int, _: object) -> None:
        caught.append(number)
        is_second_ctrl_c = number == signal.SIGINT and caught.count(number) > 1
        if is_second_ctrl_c or (first_interrupts and len(caught) == 1):
            raise KeyboardInterrupt

    previous = {number: signal.signal(number, catch) for number in (signal.SIGINT, signal.SIGTERM)}
    _catching.append(caught)
    try:
        yield caught
    finally:
        _catching.pop()
        for number, handler in previous.items():
            signal.signal(number, handler)
