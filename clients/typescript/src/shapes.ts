// The API's JSON, from its OpenAPI document. Made by `UPDATE=1 tests/run shapes`.

export type Act = {
  action: string;
  actor: string;
  at: Time;
  reason: string | null;
};

export type Advice = {
  choices: Array<Choice>;
  look_first: boolean;
  meaning: string | null;
};

export type Awaited = "approval" | "lane" | "signal" | "timer" | "checks" | "calls" | "items" | "operator" | "once" | "rate" | "confirm";

export type Choice = {
  command: string;
  why: string;
};

export type Decision = {
  input_hash?: string | null;
  key?: string | null;
  path?: string | null;
  reason?: string | null;
};

export type Effect = {
  answer: string | null;
  at: Time;
  grant: string;
  is_resolved: boolean;
  key: Hash;
  kind: Kind;
  note: string | null;
  request: Request | null;
  sends: number;
  set_aside: boolean;
  status: EffectStatus;
  step: string;
  summary: string;
  write: boolean;
};

export type EffectStatus = "in-doubt" | "held" | "started" | "done" | "failed";

export type Hash = string;

export type HeldWrite = {
  input_hash: Hash;
  key: Hash;
};

export type Id = string;

export type Items = {
  blocked: number;
  done: number;
  errors: number;
  failed: number;
  pending: number;
  reused: number;
  skipped: number;
  total: number;
  under_way: number;
};

export type Kind = "http" | "file" | "command" | "mcp";

export type Lease = {
  expires_at: Time;
  name: string;
  renewable: boolean;
  step: string;
};

export type Meter = {
  day: number;
  run: number;
};

export type PauseReport = {
  budget_ms: number;
  checkpoint_ms: number;
  drain_ms: number;
  signal_ms: number;
  total_ms: number;
};

export type Reason = "error" | "trap" | "bad-input" | "bad-output" | "denied" | "out-of-fuel" | "timeout" | "memory" | "limit" | "budget" | "crashed" | "in-doubt" | "diverged" | "precondition" | "lease-expired" | "missing-secret" | "resolved" | "restored" | "deadlock" | "shortage";

export type Request = {
  body: string;
  body_base64: string | null;
  body_bytes: number;
  headers: Record<string, string>;
  input_hash: Hash | null;
  is_cut: boolean;
  method: string;
  url: string;
};

export type Resume = {
  dry_run?: boolean;
  force?: boolean;
  fuel?: number | null;
  memory?: string | null;
  reason?: string | null;
  restart?: Array<string>;
  run_budget?: RunBudget;
  timeout?: string | null;
};

export type ResumedRun = {
  advice: Advice;
  approvers: Record<string, Array<string>>;
  created_at: Time;
  effects: Array<Effect>;
  history: Array<Act>;
  id: Id;
  input: unknown;
  labels: Record<string, string>;
  leases: Array<Lease>;
  may_repeat: Array<Effect>;
  message: string | null;
  meters: Record<string, Meter>;
  name: string | null;
  orphaned: boolean;
  output: unknown;
  output_bytes: number | null;
  pause: PauseReport | null;
  plan: string;
  queued_signals: Array<string>;
  reason: Reason | null;
  status: Status;
  steps: Array<Step>;
  totals: Totals;
  undo: Status | null;
  waits_for: Awaited | null;
  worker: string | null;
};

export type Run = {
  advice: Advice;
  approvers: Record<string, Array<string>>;
  created_at: Time;
  effects: Array<Effect>;
  history: Array<Act>;
  id: Id;
  input: unknown;
  labels: Record<string, string>;
  leases: Array<Lease>;
  message: string | null;
  meters: Record<string, Meter>;
  name: string | null;
  orphaned: boolean;
  output: unknown;
  output_bytes: number | null;
  pause: PauseReport | null;
  plan: string;
  queued_signals: Array<string>;
  reason: Reason | null;
  status: Status;
  steps: Array<Step>;
  totals: Totals;
  undo: Status | null;
  waits_for: Awaited | null;
  worker: string | null;
};

export type RunBudget = {
  effects?: number | null;
  fuel?: number | null;
  rounds?: number | null;
};

export type Signal = {
  id?: string | null;
  name: string;
  payload?: unknown;
  reason?: string | null;
};

export type Start = {
  input?: unknown;
  labels?: Record<string, string>;
  name?: string | null;
  plan: string;
  reason?: string | null;
};

export type Status = "queued" | "running" | "waiting" | "pausing" | "paused" | "cancelling" | "blocked" | "failed" | "done" | "cancelled";

export type Step = {
  attempts: number;
  data: unknown;
  fuel: number;
  held_writes: Array<HeldWrite>;
  input: unknown;
  input_hash: Hash | null;
  is_agent: boolean;
  items: Items | null;
  key: Hash;
  labels: Record<string, string>;
  lane: string;
  message: string | null;
  output: unknown;
  path: string;
  reason: Reason | null;
  reused_from: string | null;
  rounds: number;
  signals: Array<string>;
  status: StepStatus;
  tool: string | null;
  waits_for: Awaited | null;
  waits_for_run: string | null;
  wake_at: Time | null;
};

export type StepStatus = "running" | "paused" | "blocked" | "failed" | "done" | "skipped" | "cancelled" | "pending" | "queued" | "waiting" | "withdrawn";

export type Stop = {
  budget?: string | null;
  now?: boolean;
  reason?: string | null;
};

export type Summary = {
  created_at: Time;
  id: Id;
  labels: Record<string, string>;
  message: string | null;
  name: string | null;
  orphaned: boolean;
  output: unknown;
  output_bytes: number | null;
  pause: PauseReport | null;
  plan: string;
  reason: Reason | null;
  status: Status;
  totals: Totals;
  undo: Status | null;
  waits_for: Awaited | null;
  worker: string | null;
};

export type Time = string;

export type Totals = {
  effects: number;
  fuel: number;
  rounds: number;
  steps: number;
};
