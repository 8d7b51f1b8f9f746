"""Web servers and stores on loopback that answer as a test tells them to, for what MinIO and Azurite never do."""

import contextlib
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

DATED = {"Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}


def fails(run, kind, *texts):
    assert (run.status, run["error"]["class"]) == (2, kind), run.stderr
    for text in texts:
        assert text in run.stderr


@contextlib.contextmanager
def web(answer, authority=None):
    """A server whose `answer(request)` gives the status, the headers and the body. With an authority, it has TLS."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            with contextlib.suppress(OSError):
                self.wfile.write(b"" if self.command == "HEAD" else body)

        do_POST = do_PUT = do_DELETE = do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"{'https' if authority else 'http'}://127.0.0.1:{server.server_port}"
        server.shutdown()


def ranged(request, body, etag='"1"'):
    first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
    return 206, {"Content-Range": f"bytes {first}-{last}/{len(body)}", "ETag": etag}, body[first : last + 1]


def contents(key, size=5):
    fields = f"<Size>{size}</Size><LastModified>2026-01-01T00:00:00Z</LastModified><ETag>1</ETag>"
    return f"<Contents><Key>{key}</Key>{fields}</Contents>"


def page(keys, more=""):
    listed = "".join(map(contents, keys))
    return f"<ListBucketResult><IsTruncated>{'true' if more else 'false'}</IsTruncated>{more}{listed}</ListBucketResult>".encode()


def mock_account(url):
    keys = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "hush", "GOOGLE_BEARER_TOKEN": "hush"}
    return keys | {"AWS_ENDPOINT_URL": url, "GOOGLE_BASE_URL": url}


def store(objects):
    """An answer for reads, from a map of `bucket/key` to bytes. It lists for S3; for Azure no folder has anything."""

    def answer(request):
        url = urlsplit(request.path)
        name, query = unquote(url.path)[1:], {key: values[0] for key, values in parse_qs(url.query).items()}
        if "comp" in query:
            return 200, {}, b"<EnumerationResults><Blobs/></EnumerationResults>"
        if "list-type" in query:
            bucket, prefix, items = f"{name}/".lstrip("/"), query.get("prefix", ""), {}
            for key in (key.removeprefix(bucket) for key in objects if key.startswith(bucket + prefix)):
                folder, slash, _ = key.removeprefix(prefix).partition("/")
                if slash and "delimiter" in query:
                    items[f"<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>"] = None
                else:
                    items[contents(key, len(objects[bucket + key]))] = None
            return 200, {}, f"<ListBucketResult>{''.join(sorted(items))}</ListBucketResult>".encode()
        if name not in objects:
            return 404, {}, b""
        whole = 200, {"ETag": '"1"'}, objects[name]
        status, headers, body = ranged(request, objects[name]) if "Range" in request.headers else whole
        return status, headers | DATED, body

    return answer


def refusal(status, code):
    return status, {}, f"<Error><Code>{code}</Code></Error>".encode()
