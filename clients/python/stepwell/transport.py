"""Requests to the API, and their retries."""

import json
import math
import time
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from .errors import ApiError, ServerError

# A server that is closing says the second, and a proxy in front of one that is away says any.
AWAY = {502, 503, 504}
# Longer than a wait, and than the usual budget of a pause.
ANSWER_SECONDS = 90
# For the answer to a wait that has timed out.
GRACE_SECONDS = 5


class NoRedirects(HTTPRedirectHandler):
    """The token would follow a redirect to any host."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Transport:
    def __init__(self, url: str, token: str, patience: float, *, is_private: bool) -> None:
        self.url, self.token, self.patience = url.rstrip("/"), token.strip(), patience
        self.opener = build_opener(NoRedirects, ProxyHandler({} if is_private else None))

    def get(
        self, path: str, query: Mapping[str, object] | None = None, within: float = math.inf
    ) -> Any:
        """`within` bounds the time for which it tries, in seconds."""
        given = {key: as_text(value) for key, value in (query or {}).items() if value is not None}
        return self.send(f"{path}?{urlencode(given)}", None, min(self.patience, within), within)

    def post(self, path: str, body: Mapping[str, object], *, may_repeat: bool = False) -> Any:
        data = json.dumps(body, allow_nan=False).encode()
        return self.send(path, data, self.patience if may_repeat else 0, math.inf)

    def send(self, path: str, data: bytes | None, patience: float, within: float) -> Any:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        request = Request(f"{self.url}/api/{path}", data, headers)
        ends_at, delay = None, 0.05
        while True:
            try:
                with self.opener.open(
                    request, timeout=min(ANSWER_SECONDS, within + GRACE_SECONDS)
                ) as answer:
                    return json.load(answer)
            except HTTPError as refusal:
                error: ApiError | ServerError = ApiError(refusal.code, message_of(refusal))
                if refusal.code not in AWAY:
                    raise error from None
            except (OSError, HTTPException) as cause:
                error = ServerError(f"no answer from {self.url}: {cause}")
            ends_at = ends_at or time.monotonic() + patience
            if time.monotonic() + delay > ends_at:
                raise error
            time.sleep(delay)
            delay = min(2 * delay, 2)


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def message_of(refusal: HTTPError) -> str:
    try:
        return str(json.load(refusal)["error"])
    except (OSError, HTTPException, ValueError, LookupError, TypeError):
        return f"{refusal.url} has answered {refusal.code} {refusal.reason}"
