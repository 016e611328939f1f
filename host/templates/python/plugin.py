"""What steps are made of. Nothing here needs the host, so tests can import it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass
class Round:
    """What a step is given in each round."""

    # Has `http`, `files`, `commands`, `leases` and `host`, as wit/plugin.wit defines them.
    imports: Any
    input: Any
    # What the round before has saved, or None in the first.
    state: Any = None
    # The name and the payload of the signal that ended the wait.
    signal: tuple[str, Any] | None = None
    # For each tool call, its output or a Failure.
    results: Sequence[Any] = ()


@dataclass
class Again:
    """Ends a round with a state for the next. Any other value is the step's output."""

    state: Any
    # A sleep, or with `signals` their timeout.
    after_ms: int | None = None
    signals: Sequence[str] = ()
    # The tool and the input of each call. A round that makes calls waits for nothing else.
    calls: Sequence[tuple[str, Any]] | None = None


class Failure(Exception):
    """Fails the step, or with `retry` has the round tried again."""

    def __init__(self, message: str, retry: bool = False) -> None:
        super().__init__(message)
        self.retry = retry


Step = Callable[[Round], Any]

# Each step and the JSON Schema of its input, by its name.
STEPS: dict[str, tuple[Step, object]] = {}


def step(schema: object) -> Callable[[Step], Step]:
    """Exports a function. A plan calls `say_hello` as PLUGIN.say-hello."""

    def export(function: Step) -> Step:
        STEPS[function.__name__.replace("_", "-")] = (function, schema)
        return function

    return export
