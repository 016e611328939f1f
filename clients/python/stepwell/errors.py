"""What the client raises."""

import shlex

from .shapes import Run


class StepwellError(Exception):
    """The base of all the others."""


class ServerError(StepwellError):
    """The server cannot be reached, or cannot be started."""


class ApiError(StepwellError):
    """The server has refused a request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class RunStoppedError(StepwellError):
    """A run has stopped without a result."""

    def __init__(self, run: Run, folder: str | None = None) -> None:
        """`folder` is that of a private server's store."""
        cause = "".join(f": {part}" for part in (run["reason"], run["message"]) if part)
        handle = run["name"] or run["id"]
        show = shlex.join(["stepwell", "show", handle, *(["--store", folder] if folder else [])])
        super().__init__(f"run {handle} is {run['status']}{cause}\nFor what can be done: {show}")
        self.run = run
