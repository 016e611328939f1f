-- Format 2, as ../sqlite/format2.sql explains it.

ALTER TABLE runs ADD revision bigint NOT NULL DEFAULT 0;
ALTER TABLE runs ADD batch text COLLATE "C";
CREATE INDEX runs_by_batch ON runs (batch) WHERE batch IS NOT NULL;
CREATE INDEX runs_ready ON runs (due_at) WHERE due_at IS NOT NULL AND (status != 'waiting' OR mail > mail_read);
CREATE INDEX run_data_by_plan ON run_data (plan);
CREATE INDEX once_waiters_by_run ON once_waiters (run);

CREATE TABLE open_batches (id text COLLATE "C" PRIMARY KEY, abandoned boolean NOT NULL);

CREATE TABLE claimers (worker text COLLATE "C" PRIMARY KEY);

ALTER TABLE effects ADD not_before bigint;
ALTER TABLE effects ADD sender text COLLATE "C";
CREATE INDEX effects_staged ON effects (run) WHERE kind = 'file' AND witness IS NOT NULL AND status != 'done';

UPDATE steps SET data = CASE
    WHEN message LIKE '%budget of rounds =%' THEN '{"budget":"rounds"}'
    WHEN message LIKE '%budget of effects =%' THEN '{"budget":"effects"}'
    WHEN message LIKE '%budget of fuel =%' THEN '{"budget":"fuel"}'
    WHEN message LIKE '%per-day =%' THEN '{"meter":"per-day"}'
    ELSE '{"meter":"per-run"}' END
WHERE run IN (SELECT seq FROM runs WHERE status = 'blocked') AND reason = 'budget';

ALTER TABLE acts ADD verb text NOT NULL DEFAULT 'run';
UPDATE acts SET verb = split_part(action, ' ', 1) WHERE action != 'run';
