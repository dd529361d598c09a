"""Several processes as one, through `jax.distributed`. The first leads, and writes all results."""

import contextlib
import itertools
import json
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

from fundus_jax.errors import InputError, Stopped, explained
from fundus_jax.runtime.jobs import Share

PATIENCE = 1000  # milliseconds between looks for a signal or for another host's failure
FAILURE = "fundus_jax/failure"

_client: Any = None
_place = Share(1, 1)
_rounds = itertools.count()


@contextlib.contextmanager
def joined(coordinator: str, place: Share | None) -> Iterator[None]:
    """What is not given, JAX takes from SLURM, Open MPI or the TPU runtime."""
    global _client, _place
    if coordinator and not re.fullmatch(r".+:\d{1,5}", coordinator):
        raise InputError(f"--coordinator takes ADDRESS:PORT, and cannot be {coordinator!r}.")
    # Else GPU hosts share the tuning of a program, and wait for one that found it in its cache.
    os.environ["XLA_FLAGS"] = f"--xla_gpu_shard_autotuning=false {os.environ.get('XLA_FLAGS', '')}"
    import jax
    from jax._src import distributed  # its key-value store has no public name

    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    try:
        jax.distributed.initialize(
            coordinator or None,
            num_processes=place.total if place else None,
            process_id=place.number - 1 if place else None,
            coordinator_bind_address=coordinator or None,  # and not every interface
            cluster_detection_method="deactivate" if place else None,
        )
    except ValueError as error:
        raise InputError(
            f"Cannot find the other hosts ({error}). Outside SLURM and TPU pods, "
            "give each one --coordinator=ADDRESS:PORT and --host=I/N."
        ) from error
    _client = distributed.global_state.client
    _place = Share(jax.process_index() + 1, jax.process_count())
    try:
        yield
        gather(None)  # the others wait here while the leader evaluates
    except BaseException as error:
        signal = Stopped.signal_of(error)
        failure = [signal, f"Host {_place} failed: {explained(error) or repr(error)}"]
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # another host was first
            _client.key_value_set(FAILURE, json.dumps(failure))
        raise


def is_leader() -> bool:
    return _place.number == 1


def gather(value: Any) -> list[Any]:
    """Waits for every host's value, and returns them, the leader's first. They travel as JSON."""
    if _place.total == 1:
        return [value]
    now = next(_rounds)
    _client.key_value_set(f"fundus_jax/{now}/{_place.number}", json.dumps(value))
    values = [_awaited(f"fundus_jax/{now}/{host + 1}") for host in range(_place.total)]
    # All hosts have begun this round, so they have read the last.
    _client.key_value_delete(f"fundus_jax/{now - 1}/{_place.number}")
    return values


class Pace:
    """Lets a loop poll the hosts about once a second, at rounds that all of them agree on."""

    def __init__(self, poll: Callable[[Any], list[Any]]):
        self._poll, self._moment = poll, time.monotonic()
        self._rounds, self._interval = 0, 1

    def poll(self, value: Callable[[], Any], now: bool = False) -> list[Any]:
        """Every host's value, or nothing in a round between two polls."""
        self._rounds += 1
        if self._rounds < self._interval and not now:
            return []
        rate = self._rounds / max(time.monotonic() - self._moment, 1e-6)
        answers = self._poll((value(), rate))
        if len(answers) > 1:
            self._interval = min(2 * self._interval, max(1, int(min(rate for _, rate in answers))))
        self._rounds, self._moment = 0, time.monotonic()
        return [answer for answer, _ in answers]


def _awaited(key: str) -> Any:
    while (found := _looked_up(key, PATIENCE)) is None:
        if failure := _looked_up(FAILURE, PATIENCE // 10):
            signal, message = json.loads(failure)
            raise Stopped(signal) if signal else InputError(message)
    return json.loads(found)


def _looked_up(key: str, milliseconds: int) -> str | None:
    try:
        return _client.blocking_key_value_get(key, milliseconds)
    except RuntimeError as error:
        if "DEADLINE_EXCEEDED" in str(error):
            return None
        raise
