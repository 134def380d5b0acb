-- Readers keep these sums now, which spares the writers.
DROP TABLE model_rollup;
DROP TABLE latency_rollup;

-- What readers work out for blocks of session keys, so that a report need not read each session.
-- The triggers below drop a block as soon as one of its sessions changes, and a report reads the
-- sessions of a missing block one by one. `store/read/sums.py` says what each column holds.
CREATE TABLE summed_block (
    id INTEGER PRIMARY KEY,
    sum TEXT NOT NULL,  -- the table that has its rows
    first_key INTEGER NOT NULL,
    end_key INTEGER NOT NULL,
    first_ns INTEGER,
    last_ns INTEGER,
    size INTEGER NOT NULL,  -- in rows
    UNIQUE (end_key, first_key, sum)
);
CREATE INDEX summed_block_by_sum ON summed_block (sum);

CREATE TABLE session_sum (
    block INTEGER NOT NULL, agent TEXT, version TEXT, outcome TEXT, models TEXT,
    prompt_hash TEXT, tools_hash TEXT, day INTEGER,
    sessions INTEGER, turns INTEGER, tool_calls INTEGER, tool_errors INTEGER, input_tokens INTEGER,
    output_tokens INTEGER, cache_read_tokens INTEGER, cache_write_tokens INTEGER,
    reasoning_tokens INTEGER, cost_usd REAL, unpriced_turns INTEGER,
    whole INTEGER, turns_squared INTEGER, priced INTEGER, priced_usd REAL, priced_squared REAL,
    timed INTEGER, duration_ms REAL, duration_squared REAL,
    first_ns INTEGER, last_ns INTEGER, first_key INTEGER, last_key INTEGER
);
CREATE TABLE verdict_sum (
    block INTEGER NOT NULL, agent TEXT, version TEXT, outcome TEXT, models TEXT,
    prompt_hash TEXT, tools_hash TEXT, task_id INTEGER, mode_id INTEGER, suspect INTEGER,
    findings TEXT, cause_tool TEXT,
    sessions INTEGER, started INTEGER, cost_usd REAL, unpriced_turns INTEGER,
    first_ns INTEGER, last_ns INTEGER, last_key INTEGER
);
CREATE TABLE latency_sum (
    block INTEGER NOT NULL, agent TEXT, version TEXT, outcome TEXT, models TEXT, bucket INTEGER,
    sessions INTEGER
);
CREATE TABLE model_sum (
    block INTEGER NOT NULL, agent TEXT, version TEXT, outcome TEXT, models TEXT, model TEXT,
    sessions INTEGER, turns INTEGER, tool_calls INTEGER, tool_errors INTEGER, input_tokens INTEGER,
    output_tokens INTEGER, cache_read_tokens INTEGER, cache_write_tokens INTEGER,
    reasoning_tokens INTEGER, cost_usd REAL, unpriced_turns INTEGER
);
CREATE TABLE tool_latency_sum (
    block INTEGER NOT NULL, agent TEXT, version TEXT, outcome TEXT, tool TEXT, bucket INTEGER,
    calls INTEGER, errors INTEGER
);
CREATE TABLE tool_sum (
    block INTEGER NOT NULL, agent TEXT, version TEXT, outcome TEXT, models TEXT,
    prompt_hash TEXT, tools_hash TEXT, tool TEXT, mode_id INTEGER,
    sessions INTEGER, calls INTEGER, errors INTEGER, calls_squared INTEGER,
    calls_by_errors INTEGER, errors_squared INTEGER
);
CREATE TABLE attribute_sum (
    block INTEGER NOT NULL, agent TEXT, version TEXT, name TEXT, value TEXT,
    sessions INTEGER, turns INTEGER, tool_calls INTEGER, tool_errors INTEGER, input_tokens INTEGER,
    output_tokens INTEGER, cache_read_tokens INTEGER, cache_write_tokens INTEGER,
    reasoning_tokens INTEGER, cost_usd REAL, unpriced_turns INTEGER
);
CREATE TABLE attribute_names_sum (
    block INTEGER NOT NULL, agent TEXT, version TEXT, names TEXT,
    sessions INTEGER, turns INTEGER, tool_calls INTEGER, tool_errors INTEGER, input_tokens INTEGER,
    output_tokens INTEGER, cache_read_tokens INTEGER, cache_write_tokens INTEGER,
    reasoning_tokens INTEGER, cost_usd REAL, unpriced_turns INTEGER
);
CREATE INDEX session_sum_by_block ON session_sum (block);
CREATE INDEX verdict_sum_by_block ON verdict_sum (block);
CREATE INDEX latency_sum_by_block ON latency_sum (block);
CREATE INDEX model_sum_by_block ON model_sum (block);
CREATE INDEX tool_latency_sum_by_block ON tool_latency_sum (block);
CREATE INDEX tool_sum_by_block ON tool_sum (block);
CREATE INDEX attribute_sum_by_block ON attribute_sum (block, name);
CREATE INDEX attribute_names_sum_by_block ON attribute_names_sum (block);

CREATE TRIGGER sums_go_with_their_block AFTER DELETE ON summed_block
BEGIN
    DELETE FROM session_sum WHERE block = old.id;
    DELETE FROM verdict_sum WHERE block = old.id;
    DELETE FROM latency_sum WHERE block = old.id;
    DELETE FROM model_sum WHERE block = old.id;
    DELETE FROM tool_latency_sum WHERE block = old.id;
    DELETE FROM tool_sum WHERE block = old.id;
    DELETE FROM attribute_sum WHERE block = old.id;
    DELETE FROM attribute_names_sum WHERE block = old.id;
END;

-- A Bloom filter of the runs of bytes in the text of 256 sessions.
CREATE TABLE text_filter (
    block INTEGER PRIMARY KEY,
    -- A random number, by which the reader that makes `bits` knows that no session has changed.
    claim INTEGER NOT NULL,
    bits BLOB
);

-- Inserting a session's key here drops its blocks: all of them, or those that know its grouping.
CREATE VIEW outdated (key, only_grouping) AS SELECT NULL, NULL WHERE 0;
CREATE TRIGGER outdated_blocks_go INSTEAD OF INSERT ON outdated
BEGIN
    DELETE FROM text_filter WHERE block = new.key / 256 AND NOT new.only_grouping;
    DELETE FROM summed_block
    WHERE end_key IN (
        (new.key | 4095) + 1, (new.key | 16383) + 1, (new.key | 65535) + 1, (new.key | 262143) + 1
    ) AND first_key <= new.key AND (NOT new.only_grouping OR sum IN ('verdict_sum', 'tool_sum'));
END;

-- Whatever changes a session's text, attributes or totals sets one of these three columns. The
-- sessions that an agent is writing lie past the counter, and cost it that one look-up.
CREATE TRIGGER blocks_lose_changed_session AFTER UPDATE OF revision, outcome, detail ON session
    WHEN old.key < (SELECT value FROM counter WHERE name = 'keys in blocks')
BEGIN
    INSERT INTO outdated VALUES (old.key, 0);
END;

CREATE TRIGGER blocks_lose_regrouped_session AFTER UPDATE OF mode_id, task_id ON session
    WHEN (new.mode_id IS NOT old.mode_id OR new.task_id IS NOT old.task_id)
    AND old.key < (SELECT value FROM counter WHERE name = 'keys in blocks')
BEGIN
    INSERT INTO outdated VALUES (old.key, 1);
END;

CREATE TRIGGER blocks_lose_deleted_session AFTER DELETE ON session
BEGIN
    INSERT INTO outdated VALUES (old.key, 0);
END;
