"""An example plugin in Python: reports an event, with its time and an id."""

import json
import random
import time
import uuid
from collections.abc import Callable
from typing import Any

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports.steps import Context, Failure, Outcome, Outcome_Done, StepInfo
from wit_world.imports import http


def report(event: dict[str, Any]) -> dict[str, Any]:
    """Reports an event to the grant `api`."""
    # The build takes a snapshot of all that runs on import. A generator that was made up there
    # would give the same numbers in every run, so this one is made in the step.
    dice = random.Random()
    # All of these come from the host, and are the same on every attempt at the round.
    event = {**event, "id": str(uuid.uuid4()), "at": time.time(), "sample": dice.random()}
    headers = [("content-type", "application/json")]
    request = http.Request("POST", "http://api.grant/events", headers, json.dumps(event).encode())
    try:
        status = http.send(request).status
    except Err as refusal:
        error = refusal.value
        raise Err(Failure(error.message, error.code == "unreachable", None)) from None
    if status >= 300:
        raise Err(Failure(f"the event was answered {status}", status >= 500, None))
    return event


EVENT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}

# Each step's function and the schema of its input, by its name.
STEPS: dict[str, tuple[Callable[[Any], Any], object]] = {"report": (report, EVENT)}


class Steps(exports.Steps):
    """The interface `steps` of plugin.wit."""

    def describe(self) -> list[StepInfo]:
        return [
            StepInfo(name, function.__doc__ or "", json.dumps(schema), None)
            for name, (function, schema) in STEPS.items()
        ]

    def run(self, name: str, context: Context) -> Outcome:
        function, _ = STEPS[name]
        return Outcome_Done(json.dumps(function(json.loads(context.input))))
