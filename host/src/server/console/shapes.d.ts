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

export type Answer = {
  body: string;
  body_base64: string | null;
  body_bytes: number;
  error: string | null;
  headers: Record<string, string>;
  is_cut: boolean;
  status: number | null;
};

export type Awaited = "approval" | "lane" | "signal" | "timer" | "checks" | "calls" | "items" | "operator" | "once" | "rate" | "confirm";

export type Choice = {
  command: string;
  why: string;
};

export type Code = {
  code: string;
  code_verifier: string;
  redirect_uri: string;
};

export type Conversation = {
  earlier_turns: number;
  is_continued: boolean;
  model: string;
  step: string;
  system: string | null;
  task: string;
  turns: Array<Turn>;
};

export type Count = {
  by_plan: Record<string, number>;
  runs: number;
};

export type Decision = {
  input_hash?: string | null;
  key?: string | null;
  path?: string | null;
  reason?: string | null;
};

export type DrainedLane = {
  effects: Array<ListedEffect>;
  last_write: LastWrite | null;
  limit: number | null;
  name: string;
  pause: PauseReport;
  paused: boolean;
  pauses: Array<LanePause>;
  recent_writes: number;
  running: number;
  waiting: number;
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

export type Error = {
  error: string;
};

export type Exchange = {
  answer: Answer | null;
  key: Hash;
  note: string | null;
  request: Request;
  status: EffectStatus;
  step: string;
};

export type Fate = "done" | "resend" | "fail";

export type Finding = {
  as: Fate;
  body?: unknown;
  key: string;
  status?: number | null;
};

export type Freed = {
  freed: number;
};

export type Graph = {
  from: number;
  has_undo: boolean;
  steps: Array<GraphStep>;
  total: number;
};

export type GraphStep = {
  id: string;
  needs: Array<number>;
  status: StepStatus;
  uses: string;
};

export type Hash = string;

export type Health = {
  ok: boolean;
};

export type HeldWrite = {
  input_hash: Hash;
  key: Hash;
};

export type Id = string;

export type InnerCall = {
  input: string | null;
  result: string | null;
  status: StepStatus;
  step: string;
  tool: string;
  waits_for: Awaited | null;
};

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

export type Lane = {
  last_write: LastWrite | null;
  limit: number | null;
  name: string;
  paused: boolean;
  pauses: Array<LanePause>;
  recent_writes: number;
  running: number;
  waiting: number;
};

export type LaneLimitOrder = {
  lane: string;
  limit: number | null;
  new?: boolean;
  reason?: string | null;
};

export type LanePause = {
  actor: string;
  at: Time;
  reason: string | null;
  run: RunLabel | null;
};

export type LanePauseOrder = {
  budget?: string | null;
  lane: string;
  new?: boolean;
  now?: boolean;
  reason?: string | null;
  run?: string | null;
};

export type LaneResumeOrder = {
  lane: string;
  reason?: string | null;
  run?: string | null;
};

export type LastWrite = {
  at: Time;
  summary: string;
};

export type Lease = {
  expires_at: Time;
  name: string;
  renewable: boolean;
  step: string;
};

export type Level = "debug" | "info" | "warn" | "error";

export type ListedAct = {
  action: string;
  actor: string;
  at: Time;
  reason: string | null;
  run: RunLabel | null;
};

export type ListedEffect = {
  answer: string | null;
  at: Time;
  grant: string;
  is_resolved: boolean;
  key: Hash;
  kind: Kind;
  lane: string;
  note: string | null;
  request: Request | null;
  run: RunLabel | null;
  sends: number;
  set_aside: boolean;
  status: EffectStatus;
  step: string;
  summary: string;
  write: boolean;
};

export type LogLine = {
  at: Time;
  cursor: number;
  level: Level;
  message: string;
  round: number;
  step: string;
};

export type Meter = {
  day: number;
  run: number;
};

export type NewSchedule = {
  catch_up?: string | null;
  cron?: string | null;
  every?: string | null;
  input?: unknown;
  labels?: Record<string, string>;
  name: string;
  overlap?: Overlap | null;
  plan: string;
  reason?: string | null;
  tz?: string | null;
};

export type OnceForgetting = {
  key: string;
  reason?: string | null;
};

export type OnceValue = {
  expires_at: Time | null;
  key: Hash;
  name: string | null;
  plan: string | null;
  run: string;
  taken_at: Time | null;
  under_way: boolean;
  value: string | null;
};

export type Overlap = "skip" | "queue" | "allow";

export type PauseReport = {
  budget_ms: number;
  checkpoint_ms: number;
  drain_ms: number;
  signal_ms: number;
  total_ms: number;
};

export type Permission = "look" | "start" | "approve" | "operate";

export type Provider = {
  authorization_endpoint: string;
  client_id: string;
  scope: string;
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

export type Resolve = {
  as: Fate;
  body?: string | null;
  correct?: boolean;
  key: string;
  reason?: string | null;
  status?: number | null;
};

export type ResolveMany = {
  as?: Fate | null;
  body?: string | null;
  dry_run?: boolean;
  findings?: Array<Finding> | null;
  reason?: string | null;
  resume?: boolean;
  status?: number | null;
};

export type Resolved = {
  answer: string | null;
  as: string;
  at: Time;
  grant: string;
  is_resolved: boolean;
  key: Hash;
  kind: Kind;
  lane: string;
  note: string | null;
  refusal: string | null;
  request: Request | null;
  run: RunLabel | null;
  sends: number;
  set_aside: boolean;
  status: EffectStatus;
  step: string;
  summary: string;
  write: boolean;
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

export type Role = "viewer" | "starter" | "approver" | "operator";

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

export type RunLabel = {
  id: Id;
  name: string | null;
  plan: string;
};

export type RunWithUndo = {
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
  undo_steps: Array<UndoStep>;
  waits_for: Awaited | null;
  worker: string | null;
  writes_without_undo: Array<Effect>;
};

export type Schedule = {
  catch_up: string;
  cron: string | null;
  every: string | null;
  labels: Record<string, string>;
  last_run: Id | null;
  last_status: Status | null;
  last_tick: Time | null;
  name: string;
  next: Array<Time>;
  overlap: Overlap;
  paused: boolean;
  plan: string;
  queued: number;
  skipped: number;
  tz: string | null;
};

export type ScheduleOrder = {
  name: string;
  reason?: string | null;
};

export type Session = {
  may: Array<Permission>;
  name: string | null;
  plans: Array<string> | null;
  read_only: boolean;
  role: Role;
  store: string;
  version: string;
};

export type SignIn = {
  provider: Provider | null;
};

export type Signal = {
  id?: string | null;
  name: string;
  payload?: unknown;
  reason?: string | null;
};

export type SignedIn = {
  token: string;
};

export type Skip = {
  path: string;
  reason?: string | null;
};

export type Span = {
  end_ms: number | null;
  label: string;
  lane: string;
  round: number;
  start_ms: number;
  step: string;
} & ({
  kind: "round";
  status: StepStatus;
} | {
  key: Hash;
  kind: "effect";
  status: EffectStatus;
  write: boolean;
});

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

export type Timeline = {
  spans: Array<Span>;
  truncated: boolean;
};

export type Totals = {
  effects: number;
  fuel: number;
  rounds: number;
  steps: number;
};

export type Turn = {
  at: Time;
  calls: Array<TurnCall>;
  input_tokens: number;
  notes: Array<string>;
  number: number;
  output_tokens: number;
  reasoning: string;
  text: string;
};

export type TurnCall = {
  arguments: string;
  calls: Array<InnerCall>;
  earlier_calls: number;
  is_error: boolean;
  result: string | null;
  status: StepStatus | null;
  step: string | null;
  tool: string;
  waits_for: Awaited | null;
};

export type Undo = {
  reason?: string | null;
};

export type UndoStep = {
  input: unknown;
  items: number | null;
  partial: boolean;
  path: string;
  status: StepStatus;
  uses: string;
};

export type Worker = {
  alive: boolean;
  heartbeat_age_ms: number | null;
  id: string;
  runs: Array<RunLabel>;
};
