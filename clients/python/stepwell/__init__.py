"""A client for Stepwell, which starts a server of its own if it is given none."""

from .client import Client
from .errors import ApiError, RunStoppedError, ServerError, StepwellError
from .shapes import Run, Status, Summary

__all__ = [
    "ApiError",
    "Client",
    "Run",
    "RunStoppedError",
    "ServerError",
    "Status",
    "StepwellError",
    "Summary",
]
