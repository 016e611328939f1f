"""What the client raises."""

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
    """A run has stopped without a result. `run["advice"]` says what can be done."""

    def __init__(self, run: Run) -> None:
        cause = "".join(f": {part}" for part in (run["reason"], run["message"]) if part)
        super().__init__(f"run {run['name'] or run['id']} is {run['status']}{cause}")
        self.run = run
