"""Stands before a database server, to watch, stall or damage what passes."""

import contextlib
import math
import socket
import threading
from collections.abc import Callable, Iterator
from io import BufferedReader
from typing import Self
from urllib.parse import urlsplit

from proxy import hang_up


def postgres_message(stream: BufferedReader) -> bytes:
    head = stream.read(5)
    return head + stream.read(int.from_bytes(head[1:]) - 4) if head else head


def mysql_packets(stream: BufferedReader) -> Iterator[bytes]:
    while head := stream.read(4):
        yield head + stream.read(int.from_bytes(head[:3], "little"))


def as_it_comes(stream: BufferedReader) -> Iterator[bytes]:
    return iter(lambda: stream.read1(1 << 16), b"")


class Relay:
    """`url` leads to the server through it, without TLS. `asked` holds all that clients sent.

    `answers` makes the bytes for a client from the server's. After `allowance` of them in all, the rest are held
    back until the block ends. Connections outlive the block.
    """

    def __init__(
        self, url: str, allowance: float = math.inf, answers: Callable[[BufferedReader], Iterator[bytes]] = as_it_comes
    ) -> None:
        self.asked = bytearray()
        self.stalled = threading.Event()
        self._released = threading.Event()
        self._allowance, self._answers, self._port = allowance, answers, urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        plain = "sslmode=disable" if url.startswith("postgres") else "ssl-mode=disabled"
        self.url = url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/") + f"?{plain}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                for way in self._ask, self._answer:
                    threading.Thread(target=way, args=(client, server), daemon=True).start()

    def _ask(self, client: socket.socket, server: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := client.recv(1 << 16):
                self.asked += data
                server.sendall(data)
        hang_up(client, server)

    def _answer(self, client: socket.socket, server: socket.socket) -> None:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError), server.makefile("rb") as stream:
            for data in self._answers(stream):
                self._allowance -= len(data)
                if self._allowance < 0:
                    self.stalled.set()
                    self._released.wait()
                client.sendall(data)
        hang_up(client, server)
