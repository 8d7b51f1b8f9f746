"""The reading half of an Iceberg REST catalog, after its OpenAPI specification, on loopback."""

import contextlib
import json
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, unquote_plus, urlsplit

TOKEN, CLIENT, SECRET, WAREHOUSE = "t0ken-of-the-catalog", "client", "s3cret&of:the-client", "main"
PAGE = 2
Answer = tuple[int, Any]


def failure(status: int, kind: str, message: str) -> Answer:
    return status, {"error": {"message": message, "type": kind, "code": status}}


@dataclass
class Catalog:
    tables: Mapping[str, Any]
    """Each one's metadata, by its name with dots."""
    url: str = ""
    failures: int = 0
    """So many requests get 503."""
    config: dict[str, str] = field(default_factory=dict)
    overrides: dict[str, str] = field(default_factory=lambda: {"prefix": f"houses/{WAREHOUSE}"})
    pages: int = 0
    admits: Callable[[BaseHTTPRequestHandler], bool] = lambda request: (
        request.headers["Authorization"] == f"Bearer {TOKEN}"
    )
    vend: Callable[[], dict[str, Any] | None] = dict
    """More for the answer to a client that asks for credentials. None refuses."""

    def sign_in(self, form: Mapping[str, str]) -> Answer:
        if [form.get(key) for key in ("grant_type", "client_id", "client_secret")] != [
            "client_credentials",
            CLIENT,
            SECRET,
        ]:
            return 401, {"error": "invalid_client", "error_description": f"no client has {form}"}
        return 200, {"access_token": TOKEN, "token_type": "bearer", "expires_in": 3600}

    def get(self, path: list[str], query: Mapping[str, str], request: BaseHTTPRequestHandler) -> Answer:
        if self.failures:
            self.failures -= 1
            return failure(503, "SlowDownException", "later")
        if not self.admits(request):
            return failure(401, "NotAuthorizedException", f"{request.headers['Authorization']} is not valid")
        base = ["api", "v1", *map(unquote, self.overrides["prefix"].split("/"))]
        match path:
            case ["api", "v1", "config"] if query.get("warehouse") == WAREHOUSE:
                return 200, {"defaults": {"prefix": "unused"}, "overrides": self.overrides}
            case [*start, "namespaces", levels, "tables"] if start == base and "." not in levels:
                return self.list_tables(levels.split("\x1f"), query)
            case [*start, "namespaces", levels, "tables", name] if start == base and "." not in levels:
                vending = request.headers["X-Iceberg-Access-Delegation"] == "vended-credentials"
                return self.load_table(".".join([*levels.split("\x1f"), name]), vending)
        return failure(400, "BadRequestException", "malformed request")

    def load_table(self, name: str, vending: bool) -> Answer:
        if name not in self.tables:
            return failure(404, "NoSuchTableException", "no such table")
        vended = self.vend() if vending else {}
        if vended is None:
            return failure(403, "ForbiddenException", "not allowed to read its data")
        return 200, {"metadata": self.tables[name], "config": self.config} | vended

    def list_tables(self, levels: list[str], query: Mapping[str, str]) -> Answer:
        names = sorted(full.rpartition(".")[2] for full in self.tables if full.split(".")[:-1] == levels)
        start = int(query.get("pageToken") or 0)
        end = start + PAGE if "pageToken" in query else len(names)
        self.pages += 1
        page = [{"namespace": levels, "name": name} for name in names[start:end]]
        return 200, {"identifiers": page, "next-page-token": str(end) if end < len(names) else None}


@contextlib.contextmanager
def run_catalog(tables: Mapping[str, Any]) -> Iterator[Catalog]:
    catalog = Catalog(tables)

    class Handler(BaseHTTPRequestHandler):
        def answer(self, status: int, content: Any) -> None:
            body = json.dumps(content).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self) -> None:
            url = urlsplit(self.path)
            # As Java's servers do, it reads a + in the path as a space.
            path, query = url.path.strip("/").split("/"), dict(parse_qsl(url.query, keep_blank_values=True))
            self.answer(*catalog.get([*map(unquote_plus, path)], query, self))

        def do_POST(self) -> None:
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            self.answer(*(catalog.sign_in(form) if self.path == "/api/v1/oauth/tokens" else (404, {})))

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        catalog.url = f"http://127.0.0.1:{server.server_port}/api"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield catalog
        finally:
            server.shutdown()
