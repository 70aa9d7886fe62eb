"""An object in a process of its own, whose methods we call."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import cloudpickle

from runners.errors import WorkerDied, one_line

_SECONDS_TO_CLOSE = 10


class Worker:
    """Holds `make()`, and closes it when we do, or die."""

    def __init__(self, name: str, make: Callable[[], Any], **variables: str) -> None:
        self._name = name
        # By value, since importing the user's script again would repeat its call of `train`.
        letter = pickle.dumps(sys.path) + cloudpickle.dumps(make)
        # Not a fork, which would copy our OpenMP and OpenGL state. Its own session, so that
        # signals to our group reach only us, and we save first.
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | variables,
            start_new_session=True,
        )
        self._write(letter)

    def send(self, method: str, *arguments: Any) -> None:
        self._write(pickle.dumps((method, arguments)))

    def _write(self, message: bytes) -> None:
        with suppress(BrokenPipeError):  # `receive` tells why
            self.process.stdin.write(message)
            self.process.stdin.flush()

    def receive(self) -> Any:
        try:
            result, fault = pickle.load(self.process.stdout)
        except (EOFError, pickle.UnpicklingError) as error:
            status = self.process.wait()
            raise WorkerDied(f"{self._name}'s process died with status {status}") from error
        if fault:
            raise WorkerDied(f"{self._name}'s process died of {fault}")
        return result


def close_all(workers: list[Worker]) -> None:
    for worker in workers:
        worker.process.stdout.close()
        with suppress(BrokenPipeError):
            worker.process.stdin.close()
    while workers:
        process = workers.pop().process
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_CLOSE)
        if process.returncode != 0:  # so it may have left processes of its own
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _serve() -> None:
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the object prints is no reply

    def reply(result: Any, fault: str = "") -> None:
        replies.write(pickle.dumps((result, fault)))
        replies.flush()

    sys.path[:] = pickle.load(requests)
    try:
        with closing(pickle.load(requests)()) as held:
            while requests.peek(1):  # type: ignore[union-attr]
                method, arguments = pickle.load(requests)
                reply(getattr(held, method)(*arguments))
    except Exception as error:
        with suppress(BrokenPipeError), replies:
            reply(None, one_line(error))
        raise SystemExit(1) from error


if __name__ == "__main__":
    _serve()
