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
