"""Runs' reports on the server of `wayfolk serve`, behind its password. No other file is served."""

import hashlib
import hmac
from base64 import b64encode
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from wayfolk.storage.history import REPORTS, find_report

# A click on a link sends no password, so this asks again with the one that Prefect's UI holds.
_SCRIPT = """
async function show() {
  const password = localStorage.getItem("prefect-password");
  const headers = {Authorization: `Basic ${password}`};
  const answer = password && await fetch(location.pathname, {headers});
  if (!answer || answer.status === 401) return document.querySelector("p").hidden = false;
  const page = await answer.text();
  document.open();
  document.write(page);
  document.close();
}
addEventListener("storage", show);
show();
"""
_PAGE = """<!doctype html><meta charset="utf-8"><title>Wayfolk</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<body style="font: 18px system-ui, sans-serif; margin: 3em">"""
_LOCKED = f"""{_PAGE}
<p hidden><a href="/" target="_blank">Log in</a>, and the report opens here.</p>
<script>{_SCRIPT}</script>"""
_MISSING = f"{_PAGE}<p>This workspace has no such report.</p>"
# The page shares the UI's origin, so no script but the one above may run in it.
_SCRIPT_HASH = b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; script-src 'sha256-{_SCRIPT_HASH}'; "
    "connect-src 'self'; img-src data:; font-src data:; style-src 'unsafe-inline'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Reports:
    """ASGI middleware that answers the addresses of reports."""

    app: ASGIApp
    password: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_report = scope["type"] == "http" and scope["path"].startswith(REPORTS)
        answer = self._answer(Request(scope)) if is_report else self.app
        await answer(scope, receive, send)

    def _answer(self, request: Request) -> Response:
        given = request.headers.get("Authorization", "").encode()
        if not hmac.compare_digest(given, b"Basic " + b64encode(self.password.encode())):
            return HTMLResponse(_LOCKED, 401, _HEADERS)
        if report := find_report(request.scope["path"]):
            return FileResponse(report, headers=_HEADERS)
        return HTMLResponse(_MISSING, 404, _HEADERS)
