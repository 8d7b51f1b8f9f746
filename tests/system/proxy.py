"""An HTTP/1.1 proxy that counts requests, delays them, and fails the ones that it is told to."""

import contextlib
import enum
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

BLOCK = 1 << 20


class Fault(enum.Enum):
    UNAVAILABLE = "answer 503"
    CUT = "close the connection, and pass nothing on"
    CUT_BODY = "close the connection in the middle of the answer's body"
    LOSE_ANSWER = "pass the request on, and close the connection when the answer comes"


class Refusal(enum.Enum):
    """Answers that the proxy gives in the server's place."""

    SLOW_DOWN = b"503 Service Unavailable", b"SlowDown"
    NO_CHECKSUM = b"400 Bad Request", b"InvalidRequest"


@dataclass(frozen=True)
class Request:
    number: int
    client: str
    method: str
    target: str
    headers: dict[str, str]


def hang_up(*connections: socket.socket) -> None:
    for connection in connections:
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


class FaultProxy:
    """Stands before the server on `port`. Requests pass unchanged, so their signatures hold.

    `latency` (seconds) and `rule` may be set at any time. The rule sees each request before the server does, on the
    connection's own thread, so it may also block or change what the server holds. `fired` counts the faults made.
    """

    def __init__(self, port: int, latency: float = 0.0, host: str = "127.0.0.1") -> None:
        self.latency = latency
        self.rule: Callable[[Request], Fault | Refusal | None] = lambda _: None
        self.requests: list[Request] = []
        self.fired: Counter[Fault | Refusal] = Counter()
        self._upstream = ("127.0.0.1", port)
        self._lock = threading.Lock()
        self._listener = socket.create_server((host, 0), backlog=1024)
        self.url = f"http://{host}:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        hang_up(self._listener)
        self._listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _fire(self, fault: Fault | Refusal) -> None:
        with self._lock:
            self.fired[fault] += 1

    def _record(self, client: str, head: list[bytes]) -> Request:
        method, target, _ = head[0].decode().split()
        fields = (line.decode().partition(":") for line in head[1:])
        headers = {name.lower(): value.strip() for name, _, value in fields}
        with self._lock:
            self.requests.append(Request(len(self.requests), client, method, target, headers))
            return self.requests[-1]

    def _serve(self, client: socket.socket) -> None:
        # The fault that is due in the next answer. A client sends no request before it has the last answer.
        due: list[Fault] = []
        with contextlib.suppress(OSError), client, socket.create_connection(self._upstream) as server:
            for connection in client, server:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._answer, args=(server, client, due), daemon=True).start()
            try:
                self._ask(client, server, due)
            finally:
                hang_up(client, server)

    def _ask(self, client: socket.socket, server: socket.socket, due: list[Fault]) -> None:
        with client.makefile("rb") as lines:
            while True:
                head = []
                while (line := lines.readline()).strip():
                    head.append(line)
                if not line:
                    return
                request = self._record(client.getpeername()[0], head)
                body = lines.read(int(request.headers.get("content-length", 0)))
                time.sleep(self.latency)
                match fault := self.rule(request):
                    case Fault.CUT:
                        return self._fire(fault)
                    case Fault.UNAVAILABLE | Refusal():
                        self._fire(fault)
                        status, code = (fault if isinstance(fault, Refusal) else Refusal.SLOW_DOWN).value
                        error = b"<Error><Code>%s</Code></Error>" % code
                        client.sendall(b"HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n" % (status, len(error)))
                        client.sendall(b"" if request.method == "HEAD" else error)
                    case _:
                        due[:] = [fault] if fault else []
                        server.sendall(b"".join(head) + b"\r\n")
                        server.sendall(body)

    def _answer(self, server: socket.socket, client: socket.socket, due: list[Fault]) -> None:
        block = memoryview(bytearray(BLOCK))
        with contextlib.suppress(OSError):
            while size := server.recv_into(block):
                if due:
                    fault = due.pop()
                    self._fire(fault)
                    if fault is Fault.CUT_BODY:
                        head, gap, body = bytes(block[:size]).partition(b"\r\n\r\n")
                        client.sendall(head + gap + body[: len(body) // 2])
                    break
                client.sendall(block[:size])
        hang_up(client, server)
