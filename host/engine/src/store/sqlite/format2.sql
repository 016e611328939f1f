-- Format 2.

ALTER TABLE runs ADD revision INTEGER NOT NULL DEFAULT 0;
-- The batch that created it, if that took more than one transaction.
ALTER TABLE runs ADD batch TEXT;
CREATE INDEX runs_by_batch ON runs (batch) WHERE batch IS NOT NULL;
-- Runs that wait for a worker and not for a date, so that no clock holds them up.
CREATE INDEX runs_ready ON runs (due_at) WHERE due_at IS NOT NULL AND (status != 'waiting' OR mail > mail_read);
CREATE INDEX run_data_by_plan ON run_data (plan);
CREATE INDEX once_waiters_by_run ON once_waiters (run);

-- Batches whose runs are not all stored yet, and so are hidden. The id is that of a worker, which
-- lives for as long as the batch is being stored.
CREATE TABLE open_batches (id TEXT PRIMARY KEY, abandoned INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- The workers that take any run, unlike the process of a `run`. Some may be dead.
CREATE TABLE claimers (worker TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- In SQLite these come after an effect's bodies, so lists leave them out.
ALTER TABLE effects ADD not_before INTEGER;
ALTER TABLE effects ADD sender TEXT;
CREATE INDEX effects_staged ON effects (run) WHERE kind = 'file' AND witness IS NOT NULL AND status != 'done';

-- Which budget or meter has stopped a step was in its message alone.
UPDATE steps SET data = CASE
    WHEN message LIKE '%budget of rounds =%' THEN '{"budget":"rounds"}'
    WHEN message LIKE '%budget of effects =%' THEN '{"budget":"effects"}'
    WHEN message LIKE '%budget of fuel =%' THEN '{"budget":"fuel"}'
    WHEN message LIKE '%per-day =%' THEN '{"meter":"per-day"}'
    ELSE '{"meter":"per-run"}' END
WHERE run IN (SELECT seq FROM runs WHERE status = 'blocked') AND reason = 'budget';

-- Which command an act was, which was its action's first word alone.
ALTER TABLE acts ADD verb TEXT NOT NULL DEFAULT 'run';
UPDATE acts SET verb = substr(action, 1, instr(action || ' ', ' ') - 1) WHERE action != 'run';

-- A step's role and parent were in its path, and its waits were one of three kinds.
ALTER TABLE steps RENAME call TO role;
ALTER TABLE steps ADD parent INTEGER;
ALTER TABLE steps ADD handover TEXT;
ALTER TABLE steps ADD once TEXT;
ALTER TABLE steps ADD waits TEXT;
ALTER TABLE steps ADD deltas TEXT;
ALTER TABLE steps ADD delay TEXT;
ALTER TABLE steps ADD items TEXT;
ALTER TABLE steps ADD labels TEXT;
ALTER TABLE steps ADD ended_at INTEGER;
-- A call was {"tool":NAME,"caller":NUMBER,"once":KEY,"has_claim":TRUTH}, and no name holds a bare quote.
UPDATE steps SET
    parent = CAST(nullif(substr(substr(role, instr(role, ',"caller":') + 10), 1, instr(substr(role, instr(role, ',"caller":') + 10), ',') - 1), 'null') AS INTEGER),
    once = CASE WHEN role LIKE '%,"once":"%' THEN '{"key":' || substr(role, instr(role, ',"once":') + 8) END,
    role = '{"call":' || substr(role, 1, instr(role, ',"caller":') - 1) || ',"ticket":' || number || '}}'
WHERE role IS NOT NULL;
UPDATE steps SET handover = 'failures' WHERE parent IS NOT NULL;
UPDATE steps SET role = '{"undo":{"of":"' || substr(path, 1, length(path) - 5) || '"}}' WHERE substr(path, length(path) - 4) = '/undo';
UPDATE steps SET
    parent = waiter.number,
    handover = 'everything',
    role = '{"check":{"name":"' || replace(substr(steps.path, length(waiter.path) + 8), '.', '","sweep":') || '}}'
FROM steps AS waiter
WHERE instr(steps.path, '/check.') > 0 AND waiter.run = steps.run
    AND waiter.path = substr(steps.path, 1, max(instr(steps.path, '/check.') - 1, 0));
UPDATE steps SET wait = '"set"', waits = '{"wakes":"with-results"}' WHERE wait LIKE '{"calls":%';
UPDATE steps SET wait = '"set"', waits = '{"wakes":"on-signal","signals":{"0":' || substr(wait, 11)
    || coalesce(',"timers":{"1":' || wake_at || '}', '') || '}'
WHERE wait LIKE '{"signal":%';
CREATE INDEX steps_by_parent ON steps (run, parent, number) WHERE parent IS NOT NULL;

-- A large state: its base at position 0, and what each later round has changed.
CREATE TABLE deltas (run INTEGER NOT NULL, step INTEGER NOT NULL, position INTEGER NOT NULL, bytes BLOB NOT NULL, UNIQUE (run, step, position)) STRICT;

-- The labels that a run was started with, and where its output is if that is stored by item.
ALTER TABLE run_data ADD labels TEXT;
ALTER TABLE run_data ADD output_items TEXT;
-- Those labels and the labels of its steps, to find it by.
CREATE TABLE labels (key TEXT, value TEXT, run INTEGER, PRIMARY KEY (key, value, run)) STRICT, WITHOUT ROWID;
CREATE INDEX labels_by_run ON labels (run);

-- A key is taken by the step that runs for a `once` value, or by a run that was started under it.
ALTER TABLE once_values RENAME TO taken_keys;
ALTER TABLE taken_keys ADD is_once INTEGER NOT NULL DEFAULT TRUE;
ALTER TABLE taken_keys ADD plan_name TEXT;
ALTER TABLE taken_keys ADD name TEXT;
ALTER TABLE taken_keys ADD value TEXT;
ALTER TABLE taken_keys ADD taken_at INTEGER;
ALTER TABLE taken_keys ADD expires_at INTEGER;
ALTER TABLE taken_keys ADD outlives_run_ms INTEGER;
CREATE INDEX taken_keys_by_expiry ON taken_keys (expires_at) WHERE expires_at IS NOT NULL;

-- What the grants with one key share: the queue of their rate, its latest sends, and a `Retry-After`.
CREATE TABLE rates (key BLOB PRIMARY KEY, admitted INTEGER NOT NULL, busy_until INTEGER NOT NULL, last_turn_us INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE rate_sends (key BLOB, number INTEGER, leaves_at INTEGER NOT NULL, PRIMARY KEY (key, number)) STRICT, WITHOUT ROWID;
CREATE TABLE holds (key BLOB PRIMARY KEY, until INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE schedules (
    name     TEXT PRIMARY KEY,
    revision INTEGER NOT NULL,
    next_at  INTEGER,  -- null while it is paused
    is_owing INTEGER NOT NULL,  -- whether ticks are queued behind its latest run
    last_run TEXT,
    plan     BLOB NOT NULL,
    progress TEXT NOT NULL,
    terms    TEXT NOT NULL,
    plan_name TEXT NOT NULL
) STRICT;

-- What each metered call in flight counts for, and the most that an answer has reported on a meter's
-- latest day.
CREATE TABLE reservations (
    key        BLOB PRIMARY KEY,
    run        INTEGER NOT NULL,
    epoch      INTEGER NOT NULL,
    plan_name  TEXT NOT NULL,
    grant_name TEXT NOT NULL,
    amount     REAL NOT NULL,
    until      INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX reservations_by_meter ON reservations (plan_name, grant_name);
ALTER TABLE day_meters ADD dearest REAL;

CREATE TABLE tokens (
    name       TEXT PRIMARY KEY,
    hash       BLOB NOT NULL UNIQUE,
    role       TEXT NOT NULL,
    plans      TEXT,  -- a JSON array, or null for all
    created_at INTEGER NOT NULL,
    expires_at INTEGER
) STRICT;

-- For traces: the span of a run's caller, and where the current span of a run or a step begins.
ALTER TABLE run_data ADD traceparent TEXT;
ALTER TABLE runs ADD resumed_at INTEGER;
ALTER TABLE steps ADD began_at INTEGER;
ALTER TABLE steps ADD stops INTEGER NOT NULL DEFAULT 0;

-- A request but for its body, and what operators have said about the writes that a step has held.
ALTER TABLE effects ADD request_head TEXT;
ALTER TABLE steps ADD decisions TEXT;
CREATE INDEX effects_held ON effects (run) WHERE status = 'held';

-- Finds a write by its key alone, while it is in doubt or has a verdict.
CREATE INDEX effects_noted ON effects (run) WHERE note IS NOT NULL;

-- A run also needs a person while its other steps go on.
DROP INDEX runs_stuck;
CREATE INDEX runs_stuck ON runs (seq) WHERE status = 'blocked' OR status = 'failed' OR awaits = 'approval' OR awaits = 'operator';
