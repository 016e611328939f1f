// What the console reads of the API's JSON. This file is for the type checker, and is not served.

export interface Session {
  read_only: boolean;
  store: string;
  version: string;
}

export interface Pause {
  signal_ms: number;
  drain_ms: number;
  checkpoint_ms: number;
  total_ms: number;
  budget_ms: number;
}

export interface Summary {
  id: string;
  name: string | null;
  plan: string;
  status: string;
  undo: string | null;
  waits_for: string | null;
  reason: string | null;
  message: string | null;
  output: unknown;
  worker: string | null;
  orphaned: boolean;
  created_at: string;
  totals: { steps: number; rounds: number; effects: number; fuel: number };
  pause: Pause | null;
}

export interface Report extends Summary {
  steps: Step[];
  effects: Effect[];
  leases: { name: string; step: string; expires_at: string }[];
  history: { at: string; actor: string; action: string; reason: string | null }[];
}

export interface Step {
  path: string;
  lane: string;
  tool: string | null;
  status: string;
  reason: string | null;
  message: string | null;
  data: unknown;
  input: unknown;
  output: unknown;
  rounds: number;
  attempts: number;
  fuel: number;
  waits_for: string | null;
  waits_for_run: string | null;
  signals: string[];
  wake_at: string | null;
  input_hash: string | null;
}

export interface Effect {
  key: string;
  step: string;
  kind: string;
  write: boolean;
  status: string;
  sends: number;
  at: string;
  summary: string;
  answer: string | null;
  note: string | null;
  set_aside: boolean;
}

export interface Span {
  kind: "round" | "effect";
  lane: string;
  step: string;
  round: number;
  start_ms: number;
  end_ms: number | null;
  status: string;
  label: string;
  write?: boolean;
}

export interface Timeline {
  spans: Span[];
  truncated: boolean;
}

export interface LogLine {
  cursor: number;
  at: string;
  step: string;
  level: string;
  message: string;
}

export interface Lane {
  name: string;
  paused: boolean;
  pauses: {
    run: { id: string; name: string | null } | null;
    at: string;
    actor: string;
    reason: string | null;
  }[];
  limit: number | null;
  running: number;
  waiting: number;
  recent_writes: number;
  last_write: { at: string; summary: string } | null;
}

export interface LaneStop extends Lane {
  pause: Pause;
  effects: Effect[];
}
