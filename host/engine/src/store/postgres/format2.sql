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

ALTER TABLE steps RENAME call TO role;
ALTER TABLE steps ADD parent bigint;
ALTER TABLE steps ADD handover text;
ALTER TABLE steps ADD once text;
ALTER TABLE steps ADD waits text;
ALTER TABLE steps ADD deltas text;
ALTER TABLE steps ADD delay text;
ALTER TABLE steps ADD items text;
ALTER TABLE steps ADD labels text;
ALTER TABLE steps ADD ended_at bigint;
UPDATE steps SET
    parent = CAST(nullif(substr(substr(role, strpos(role, ',"caller":') + 10), 1, strpos(substr(role, strpos(role, ',"caller":') + 10), ',') - 1), 'null') AS bigint),
    once = CASE WHEN role LIKE '%,"once":"%' THEN '{"key":' || substr(role, strpos(role, ',"once":') + 8) END,
    role = '{"call":' || substr(role, 1, strpos(role, ',"caller":') - 1) || ',"ticket":' || number || '}}'
WHERE role IS NOT NULL;
UPDATE steps SET handover = 'failures' WHERE parent IS NOT NULL;
UPDATE steps SET role = '{"undo":{"of":"' || substr(path, 1, length(path) - 5) || '"}}' WHERE substr(path, length(path) - 4) = '/undo';
UPDATE steps SET
    parent = waiter.number,
    handover = 'everything',
    role = '{"check":{"name":"' || replace(substr(steps.path, length(waiter.path) + 8), '.', '","sweep":') || '}}'
FROM steps AS waiter
WHERE strpos(steps.path, '/check.') > 0 AND waiter.run = steps.run
    AND waiter.path = substr(steps.path, 1, greatest(strpos(steps.path, '/check.') - 1, 0));
UPDATE steps SET wait = '"set"', waits = '{"wakes":"with-results"}' WHERE wait LIKE '{"calls":%';
UPDATE steps SET wait = '"set"', waits = '{"wakes":"on-signal","signals":{"0":' || substr(wait, 11)
    || coalesce(',"timers":{"1":' || wake_at || '}', '') || '}'
WHERE wait LIKE '{"signal":%';
CREATE INDEX steps_by_parent ON steps (run, parent, number) WHERE parent IS NOT NULL;

CREATE TABLE deltas (run bigint NOT NULL, step bigint NOT NULL, position bigint NOT NULL, bytes bytea NOT NULL, UNIQUE (run, step, position));

ALTER TABLE run_data ADD labels text;
ALTER TABLE run_data ADD output_items text;
CREATE TABLE labels (key text COLLATE "C", value text COLLATE "C", run bigint, PRIMARY KEY (key, value, run));
CREATE INDEX labels_by_run ON labels (run);

ALTER TABLE once_values RENAME TO taken_keys;
ALTER TABLE taken_keys ADD is_once boolean NOT NULL DEFAULT TRUE;
ALTER TABLE taken_keys ADD plan_name text COLLATE "C";
ALTER TABLE taken_keys ADD name text COLLATE "C";
ALTER TABLE taken_keys ADD value text COLLATE "C";
ALTER TABLE taken_keys ADD taken_at bigint;
ALTER TABLE taken_keys ADD expires_at bigint;
ALTER TABLE taken_keys ADD outlives_run_ms bigint;
CREATE INDEX taken_keys_by_expiry ON taken_keys (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE rates (key bytea PRIMARY KEY, admitted bigint NOT NULL, busy_until bigint NOT NULL, last_turn_us bigint NOT NULL);
CREATE TABLE rate_sends (key bytea, number bigint, leaves_at bigint NOT NULL, PRIMARY KEY (key, number));
CREATE TABLE holds (key bytea PRIMARY KEY, until bigint NOT NULL);

CREATE TABLE schedules (
    name     text COLLATE "C" PRIMARY KEY,
    revision bigint NOT NULL,
    next_at  bigint,
    is_owing boolean NOT NULL,
    last_run text COLLATE "C",
    plan     bytea NOT NULL,
    progress text NOT NULL,
    terms    text NOT NULL,
    plan_name text COLLATE "C" NOT NULL
);

-- What each metered call in flight counts for, and the most that an answer has reported on a meter's
-- latest day.
CREATE TABLE reservations (
    key        bytea PRIMARY KEY,
    run        bigint NOT NULL,
    epoch      bigint NOT NULL,
    plan_name  text COLLATE "C" NOT NULL,
    grant_name text COLLATE "C" NOT NULL,
    amount     float8 NOT NULL,
    until      bigint NOT NULL
);
CREATE INDEX reservations_by_meter ON reservations (plan_name, grant_name);
ALTER TABLE day_meters ADD dearest float8;

CREATE TABLE tokens (
    name       text COLLATE "C" PRIMARY KEY,
    hash       bytea NOT NULL UNIQUE,
    role       text NOT NULL,
    plans      text,
    created_at bigint NOT NULL,
    expires_at bigint
);

ALTER TABLE run_data ADD traceparent text;
ALTER TABLE runs ADD resumed_at bigint;
ALTER TABLE steps ADD began_at bigint;
ALTER TABLE steps ADD stops bigint NOT NULL DEFAULT 0;

ALTER TABLE effects ADD request_head text;
ALTER TABLE steps ADD decisions text;
CREATE INDEX effects_held ON effects (run) WHERE status = 'held';

CREATE INDEX effects_noted ON effects (run) WHERE note IS NOT NULL;

DROP INDEX runs_stuck;
CREATE INDEX runs_stuck ON runs (seq) WHERE status = 'blocked' OR status = 'failed' OR awaits = 'approval' OR awaits = 'operator';

-- A transaction travels whole, commit and all. So one that its writer has given up may yet arrive.
ALTER TABLE writers ADD given_up bigint NOT NULL DEFAULT 0;

CREATE OR REPLACE FUNCTION enter(known_format bigint, writer bigint, serial bigint, alone boolean, patience_ms bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    -- An assignment takes far less time than a PERFORM.
    unused text := set_config('lock_timeout', patience_ms::text, TRUE);
    shut_out bigint;
BEGIN
    unused := CASE WHEN alone THEN pg_advisory_xact_lock(1398034519) ELSE pg_advisory_xact_lock_shared(1398034519) END;
    UPDATE writers SET number = serial, at = now()
    WHERE id = writer AND (SELECT number FROM format) = known_format RETURNING given_up INTO shut_out;
    IF NOT FOUND THEN
        INSERT INTO writers SELECT writer, serial, now() FROM format WHERE format.number = known_format
        ON CONFLICT (id) DO UPDATE SET number = serial RETURNING given_up INTO shut_out;
    END IF;
    IF NOT FOUND THEN
        RAISE 'a newer stepwell has changed its format; upgrade this one';
    ELSIF serial <= shut_out THEN
        RAISE 'its writer has given this transaction up';
    END IF;
END $$;

-- Counts a commit into its run and locks that, if the run is as its writer has last seen it and no
-- lane has a rule. Otherwise the transaction begins again.
CREATE FUNCTION assume(run bigint, new_revision bigint, new_rounds bigint, new_effects bigint, new_fuel bigint,
                       seen_epoch bigint, seen_request text, seen_mail bigint, seen_status text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE runs SET revision = new_revision, rounds = new_rounds, effects = new_effects, fuel = new_fuel
    WHERE seq = run AND revision + 1 = new_revision AND epoch = seen_epoch AND mail = seen_mail
      AND request IS NOT DISTINCT FROM seen_request AND status = seen_status
      AND NOT EXISTS (SELECT 1 FROM lane_rules);
    IF NOT FOUND THEN
        RAISE serialization_failure USING MESSAGE = 'a run has changed since its latest commit, so stepwell tries again';
    END IF;
END $$;
