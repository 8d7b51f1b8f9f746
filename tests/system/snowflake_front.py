"""The emulator, with what it lacks stood in for. It keeps its files in the folder that FRONT_FOLDER names.

`login.json` gets the last login. `answers.json` may map statements to others, which run in their place.
"""

import gzip
import json
import os
from pathlib import Path
from typing import Any

from fakesnow.server import app as emulator
from starlette.requests import Request

FOLDER = Path(os.environ["FRONT_FOLDER"])


async def app(scope: Any, receive: Any, send: Any) -> None:
    if scope["type"] != "http" or not scope["path"].endswith(("login-request", "query-request")):
        return await emulator(scope, receive, send)
    request = Request(scope, receive)
    sent = await request.body()
    body = json.loads(gzip.decompress(sent) if request.headers.get("Content-Encoding") == "gzip" else sent)
    if "sqlText" not in body:
        (FOLDER / "login.json").write_text(json.dumps(body["data"] | dict(request.query_params)))
    elif (FOLDER / "answers.json").exists():
        body["sqlText"] = json.loads((FOLDER / "answers.json").read_text()).get(body["sqlText"], body["sqlText"])
    if body.get("sqlText", "").startswith("EXPLAIN "):
        body["sqlText"] = "select 'TableScan' as operation"

    async def again() -> Any:
        return {"type": "http.request", "body": json.dumps(body).encode()}

    headers = [header for header in scope["headers"] if header[0] != b"content-encoding"]
    await emulator(scope | {"headers": headers}, again, send)
