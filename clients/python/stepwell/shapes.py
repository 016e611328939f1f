"""The API's JSON, from its OpenAPI document. Made by `UPDATE=1 tests/run shapes`."""

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict


class Act(TypedDict):
    action: 'str'
    actor: 'str'
    at: 'Time'
    reason: 'str | None'

class Advice(TypedDict):
    choices: 'list[Choice]'
    look_first: 'bool'
    meaning: 'str | None'

Awaited: TypeAlias = Literal["approval", "lane", "signal", "timer", "checks", "calls", "items", "operator", "once", "rate", "confirm"]

class Choice(TypedDict):
    command: 'str'
    why: 'str'

class Decision(TypedDict):
    input_hash: NotRequired['str | None']
    key: NotRequired['str | None']
    path: NotRequired['str | None']
    reason: NotRequired['str | None']

class Effect(TypedDict):
    answer: 'str | None'
    at: 'Time'
    grant: 'str'
    is_resolved: 'bool'
    key: 'Hash'
    kind: 'Kind'
    note: 'str | None'
    request: 'Request | None'
    sends: 'int'
    set_aside: 'bool'
    status: 'EffectStatus'
    step: 'str'
    summary: 'str'
    write: 'bool'

EffectStatus: TypeAlias = Literal["in-doubt", "held", "started", "done", "failed"]

Hash: TypeAlias = str

class HeldWrite(TypedDict):
    input_hash: 'Hash'
    key: 'Hash'

Id: TypeAlias = str

class Items(TypedDict):
    blocked: 'int'
    done: 'int'
    errors: 'int'
    failed: 'int'
    pending: 'int'
    reused: 'int'
    skipped: 'int'
    total: 'int'
    under_way: 'int'

Kind: TypeAlias = Literal["http", "file", "command", "mcp"]

class Lease(TypedDict):
    expires_at: 'Time'
    name: 'str'
    renewable: 'bool'
    step: 'str'

class Meter(TypedDict):
    day: 'float'
    run: 'float'

class PauseReport(TypedDict):
    budget_ms: 'int'
    checkpoint_ms: 'int'
    drain_ms: 'int'
    signal_ms: 'int'
    total_ms: 'int'

Reason: TypeAlias = Literal["error", "trap", "bad-input", "bad-output", "denied", "out-of-fuel", "timeout", "memory", "limit", "budget", "crashed", "in-doubt", "diverged", "precondition", "lease-expired", "missing-secret", "resolved", "restored", "deadlock", "shortage"]

class Request(TypedDict):
    body: 'str'
    body_base64: 'str | None'
    body_bytes: 'int'
    headers: 'dict[str, str]'
    input_hash: 'Hash | None'
    is_cut: 'bool'
    method: 'str'
    url: 'str'

class Resume(TypedDict):
    dry_run: NotRequired['bool']
    force: NotRequired['bool']
    fuel: NotRequired['int | None']
    memory: NotRequired['str | None']
    reason: NotRequired['str | None']
    restart: NotRequired['list[str]']
    run_budget: NotRequired['RunBudget']
    timeout: NotRequired['str | None']

class ResumedRun(TypedDict):
    advice: 'Advice'
    approvers: 'dict[str, list[str]]'
    created_at: 'Time'
    effects: 'list[Effect]'
    history: 'list[Act]'
    id: 'Id'
    input: 'Any'
    labels: 'dict[str, str]'
    leases: 'list[Lease]'
    may_repeat: 'list[Effect]'
    message: 'str | None'
    meters: 'dict[str, Meter]'
    name: 'str | None'
    orphaned: 'bool'
    output: 'Any'
    output_bytes: 'int | None'
    pause: 'PauseReport | None'
    plan: 'str'
    queued_signals: 'list[str]'
    reason: 'Reason | None'
    status: 'Status'
    steps: 'list[Step]'
    totals: 'Totals'
    undo: 'Status | None'
    waits_for: 'Awaited | None'
    worker: 'str | None'

class Run(TypedDict):
    advice: 'Advice'
    approvers: 'dict[str, list[str]]'
    created_at: 'Time'
    effects: 'list[Effect]'
    history: 'list[Act]'
    id: 'Id'
    input: 'Any'
    labels: 'dict[str, str]'
    leases: 'list[Lease]'
    message: 'str | None'
    meters: 'dict[str, Meter]'
    name: 'str | None'
    orphaned: 'bool'
    output: 'Any'
    output_bytes: 'int | None'
    pause: 'PauseReport | None'
    plan: 'str'
    queued_signals: 'list[str]'
    reason: 'Reason | None'
    status: 'Status'
    steps: 'list[Step]'
    totals: 'Totals'
    undo: 'Status | None'
    waits_for: 'Awaited | None'
    worker: 'str | None'

class RunBudget(TypedDict):
    effects: NotRequired['int | None']
    fuel: NotRequired['int | None']
    rounds: NotRequired['int | None']

class Signal(TypedDict):
    id: NotRequired['str | None']
    name: 'str'
    payload: NotRequired['Any']
    reason: NotRequired['str | None']

class Start(TypedDict):
    input: NotRequired['Any']
    labels: NotRequired['dict[str, str]']
    name: NotRequired['str | None']
    plan: 'str'
    reason: NotRequired['str | None']

Status: TypeAlias = Literal["queued", "running", "waiting", "pausing", "paused", "cancelling", "blocked", "failed", "done", "cancelled"]

class Step(TypedDict):
    attempts: 'int'
    data: 'Any'
    fuel: 'int'
    held_writes: 'list[HeldWrite]'
    input: 'Any'
    input_hash: 'Hash | None'
    is_agent: 'bool'
    items: 'Items | None'
    key: 'Hash'
    labels: 'dict[str, str]'
    lane: 'str'
    message: 'str | None'
    output: 'Any'
    path: 'str'
    reason: 'Reason | None'
    reused_from: 'str | None'
    rounds: 'int'
    signals: 'list[str]'
    status: 'StepStatus'
    tool: 'str | None'
    waits_for: 'Awaited | None'
    waits_for_run: 'str | None'
    wake_at: 'Time | None'

StepStatus: TypeAlias = Literal["running", "paused", "blocked", "failed", "done", "skipped", "cancelled", "pending", "queued", "waiting", "withdrawn"]

class Stop(TypedDict):
    budget: NotRequired['str | None']
    now: NotRequired['bool']
    reason: NotRequired['str | None']

class Summary(TypedDict):
    created_at: 'Time'
    id: 'Id'
    labels: 'dict[str, str]'
    message: 'str | None'
    name: 'str | None'
    orphaned: 'bool'
    output: 'Any'
    output_bytes: 'int | None'
    pause: 'PauseReport | None'
    plan: 'str'
    reason: 'Reason | None'
    status: 'Status'
    totals: 'Totals'
    undo: 'Status | None'
    waits_for: 'Awaited | None'
    worker: 'str | None'

Time: TypeAlias = str

class Totals(TypedDict):
    effects: 'int'
    fuel: 'int'
    rounds: 'int'
    steps: 'int'
