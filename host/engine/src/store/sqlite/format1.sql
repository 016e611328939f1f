-- Format 1. Times are Unix milliseconds, and hashes are 32 bytes.
-- SQLite rewrites a whole row to change one column, so large values that never change live apart
-- from the rows that every checkpoint touches.

CREATE TABLE plugins (hash BLOB PRIMARY KEY, bytes BLOB NOT NULL) STRICT;

CREATE TABLE plans (hash BLOB PRIMARY KEY, json TEXT NOT NULL) STRICT;

CREATE TABLE plan_plugins (plan BLOB, plugin BLOB, PRIMARY KEY (plan, plugin)) STRICT, WITHOUT ROWID;

CREATE TABLE plan_lanes (lane TEXT, plan BLOB, PRIMARY KEY (lane, plan)) STRICT, WITHOUT ROWID;

CREATE TABLE lane_rules (
    lane       TEXT NOT NULL,
    run        INTEGER NOT NULL,  -- 0 for all runs
    max_rounds INTEGER,
    paused_at  INTEGER,
    actor      TEXT,
    reason     TEXT,
    PRIMARY KEY (lane, run)
) STRICT, WITHOUT ROWID;

CREATE TABLE runs (
    seq         INTEGER PRIMARY KEY AUTOINCREMENT,  -- what other tables call `run`; never reused
    id          TEXT NOT NULL UNIQUE,
    id_reversed TEXT NOT NULL,                      -- finds a run by the end of its id
    name        TEXT UNIQUE,
    plan_name   TEXT NOT NULL,
    created_at  INTEGER NOT NULL,
    changed_at  INTEGER NOT NULL,                   -- of its status, owner or request
    status      TEXT NOT NULL,
    awaits      TEXT,
    reason      TEXT,
    message     TEXT,
    worker      TEXT,
    epoch       INTEGER NOT NULL,
    request     TEXT,
    mail        INTEGER NOT NULL DEFAULT 0,
    mail_read   INTEGER NOT NULL DEFAULT 0,
    undo        TEXT,
    due_at      INTEGER,
    ended_at    INTEGER,
    pause       TEXT,
    steps       INTEGER NOT NULL,
    rounds      INTEGER NOT NULL DEFAULT 0,
    effects     INTEGER NOT NULL DEFAULT 0,
    fuel        INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX runs_by_id_reversed ON runs (id_reversed);
CREATE INDEX runs_by_plan ON runs (plan_name);
CREATE INDEX runs_by_status ON runs (status);
CREATE INDEX runs_by_change ON runs (changed_at);
CREATE INDEX runs_stuck ON runs (seq) WHERE status = 'blocked' OR status = 'failed' OR awaits = 'approval';
CREATE INDEX runs_owned ON runs (worker) WHERE worker IS NOT NULL;
CREATE INDEX runs_noticed ON runs (worker) WHERE request IS NOT NULL OR mail > mail_read;
CREATE INDEX runs_due ON runs (due_at) WHERE due_at IS NOT NULL;

-- Runs that are pruned, but whose rows in other tables are not all deleted yet.
CREATE TABLE pruned (run INTEGER PRIMARY KEY) STRICT;

CREATE TABLE run_data (
    run       INTEGER PRIMARY KEY,
    plan      BLOB NOT NULL,
    seed      BLOB NOT NULL,
    overrides TEXT,
    output    TEXT,
    input     TEXT NOT NULL
) STRICT;

-- Plans that a run had before an amendment. Its past rounds ran their plugins.
CREATE TABLE past_plans (run INTEGER, plan BLOB, PRIMARY KEY (run, plan)) STRICT, WITHOUT ROWID;

CREATE TABLE leases (run INTEGER PRIMARY KEY, version INTEGER NOT NULL, json TEXT NOT NULL) STRICT;

CREATE TABLE mail (
    run    INTEGER NOT NULL,
    number INTEGER NOT NULL,
    letter TEXT NOT NULL,
    UNIQUE (run, number)
) STRICT;

-- By their hashes, since an id can be longer than an index allows.
CREATE TABLE mail_ids (run INTEGER, id BLOB, PRIMARY KEY (run, id)) STRICT, WITHOUT ROWID;

CREATE TABLE steps (
    run             INTEGER NOT NULL,
    number          INTEGER NOT NULL,
    start           INTEGER NOT NULL,
    round           INTEGER NOT NULL,
    clock           INTEGER,
    take            INTEGER NOT NULL,
    retries         INTEGER NOT NULL,
    crashes         INTEGER NOT NULL,
    restarts        INTEGER NOT NULL,
    has_open_writes INTEGER NOT NULL,
    fuel            INTEGER NOT NULL,
    path            TEXT NOT NULL,
    lane            TEXT NOT NULL,
    call            TEXT,
    status          TEXT NOT NULL,
    seat            TEXT,
    spent           INTEGER NOT NULL,
    wait            TEXT,
    wake_at         INTEGER,
    clearance       TEXT,  -- null, here and in `cue`, is the default
    reason          TEXT,
    message         TEXT,
    data            TEXT,
    cue             TEXT,
    state           TEXT,
    output          TEXT,
    UNIQUE (run, number)
) STRICT;
CREATE INDEX steps_unspent ON steps (run, number) WHERE NOT spent;
CREATE INDEX steps_seated ON steps (seat, lane, run, number) WHERE seat IS NOT NULL;

CREATE TABLE step_inputs (
    run   INTEGER NOT NULL,
    step  INTEGER NOT NULL,
    input TEXT NOT NULL,
    UNIQUE (run, step)
) STRICT;

-- Inputs that a step had before an amendment, each until the beginning of a round.
CREATE TABLE past_inputs (
    run   INTEGER NOT NULL,
    step  INTEGER NOT NULL,
    until INTEGER NOT NULL,
    input TEXT NOT NULL,
    UNIQUE (run, step, until)
) STRICT;

CREATE TABLE rounds (
    run      INTEGER NOT NULL,
    step     INTEGER NOT NULL,
    round    INTEGER NOT NULL,
    restarts INTEGER NOT NULL,
    plan     BLOB NOT NULL,
    clock    INTEGER NOT NULL,
    fuel     INTEGER NOT NULL,
    took_ms  INTEGER NOT NULL,
    outcome  BLOB NOT NULL,
    cue      TEXT,
    PRIMARY KEY (run, step, round)
) STRICT, WITHOUT ROWID;

CREATE TABLE effects (
    seq         INTEGER PRIMARY KEY,
    aside       INTEGER NOT NULL DEFAULT FALSE,
    run         INTEGER NOT NULL,
    step        INTEGER NOT NULL,
    round       INTEGER NOT NULL,
    ordinal     INTEGER NOT NULL,
    generation  INTEGER NOT NULL,
    path        TEXT NOT NULL,
    key         BLOB NOT NULL,
    kind        TEXT NOT NULL,
    grant_name  TEXT NOT NULL,
    write       INTEGER NOT NULL,
    request     BLOB NOT NULL,
    summary     TEXT NOT NULL,
    status      TEXT NOT NULL,
    impact      TEXT NOT NULL,
    sends       INTEGER NOT NULL,
    take        INTEGER NOT NULL,
    at          INTEGER NOT NULL,
    note        TEXT,
    target      TEXT,
    witness     TEXT,
    continued   INTEGER NOT NULL,
    unsettled   INTEGER NOT NULL,
    open        INTEGER NOT NULL,
    answered_at INTEGER,
    answer      TEXT,
    body        BLOB,
    answer_body BLOB,
    UNIQUE (run, step, round, ordinal, generation)
) STRICT;
CREATE INDEX effects_by_run ON effects (run);
CREATE INDEX effects_unsettled ON effects (run) WHERE unsettled;
CREATE INDEX effects_by_target ON effects (target) WHERE unsettled AND target IS NOT NULL;
CREATE INDEX effects_open ON effects (run, step) WHERE open;

CREATE TABLE logs (
    seq     INTEGER PRIMARY KEY,
    run     INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    step    TEXT NOT NULL,
    round   INTEGER NOT NULL,
    level   TEXT NOT NULL,
    message TEXT NOT NULL
) STRICT;
CREATE INDEX logs_by_run ON logs (run);

CREATE TABLE acts (
    seq    INTEGER PRIMARY KEY,
    run    INTEGER,  -- null for an act on the whole store
    at     INTEGER NOT NULL,
    actor  TEXT NOT NULL,
    action TEXT NOT NULL,
    reason TEXT
) STRICT;
CREATE INDEX acts_by_run ON acts (run);

-- The latest drill of each plan. It outlives the runs of the plan.
CREATE TABLE drills (
    plan_name TEXT PRIMARY KEY,
    at        INTEGER NOT NULL,
    cases     INTEGER NOT NULL,
    passed    INTEGER NOT NULL,
    possible  INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The call that was made for each `once` value. It outlives its run.
CREATE TABLE once_values (
    key    BLOB PRIMARY KEY,
    run    INTEGER NOT NULL,
    step   INTEGER NOT NULL,
    handle TEXT NOT NULL,
    result TEXT  -- null while the call is under way
) STRICT;

CREATE TABLE once_waiters (key BLOB, run INTEGER, step INTEGER, PRIMARY KEY (key, run, step)) STRICT, WITHOUT ROWID;

CREATE TABLE run_meters (run INTEGER, grant_name TEXT, used REAL NOT NULL, PRIMARY KEY (run, grant_name)) STRICT, WITHOUT ROWID;

-- Only the latest day is kept. Days count from 1970, in UTC.
CREATE TABLE day_meters (
    plan_name  TEXT NOT NULL,
    grant_name TEXT NOT NULL,
    day        INTEGER NOT NULL,
    used       REAL NOT NULL,
    PRIMARY KEY (plan_name, grant_name)
) STRICT, WITHOUT ROWID;
