"""The executor for a Ray cluster, whose nodes need this package but no shared disk."""

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from runners.errors import UsageError, require
from runners.sweeps.executors import Outcome, attempt, environment

RETRIES = 3  # after a lost worker; a job's own error is never retried


class OnRay:
    """Runs at most `workers` jobs at once; by default, as many as the cluster has room for."""

    shares_disk = False

    def __init__(self, address: str, workers: int | None) -> None:
        require("ray", "ray", "--ray")
        if address.strip() in ("", "local"):  # Ray would start a cluster of its own
            raise UsageError("--ray takes a running cluster's address; this machine needs no Ray")
        import ray

        self._ray, self._workers = ray, workers
        self._running: dict[Any, int] = {}
        self._connects = not ray.is_initialized()
        if self._connects:
            try:
                ray.init(address, logging_level=logging.ERROR)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise UsageError(
                    f"cannot reach Ray at {address} ({error}); "
                    "from outside the cluster, the address is ray://HEAD:10001"
                ) from error
        cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
        self.cpus, self.most_threads = max(sum(cores), 1), max(*cores, 1)

    def map(
        self, function: Callable[[Any], Any], jobs: Iterable[Any], threads: int, gpu: bool
    ) -> Iterator[Outcome]:
        ray, waiting = self._ray, enumerate(jobs)
        remote = ray.remote(
            num_cpus=min(threads, self.most_threads),
            num_gpus=int(gpu and "GPU" in ray.cluster_resources()),
            max_calls=1,
            max_retries=RETRIES,
            runtime_env={"env_vars": environment(threads)},
        )(attempt)
        # More than fit, so that a cluster that grows has work waiting.
        most = self._workers or 2 * self.cpus
        while True:
            for index, job in islice(waiting, most - len(self._running)):
                self._running[remote.remote(function, index, job)] = index
            if not self._running:
                return
            (task,), _ = ray.wait(list(self._running))
            index = self._running.pop(task)
            try:
                yield ray.get(task)
            except ray.exceptions.RayError as error:
                yield Outcome(index, error=str(error).strip().splitlines()[0])

    def close(self) -> None:
        for task in self._running:
            self._ray.cancel(task, force=True)
        if self._connects:
            self._ray.shutdown()
