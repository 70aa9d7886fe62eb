"""Signals. A scheduler may send SIGTERM many times, so only a second Ctrl-C gives up on saving."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def caught_signals(*, first_interrupts: bool = False) -> Iterator[list[int]]:
    """Yields the list of those that have come.

    With `first_interrupts`, the first raises KeyboardInterrupt, for code that waits on others.
    """
    caught: list[int] = []

    def catch(number: int, _: object) -> None:
        caught.append(number)
        is_second_ctrl_c = number == signal.SIGINT and caught.count(number) > 1
        if is_second_ctrl_c or (first_interrupts and len(caught) == 1):
            raise KeyboardInterrupt

    may_catch = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if may_catch else ()
    previous = {number: signal.signal(number, catch) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
