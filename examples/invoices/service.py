"""A small ERP for the example: `python3 service.py [PORT]`.

Its tokens last three seconds, it takes five requests a second, and it prints each reminder.
"""

import base64
import json
import secrets
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

CLIENT = "Basic " + base64.b64encode(b"reminders:example-secret").decode()
TOKEN_SECONDS = 3
PER_SECOND = 5
INVOICES = [{"id": f"INV-{number}", "overdue": number % 3 == 0} for number in range(1, 61)]

Answer = tuple[int, object]


class Erp:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.expiries: dict[str, float] = {}
        self.arrivals: list[float] = []
        self.reminders = 0

    def answer(self, method: str, target: str, authorization: str, body: bytes) -> Answer:
        url, now = urlsplit(target), time.monotonic()
        if url.path == "/token":
            return (
                self.issue(now) if authorization == CLIENT else (401, {"error": "invalid_client"})
            )
        if self.expiries.get(authorization, 0) < now:
            return 401, {"error": "the token is unknown, or has expired"}
        self.arrivals = [at for at in self.arrivals if now - at < 1]
        if len(self.arrivals) >= PER_SECOND:
            return 429, {"error": "too many requests"}
        self.arrivals.append(now)
        if (method, url.path) == ("GET", "/v2/invoices"):
            return self.page({key: values[0] for key, values in parse_qs(url.query).items()})
        if (method, url.path) == ("POST", "/v2/reminders"):
            self.reminders += 1
            print("reminded", json.loads(body)["invoice"], file=sys.stderr)
            return 201, {"reminder": self.reminders}
        return 404, {"error": "no such route"}

    def issue(self, now: float) -> Answer:
        token = secrets.token_urlsafe()
        self.expiries[f"Bearer {token}"] = now + TOKEN_SECONDS
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": TOKEN_SECONDS}

    def page(self, query: dict[str, str]) -> Answer:
        found = [invoice for invoice in INVOICES if invoice["overdue"] or "overdue" not in query]
        start = int(query.get("from", 0))
        end = start + int(query.get("limit", 25))
        return 200, {"items": found[start:end], "next": end if end < len(found) else None}


class Handler(BaseHTTPRequestHandler):
    erp = Erp()

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        authorization = self.headers.get("Authorization", "")
        with self.erp.lock:
            status, content = self.erp.answer(self.command, self.path, authorization, body)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if status == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    do_POST = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Only reminders are printed."""


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8710), Handler)
    print(f"listening on http://127.0.0.1:{server.server_port}", file=sys.stderr)
    server.serve_forever()
