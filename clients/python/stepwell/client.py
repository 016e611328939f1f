"""The verbs of the API."""

import math
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from http import HTTPStatus
from typing import Any, Self, cast
from urllib.parse import quote

from .errors import ApiError, RunStoppedError, StepwellError
from .private_server import Location, PrivateServer
from .shapes import Decision, Resume, ResumedRun, Run, Signal, Start, Status, Stop, Summary
from .transport import Transport

STOPPED: set[Status] = {"blocked", "cancelled", "done", "failed", "paused"}
# One request waits for so many seconds, which proxies commonly allow.
WAIT_SECONDS = 25
PAGE = 200

# A run's name or id, or the run itself.
AnyRun = str | Run | Summary


class Client:
    """Talks to the server at `url`, or else starts one for the folder `plans`.

    That one keeps its runs in `store`, which is `$STEPWELL_STORE` or else `.stepwell` in `plans`.
    A request that is safe to repeat is tried for `patience` seconds while the server is away.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        plans: Location = ".",
        store: Location | None = None,
        patience: float = 60,
    ) -> None:
        self._server = None
        if url is None:
            self._server = PrivateServer(plans, store)
            # Nothing would start it again.
            url, token, patience = self._server.url, self._server.token, 0
        elif not url.startswith(("http://", "https://")):
            raise StepwellError(f"{url} is no server's URL; give a folder of plans as `plans=`")
        elif not token:
            raise StepwellError(f"{url} needs a token; get one from `stepwell token add`")
        self._api = Transport(url, token, patience, is_private=self._server is not None)

    def close(self) -> None:
        """Has a private server drain. Its unfinished runs go on under the next one."""
        if self._server:
            self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(
        self,
        plan: str,
        input: object = None,
        *,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Starts a run, and gives its output."""
        return self.result(self.start(plan, input, name=name, labels=labels), timeout=timeout)

    def start(
        self,
        plan: str,
        input: object = None,
        *,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Run:
        """Starts a run of `PLAN.toml`. With the same `name` and input again, it finds that run."""
        body: Start = {
            "plan": plan,
            "input": {} if input is None else input,
            "name": name if name is not None else f"run-{secrets.token_hex(10)}",
            "labels": dict(labels or {}),
        }
        return cast(Run, self._api.post("runs", body, may_repeat=True))

    def wait(self, run: AnyRun, *, timeout: float | None = None, needs_person: bool = False) -> Run:
        """Gives a run once it has stopped or, with `needs_person`, once it waits for one."""
        ends_at = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            found = self._wait_once(run, max(0, ends_at - time.monotonic()), needs_person)
            has_need = found["waits_for"] in ("approval", "operator")
            if (found["undo"] or found["status"]) in STOPPED or (needs_person and has_need):
                return found
            if time.monotonic() >= ends_at:
                raise TimeoutError(f"run {found['name'] or found['id']} is still {found['status']}")

    def _wait_once(self, run: AnyRun, seconds: float, needs_person: bool) -> Run:
        timeout = f"{math.ceil(1000 * min(WAIT_SECONDS, seconds))}ms"
        query = {"timeout": timeout, "needs_person": needs_person}
        try:
            return cast(Run, self._api.get(f"{path_of(run)}/wait", query, within=seconds))
        except ApiError as error:
            if error.status != HTTPStatus.SERVICE_UNAVAILABLE:
                raise
        # The server has no room for one more wait.
        time.sleep(min(2, seconds))
        return self.show(run)

    def result(self, run: AnyRun, *, timeout: float | None = None) -> Any:
        """Waits for a run's output. Raises `RunStoppedError` if it stops without one."""
        stopped = self.wait(run, timeout=timeout)
        if stopped["status"] != "done":
            raise RunStoppedError(stopped, self._server.folder if self._server else None)
        return self._api.get(f"{path_of(stopped)}/output")

    def show(self, run: AnyRun) -> Run:
        return cast(Run, self._api.get(path_of(run)))

    def list(
        self,
        *,
        status: Status | Iterable[Status] = (),
        plan: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Iterator[Summary]:
        """The runs that fit, newest first. Pages are fetched as they are needed."""
        statuses = status if isinstance(status, str) else ",".join(status)
        label = ",".join(f"{key}={value}" for key, value in (labels or {}).items())
        query: dict[str, object] = {
            "status": statuses or None,
            "plan": plan,
            "label": label or None,
        }
        while True:
            page = self._api.get("runs", query | {"limit": PAGE})
            yield from page
            if len(page) < PAGE:
                return
            query["before"] = page[-1]["id"]

    def signal(
        self, run: AnyRun, name: str, payload: object = None, *, id: str | None = None
    ) -> Run:
        """Queues a signal. With the same `id` again, it queues no second one."""
        body: Signal = {"name": name, "payload": payload, "id": id or secrets.token_hex(10)}
        return cast(Run, self._api.post(f"{path_of(run)}/signal", body, may_repeat=True))

    def approve(
        self,
        run: AnyRun,
        path: str | None = None,
        *,
        key: str | None = None,
        input_hash: str | None = None,
        reason: str | None = None,
    ) -> Run:
        """Lets the step at `path` go on, or the held write with this `key`."""
        body: Decision = {"path": path, "key": key, "input_hash": input_hash, "reason": reason}
        return cast(Run, self._api.post(f"{path_of(run)}/approve", body))

    def deny(
        self,
        run: AnyRun,
        path: str | None = None,
        *,
        key: str | None = None,
        reason: str | None = None,
    ) -> Run:
        """Fails the step at `path`, or the held write with this `key`."""
        body: Decision = {"path": path, "key": key, "reason": reason}
        return cast(Run, self._api.post(f"{path_of(run)}/deny", body))

    def pause(self, run: AnyRun, *, now: bool = False, reason: str | None = None) -> Run:
        """Stops a run so that it can be resumed, and returns once it has."""
        body: Stop = {"now": now, "reason": reason}
        return cast(Run, self._api.post(f"{path_of(run)}/pause", body, may_repeat=True))

    def cancel(self, run: AnyRun, *, now: bool = False, reason: str | None = None) -> Run:
        """Stops a run for good."""
        body: Stop = {"now": now, "reason": reason}
        return cast(Run, self._api.post(f"{path_of(run)}/cancel", body, may_repeat=True))

    def resume(self, run: AnyRun, *, reason: str | None = None) -> ResumedRun:
        body: Resume = {"reason": reason}
        return cast(ResumedRun, self._api.post(f"{path_of(run)}/resume", body))


def path_of(run: AnyRun) -> str:
    return "runs/" + quote(run if isinstance(run, str) else run["id"], safe="")
