"""A coordinator and workers as real processes, and a way to stop one at a chosen point of a run."""

import json
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from proxy import Fault, Request
from servers import clean_environment

PATIENCE = 90
T = TypeVar("T")


def until(condition: Callable[[], T]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def reserve_port() -> socket.socket:
    """While it is open the system gives its port to nobody, but a server that asks for that port can listen there."""
    reserved = socket.socket()
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reserved.bind(("127.0.0.1", 0))
    return reserved


class Process(subprocess.Popen[bytes]):
    """Its log is JSON, and reading the log checks that every line is."""

    def __init__(self, command: Sequence[object], env: Mapping[str, str], folder: Path) -> None:
        folder.mkdir()
        self.log, self.output = folder / "log", folder / "output"
        words = [*map(str, command), "--log-format", "json"]
        with self.log.open("wb") as log, self.output.open("wb") as output:
            super().__init__(words, stdout=output, stderr=log, env=clean_environment() | dict(env), cwd=folder)

    def events(self, message: str = "", **fields: object) -> list[dict[str, Any]]:
        """Those so far whose message begins so, and that have these fields."""
        events = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [event for event in events if event["message"].startswith(message) and fields.items() <= event.items()]

    def await_event(self, message: str, count: int = 1) -> None:
        until(lambda: len(self.events(message)) >= count or self.poll() is not None)
        assert len(self.events(message)) >= count, self.log.read_text()

    def freeze(self) -> None:
        """Returns when all of its threads have stopped, which the signal alone does not promise."""
        self.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    @property
    def stage(self) -> str | None:
        """A coordinator's. It logs a lease before it sends the task."""
        leases = self.events("leased")
        return leases[-1]["stage"] if leases else None

    @property
    def status(self) -> int:
        """Waits for it."""
        return self.wait(PATIENCE)

    @property
    def report(self) -> Any:
        self.wait(PATIENCE)
        return json.loads(self.output.read_text())


class Hold:
    """A proxy's rule that keeps the chosen requests, or only the first of them, until it is released."""

    def __init__(self, chosen: Callable[[Request], bool], only_first: bool = False) -> None:
        self._chosen, self._only_first = chosen, only_first
        self._first = threading.Lock()
        self._released = threading.Event()
        self._fault: Fault | None = None

    def __call__(self, request: Request) -> Fault | None:
        if self._released.is_set() or not self._chosen(request):
            return None
        if not self._first.acquire(blocking=False) and self._only_first:
            return None
        self._released.wait()
        return self._fault

    def await_request(self) -> None:
        until(self._first.locked)

    def release(self, fault: Fault | None = None) -> None:
        self._fault = fault
        self._released.set()
