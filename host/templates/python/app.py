"""Joins the steps to the interface `steps` of wit/plugin.wit. `stepwell build` starts here."""

import json
import traceback
from types import SimpleNamespace
from typing import Any

from componentize_py_types import Err, Ok
from wit_world import exports
from wit_world.exports import steps as wit
from wit_world.imports import commands, files, host, http, leases

import steps  # noqa: F401 (importing it fills STEPS)
from plugin import STEPS, Again, Failure, Round
from values import from_json, to_json, well_formed

IMPORTS = SimpleNamespace(commands=commands, files=files, host=host, http=http, leases=leases)


class Steps(exports.Steps):
    def describe(self) -> list[wit.StepInfo]:
        return [
            wit.StepInfo(name, function.__doc__ or "", json.dumps(schema), None)
            for name, (function, schema) in STEPS.items()
        ]

    def run(self, name: str, context: wit.Context) -> wit.Outcome:
        function, _ = STEPS[name]
        try:
            return outcome_of(function(round_of(context)))
        except Failure as failure:
            message, retry = str(failure), failure.retry
        except Err as effect:
            error = effect.value
            message, retry = f"{error.code}: {error.message}", error.code == "unreachable"
        except Exception:  # noqa: BLE001 (it would be a trap otherwise)
            message, retry = traceback.format_exc(), False
        raise Err(wit.Failure(well_formed(message), retry, None))


def round_of(context: wit.Context) -> Round:
    this = Round(IMPORTS, from_json(context.input), json.loads(context.state or "null"))
    match context.wake:
        case wit.Wake_Signal(signal):
            this.signal = (signal.name, from_json(signal.payload))
        case wit.Wake_Results(results):
            this.results = [
                from_json(result.value) if isinstance(result, Ok) else Failure(result.value.message)
                for result in results
            ]
    return this


def outcome_of(ending: Any) -> wit.Outcome:
    if not isinstance(ending, Again):
        return wit.Outcome_Done(to_json(ending))
    wait: wit.Wait
    if ending.calls is not None:
        wait = wit.Wait_Calls([wit.ToolCall(tool, to_json(it)) for tool, it in ending.calls])
    elif ending.signals:
        wait = wit.Wait_Signal(wit.SignalWait(list(ending.signals), ending.after_ms))
    else:
        wait = wit.Wait_SleepMs(ending.after_ms or 0)
    return wit.Outcome_Again(wit.Checkpoint(to_json(ending.state), wait))
