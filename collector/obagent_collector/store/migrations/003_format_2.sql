-- Format 2. A new store starts here, and `upgrade.py` brings one of format 1 to it.
--
-- Statements are written for one server; `cluster.py` rewrites them for a cluster. Each can run
-- twice, which is how an interrupted migration resumes.
--
-- The large tables are partitioned by the day of a row's own start, which neither a repeated
-- delivery nor settling can change. Days that no clock should give share one partition.
--
-- Settings of the large tables, each measured with `make bench`:
--   merge_selector_base       more parts to a merge, so that a row is rewritten less often
--   min_compress_block_size   a block for each granule, so that a look-up unpacks no neighbours
--   auto_statistics_types, string_serialization_version, write_marks_for_substreams_in_compact_parts
--                             off: no read gains from them, and every write and merge pays

-- Every span as received, markers too. The tables down to `annotations` derive from this one.
CREATE TABLE IF NOT EXISTS obagent.spans
(
    trace_id String CODEC(ZSTD(1)),
    span_id String CODEC(ZSTD(1)),
    parent_id String CODEC(ZSTD(1)),
    project LowCardinality(String) COMMENT 'As the span or its resource states it',
    name String CODEC(ZSTD(1)),
    kind Int32,
    start_ns UInt64 CODEC(Delta, ZSTD(1)),
    end_ns UInt64 CODEC(Delta, ZSTD(1)),
    status_code Int32,
    status_message String CODEC(ZSTD(1)),
    trace_state String,
    flags UInt32,
    attributes String COMMENT 'JSON object' CODEC(ZSTD(1)),
    events String COMMENT 'JSON array, or empty' CODEC(ZSTD(1)),
    links String COMMENT 'JSON array, or empty' CODEC(ZSTD(1)),
    original String COMMENT 'Base64 protobuf, only where JSON would lose something' CODEC(ZSTD(1)),
    origin LowCardinality(String) COMMENT 'JSON: the resource and the scope' CODEC(ZSTD(1)),
    is_marker Bool,
    is_part Bool COMMENT 'It is read together with its parent',
    step_day Date COMMENT 'The day of its row in `steps`, which for a marker is that of its parent',
    is_plain Bool COMMENT 'Makes no run by itself',
    needs_settling Bool,
    size_bytes UInt32 CODEC(T64, ZSTD(1)),
    received_ms Int64 CODEC(ZSTD(1)),
    write_id UInt64 COMMENT 'The writer, then its count of writes' CODEC(ZSTD(1)),
    digest UInt16 COMMENT 'Picks the same winner in any order when two spans share their ids',
    started_at DateTime64(9, 'UTC')
        MATERIALIZED fromUnixTimestamp64Nano(toInt64(least(start_ns, 4294967295000000000)), 'UTC')
        CODEC(Delta, ZSTD(1)),
    day Date COMMENT 'The partition',
    INDEX by_trace trace_id TYPE bloom_filter(0.0001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(digest)
PARTITION BY day
ORDER BY (toDate(started_at), trace_id, span_id)
SETTINGS index_granularity = 1024, max_bytes_to_merge_at_max_space_in_pool = 8000000000,
    min_bytes_for_wide_part = 100000000, fsync_after_insert = 1, fsync_part_directory = 1,
    min_rows_to_fsync_after_merge = 1, merge_selector_base = 20, auto_statistics_types = '',
    string_serialization_version = 'single_stream', write_marks_for_substreams_in_compact_parts = 0;

-- Where each trace lies in the partitioned tables. Only aggregates that a repeat leaves unchanged.
CREATE TABLE IF NOT EXISTS obagent.traces
(
    trace_id String CODEC(ZSTD(1)),
    project LowCardinality(String),
    days SimpleAggregateFunction(groupUniqArrayArray, Array(Date)),
    first_start SimpleAggregateFunction(min, DateTime64(9, 'UTC')),
    last_end_ns SimpleAggregateFunction(max, UInt64),
    last_received_ms SimpleAggregateFunction(max, Int64)
)
ENGINE = AggregatingMergeTree
ORDER BY (trace_id, project)
SETTINGS index_granularity = 512, min_compress_block_size = 1024, auto_statistics_types = '',
    string_serialization_version = 'single_stream', write_marks_for_substreams_in_compact_parts = 0;

-- One row for each span that shows in a run. A marker's row takes its parent's id.
-- What is filtered, summed or searched has a column. The rest is in `display`.
CREATE TABLE IF NOT EXISTS obagent.steps
(
    trace_id String CODEC(ZSTD(1)),
    span_id String CODEC(ZSTD(1)),
    run_id String CODEC(ZSTD(1)),
    caller String CODEC(ZSTD(1)),
    type LowCardinality(String) COMMENT 'module, llm, tool, note, alert or context',
    is_root Bool,
    start_ns Int64 CODEC(Delta, ZSTD(1)),
    end_ns Int64 CODEC(Delta, ZSTD(1)),
    status LowCardinality(String),
    ok Nullable(Bool),

    name String CODEC(ZSTD(1)),
    input String COMMENT 'Slots, or the arguments of a tool' CODEC(ZSTD(1)),
    output String CODEC(ZSTD(1)),
    error String CODEC(ZSTD(1)),
    payloads Array(String) COMMENT 'What this span delivered; its replies come last' CODEC(ZSTD(1)),
    display String COMMENT 'JSON object, which `current_steps` unpacks' CODEC(ZSTD(1)),

    project LowCardinality(String),
    agent LowCardinality(String),
    environment LowCardinality(String),
    release LowCardinality(String),
    session_id String CODEC(ZSTD(1)),
    user_id String CODEC(ZSTD(1)),
    trial_id LowCardinality(String),
    task_id String CODEC(ZSTD(1)),

    module_key LowCardinality(String),
    fingerprint LowCardinality(String),
    structure_id LowCardinality(String),

    model LowCardinality(String),
    input_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    output_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    cached_input_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    cache_write_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    reasoning_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    cost Nullable(Int64) COMMENT 'In 1e-12 USD, so that a sum is the same in any order' CODEC(ZSTD(1)),

    deleted Bool,
    finished Bool,
    generation UInt16,
    version UInt128 COMMENT 'See `step_table.version_of`' CODEC(ZSTD(1)),
    row_hash UInt64 COMMENT 'Of a row that settling wrote, to tell whether it has changed',
    started_at DateTime64(9, 'UTC') MATERIALIZED fromUnixTimestamp64Nano(start_ns, 'UTC')
        CODEC(Delta, ZSTD(1)),
    day Date COMMENT 'The partition',
    INDEX by_trace trace_id TYPE bloom_filter(0.0001) GRANULARITY 1,
    INDEX by_run run_id TYPE bloom_filter(0.0001) GRANULARITY 1,
    INDEX by_task task_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_alert type = 'alert' TYPE minmax GRANULARITY 1,
    INDEX by_finished finished TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY day
ORDER BY (toDate(started_at), trace_id, span_id)
SETTINGS index_granularity = 1024, max_bytes_to_merge_at_max_space_in_pool = 8000000000,
    min_bytes_for_wide_part = 100000000, merge_selector_base = 10, min_compress_block_size = 1024,
    auto_statistics_types = '', string_serialization_version = 'single_stream',
    write_marks_for_substreams_in_compact_parts = 0;

-- The summary of each run, in order of time.
CREATE TABLE IF NOT EXISTS obagent.runs
(
    listed_day Date,
    trace_id String CODEC(ZSTD(1)),
    run_id String CODEC(ZSTD(1)),
    root_inst_id String CODEC(ZSTD(1)),
    project LowCardinality(String),
    agent LowCardinality(String),
    objective String CODEC(ZSTD(1)),
    session_id String CODEC(ZSTD(1)),
    user_id String CODEC(ZSTD(1)),
    environment LowCardinality(String),
    release LowCardinality(String),
    trial_id LowCardinality(String),
    parent_run_id String,
    parent_inst_id String,
    status LowCardinality(String),
    ok Nullable(Bool),
    error String CODEC(ZSTD(1)),
    round_anchor LowCardinality(String),
    start_ns Int64 CODEC(ZSTD(1)),
    end_ns Nullable(Int64) CODEC(ZSTD(1)),
    listed_ns Int64 COMMENT 'Its start, or its arrival if it is dated after that' CODEC(ZSTD(1)),
    input_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    output_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    cached_input_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    cache_write_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    reasoning_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    cost Nullable(Int64) CODEC(ZSTD(1)),
    llm_calls UInt64 CODEC(ZSTD(1)),
    uncounted_calls UInt64 CODEC(ZSTD(1)),
    unpriced_calls UInt64 CODEC(ZSTD(1)),
    tool_calls UInt64 CODEC(ZSTD(1)),
    instances UInt64 CODEC(ZSTD(1)),
    failures UInt64 CODEC(ZSTD(1)),
    alerts UInt64 CODEC(ZSTD(1)),
    metadata Map(String, String) CODEC(ZSTD(1)),
    tags Array(String) CODEC(ZSTD(1)),
    input_hash String COMMENT 'The `run_input_hash` of its instances' CODEC(ZSTD(1)),
    details String COMMENT 'JSON: most columns again, and where the steps are' CODEC(ZSTD(1)),
    heard_ms Int64 COMMENT 'When something of it was last received' CODEC(ZSTD(1)),
    deleted Bool,
    generation UInt16,
    version UInt256 CODEC(ZSTD(1)),
    started_at DateTime64(9, 'UTC') MATERIALIZED fromUnixTimestamp64Nano(start_ns, 'UTC')
        CODEC(ZSTD(1)),
    day Date COMMENT 'The partition',
    INDEX by_run run_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_trace trace_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_session session_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_heard heard_ms TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY day
ORDER BY (listed_day, trace_id, run_id)
SETTINGS index_granularity = 256, auto_statistics_types = '', min_compress_block_size = 1024,
    string_serialization_version = 'single_stream', write_marks_for_substreams_in_compact_parts = 0;

-- Finished instances in order of module, without their content and with their totals.
CREATE TABLE IF NOT EXISTS obagent.instances
(
    stated_key LowCardinality(String) COMMENT 'As much of the key as the span gives by itself',
    trace_id String CODEC(ZSTD(1)),
    span_id String CODEC(ZSTD(1)),
    run_id String CODEC(ZSTD(1)),
    start_ns Int64 CODEC(ZSTD(1)),
    end_ns Int64 CODEC(ZSTD(1)),
    module_key LowCardinality(String),
    fingerprint LowCardinality(String),
    structure_id LowCardinality(String),
    variant LowCardinality(String),
    kind LowCardinality(String),
    name String CODEC(ZSTD(1)),
    declared Bool,
    is_root Bool,
    status LowCardinality(String),
    ok Nullable(Bool),
    ok_stated Nullable(Bool),
    slots_hash String CODEC(ZSTD(1)),
    run_input_hash String CODEC(ZSTD(1)),
    task_id String CODEC(ZSTD(1)),
    project LowCardinality(String),
    agent LowCardinality(String),
    environment LowCardinality(String),
    release LowCardinality(String),
    session_id String CODEC(ZSTD(1)),
    trial_id LowCardinality(String),
    models Array(LowCardinality(String)),
    llm_calls UInt32,
    uncounted_calls UInt32,
    unpriced_calls UInt32,
    input_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    output_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    cached_input_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    cost Nullable(Int64) CODEC(ZSTD(1)),
    deleted Bool,
    generation UInt16,
    version UInt256 CODEC(ZSTD(1)),
    started_at DateTime64(9, 'UTC') MATERIALIZED fromUnixTimestamp64Nano(start_ns, 'UTC')
        CODEC(ZSTD(1)),
    day Date COMMENT 'The partition',
    INDEX by_root is_root TYPE minmax GRANULARITY 1,
    INDEX by_module module_key TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_run run_id TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY day
ORDER BY (stated_key, toDate(started_at), trace_id, span_id)
SETTINGS index_granularity = 2048, auto_statistics_types = '', min_bytes_for_wide_part = 100000000,
    string_serialization_version = 'single_stream', write_marks_for_substreams_in_compact_parts = 0;

-- Each distinct structure once a project, however many runs carried it. Its id is its hash.
CREATE TABLE IF NOT EXISTS obagent.structures
(
    module_key LowCardinality(String),
    fingerprint LowCardinality(String),
    structure_id String,
    project LowCardinality(String),
    structure String CODEC(ZSTD(1)),
    display String CODEC(ZSTD(1)),
    refs Array(String),
    INDEX by_id structure_id TYPE bloom_filter(0.001) GRANULARITY 8
)
ENGINE = ReplacingMergeTree
ORDER BY (module_key, fingerprint, structure_id, project)
SETTINGS index_granularity = 128;

CREATE TABLE IF NOT EXISTS obagent.annotations
(
    trace_id String,
    annotation_id String,
    span_id String COMMENT 'The span that is annotated',
    run_id String,
    project LowCardinality(String),
    of_run Bool COMMENT 'It is on the root, or names no span',
    inst_id String,
    node_id String,
    module_key LowCardinality(String),
    fingerprint LowCardinality(String),
    variant LowCardinality(String),
    trial_id LowCardinality(String),
    name LowCardinality(String),
    score Nullable(Float64),
    text String CODEC(ZSTD(1)),
    source LowCardinality(String),
    author LowCardinality(String),
    created_ns Int64,
    deleted Bool,
    generation UInt16,
    revision UInt64,
    spans_read UInt32,
    digest UInt16,
    version UInt128 MATERIALIZED bitShiftLeft(toUInt128(generation), 112)
        + bitShiftLeft(toUInt128(revision), 48) + bitShiftLeft(toUInt128(spans_read), 16) + digest,
    INDEX by_run run_id TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (trace_id, annotation_id)
SETTINGS index_granularity = 1024;

-- Traces that are set aside, and attempts at those that could stop the server.
CREATE TABLE IF NOT EXISTS obagent.unsettled_traces
(
    trace_id String,
    project LowCardinality(String),
    reason String COMMENT 'Why it is set aside, or empty',
    attempts UInt8 COMMENT 'Those that began and never ended',
    generation UInt16,
    noted_ns Int64
)
ENGINE = ReplacingMergeTree(noted_ns)
ORDER BY trace_id;

-- How far each collector has settled its own writes, so that another can go on from there.
CREATE TABLE IF NOT EXISTS obagent.writers
(
    writer UInt32,
    first_unsettled UInt64 COMMENT 'A `write_id` of `spans`',
    recoveries UInt8 COMMENT 'How often another has begun to take over',
    closed Bool,
    version UInt64,
    seen_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree(version)
ORDER BY writer
TTL seen_at + INTERVAL 7 DAY DELETE WHERE closed
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- How far each `reproject` has come. The highest generation is the one that writers use.
CREATE TABLE IF NOT EXISTS obagent.rebuilds
(
    generation UInt16,
    last_trace_id String,
    done Bool
)
ENGINE = MergeTree
ORDER BY generation;

-- The runs of which something was received in the last minute. An open run that is not is lost.
CREATE OR REPLACE VIEW obagent.heard_lately AS
SELECT DISTINCT trace_id, run_id
FROM obagent.runs
WHERE heard_ms > toUnixTimestamp64Milli(now64()) - 60000;

CREATE OR REPLACE VIEW obagent.current_steps AS
SELECT
    * EXCEPT (status, display),
    started_at,
    if(s.status = 'running', NULL, fromUnixTimestamp64Nano(end_ns, 'UTC')) AS ended_at,
    if(s.status = 'running', NULL, (end_ns - start_ns) / 1e6) AS duration_ms,
    if(
        s.status = 'running' AND (trace_id, run_id) GLOBAL NOT IN obagent.heard_lately,
        'lost',
        s.status
    ) AS status,
    JSONExtractString(display, 'parent_id') AS parent_id,
    JSONExtractString(display, 'fanout_group') AS fanout_group,
    JSONExtractString(display, 'branch_key') AS branch_key,
    JSONExtractString(display, 'error_type') AS error_type,
    JSONExtractString(display, 'traceback') AS traceback,
    JSONExtractString(display, 'objective') AS objective,
    JSONExtractString(display, 'round_anchor') AS round_anchor,
    JSONExtractString(display, 'parent_run_id') AS parent_run_id,
    JSONExtractString(display, 'parent_inst_id') AS parent_inst_id,
    JSONExtractString(display, 'variant') AS variant,
    JSONExtractString(display, 'kind') AS kind,
    JSONExtractString(display, 'summary') AS summary,
    JSONExtractString(display, 'graph_node') AS graph_node,
    JSONExtractString(display, 'view') AS view,
    JSONExtractString(display, 'images') AS images,
    JSONExtractString(display, 'slots_hash') AS slots_hash,
    JSONExtractString(display, 'provider') AS provider,
    JSONExtractString(display, 'request_model') AS request_model,
    JSONExtractString(display, 'parameters') AS parameters,
    JSONExtractString(display, 'finish_reason') AS finish_reason,
    JSONExtractString(display, 'response_id') AS response_id,
    JSONExtractString(display, 'tool_call_id') AS tool_call_id,
    JSONExtractString(display, 'payload_scope') AS payload_scope,
    JSONExtractString(display, 'input_ranges') AS input_ranges,
    JSONExtractString(display, 'severity') AS severity,
    JSONExtract(display, 'seq', 'Int64') AS seq,
    JSONExtract(display, 'declared', 'Bool') AS declared,
    JSONExtract(display, 'cached', 'Bool') AS cached,
    JSONExtract(display, 'is_embedding', 'Bool') AS is_embedding,
    JSONExtract(display, 'halt', 'Bool') AS halt,
    JSONExtract(display, 'withheld', 'Bool') AS withheld,
    JSONExtract(display, 'problems', 'Array(String)') AS problems,
    JSONExtract(display, 'missing', 'Array(String)') AS missing,
    JSONExtractString(display, 'advice') AS advice,
    JSONExtractString(display, 'attributes') AS attributes,
    JSONExtract(display, 'cut', 'Array(String)') AS cut,
    JSONExtract(display, 'masked', 'Array(String)') AS masked,
    JSONExtract(display, 'first_chunk_s', 'Nullable(Float64)') AS first_chunk_s,
    JSONExtract(display, 'payload_numbers', 'Array(Int64)') AS payload_numbers,
    JSONExtract(display, 'reply_count', 'UInt32') AS reply_count,
    JSONExtract(display, 'tools_number', 'Nullable(Int64)') AS tools_number
FROM obagent.steps AS s FINAL
WHERE NOT deleted;

CREATE OR REPLACE VIEW obagent.current_runs AS
SELECT
    * EXCEPT (status, day),
    heard_ms > toUnixTimestamp64Milli(now64()) - 60000 AS is_live,
    if(r.status = 'running' AND NOT is_live, 'lost', r.status) AS status,
    started_at,
    fromUnixTimestamp64Nano(end_ns, 'UTC') AS ended_at,
    (end_ns - start_ns) / 1e6 AS duration_ms,
    fromUnixTimestamp64Nano(listed_ns, 'UTC') AS listed_at,
    cost / 1e12 AS cost_usd
FROM obagent.runs AS r FINAL
WHERE NOT deleted;

CREATE OR REPLACE VIEW obagent.oa_run AS
SELECT
    run_id, trace_id, root_inst_id, project, agent, objective, session_id, user_id, environment,
    release, trial_id, parent_run_id, parent_inst_id, status, ok, error, round_anchor, started_at,
    ended_at, duration_ms, input_tokens, output_tokens, cached_input_tokens, cache_write_tokens,
    reasoning_tokens, cost_usd, llm_calls, uncounted_calls, unpriced_calls, tool_calls, instances,
    failures, alerts, metadata, tags, listed_at
FROM obagent.current_runs;

CREATE OR REPLACE VIEW obagent.oa_run_index AS
SELECT
    run_id, trace_id, listed_day AS day, project, agent, session_id, user_id, environment, release,
    trial_id, parent_run_id, status, started_at, ended_at, duration_ms, metadata, tags, listed_at
FROM obagent.current_runs;

CREATE OR REPLACE VIEW obagent.oa_unsettled_trace AS
SELECT trace_id, project, reason, fromUnixTimestamp64Nano(noted_ns, 'UTC') AS set_aside_at
FROM obagent.unsettled_traces FINAL
WHERE reason != '';

CREATE OR REPLACE VIEW obagent.oa_module_inst AS
SELECT
    run_id, trace_id, span_id AS inst_id, module_key, fingerprint, variant, structure_id, kind,
    name AS title, summary, declared, is_root, graph_node, status, finished, ok, branch_key, task_id,
    input AS slots, slots_hash, output, images, view, error_type, error, traceback,
    started_at, ended_at, duration_ms, project, agent, environment, release, session_id, user_id,
    trial_id, payload_scope, problems, cut, masked, withheld
FROM obagent.current_steps
WHERE type = 'module';

CREATE OR REPLACE VIEW obagent.oa_flow_node AS
SELECT
    run_id, trace_id, caller AS inst_id, span_id AS node_id, seq,
    if(s.type = 'module', 'call', s.type) AS type,
    fanout_group, branch_key, name,
    if(s.type = 'module', span_id, '') AS callee_inst_id,
    status, ok, task_id, provider, model, request_model,
    multiIf(
        s.type = 'module', '',
        input_ranges != '', concat('{"obagent.messages":"', input_ranges, '"}'),
        s.input
    ) AS input,
    multiIf(
        s.type = 'module', '',
        reply_count > 0,
        concat('[', arrayStringConcat(arraySlice(payloads, -toInt64(reply_count)), ','), ']'),
        s.output
    ) AS output,
    input_tokens, output_tokens, cached_input_tokens, cache_write_tokens, reasoning_tokens,
    cost / 1e12 AS cost_usd,
    cached, is_embedding, parameters, finish_reason, response_id,
    first_chunk_s * 1000 AS first_chunk_ms,
    tool_call_id, error_type, error, traceback, started_at, ended_at, duration_ms,
    project, agent, environment, release, session_id, user_id, trial_id,
    payload_scope, input_ranges, tools_number, problems, cut, masked, withheld, missing, advice,
    attributes
FROM obagent.current_steps AS s
WHERE s.type IN ('module', 'llm', 'tool', 'note') AND NOT is_root;

CREATE OR REPLACE VIEW obagent.oa_context AS
SELECT
    run_id, trace_id, caller AS inst_id, span_id, parent_id, name, kind, input AS details, status,
    ok, task_id, error_type, error, traceback, started_at, ended_at, duration_ms, problems,
    missing, advice, attributes
FROM obagent.current_steps
WHERE type = 'context';

CREATE OR REPLACE VIEW obagent.oa_alert AS
SELECT
    run_id, trace_id, caller AS inst_id, span_id AS alert_id, seq, name AS source, severity,
    output AS message, input AS data, halt, task_id, project, agent, trial_id,
    started_at AS created_at, problems, cut, masked, withheld
FROM obagent.current_steps
WHERE type = 'alert';

-- A payload can be delivered more than once. A finished span's copy is preferred to a marker's.
CREATE OR REPLACE VIEW obagent.oa_payload AS
SELECT
    run_id, trace_id, payload_scope, number,
    argMin(item, place) AS payload,
    argMin(has(s.cut, label) OR (is_reply AND has(s.cut, 'gen_ai.output.messages')), place) AS cut,
    argMin(has(s.masked, label) OR (is_reply AND has(s.masked, 'gen_ai.output.messages')), place)
        AS masked
FROM
(
    SELECT
        run_id, trace_id, payload_scope, number, item, cut, masked,
        (NOT finished, start_ns, span_id) AS place,
        concat('obagent.payload.items.', toString(number)) AS label,
        position + reply_count > length(payload_numbers) AS is_reply
    FROM obagent.current_steps
    ARRAY JOIN payloads AS item, payload_numbers AS number, arrayEnumerate(payload_numbers) AS position
    WHERE number >= 0
) AS s
GROUP BY run_id, trace_id, payload_scope, number;

CREATE OR REPLACE VIEW obagent.oa_message AS
SELECT
    used.run_id AS run_id, used.trace_id AS trace_id, node_id, position,
    -- Not a JSON function, since those refuse a whole message for one integer past 64 bits.
    extract(payload, '^\\{"role":"([^"]*)"') AS role,
    payload AS message, payload = '' AS missing, cut, masked
FROM
(
    SELECT run_id, trace_id, span_id AS node_id, payload_scope, number, place - 1 AS position
    FROM
    (
        SELECT
            run_id, trace_id, span_id, payload_scope,
            arrayFlatten(arrayMap(
                part -> range(
                    toInt64OrZero(splitByChar('-', part)[1]),
                    toInt64OrZero(splitByChar('-', part)[-1]) + 1
                ),
                splitByChar(',', input_ranges)
            )) AS numbers
        FROM obagent.current_steps
        WHERE input_ranges != ''
    )
    ARRAY JOIN numbers AS number, arrayEnumerate(numbers) AS place
) AS used
LEFT JOIN obagent.oa_payload AS known USING (run_id, trace_id, payload_scope, number)
SETTINGS join_use_nulls = 0;

-- Every text of a run in one column, for searching. Bound `started_at`: the text is read in full.
CREATE OR REPLACE VIEW obagent.oa_text AS
SELECT
    run_id, trace_id, span_id, started_at,
    concat(name, '\n', input, '\n', output, '\n', error, '\n', arrayStringConcat(payloads, '\n'))
        AS text
FROM obagent.steps FINAL
WHERE NOT deleted;

-- `oa_module_outcome` for one module, or for all with an empty key. The table is sorted by as much
-- of the key as a span gave by itself, which is the whole key or what follows one of its dots.
CREATE OR REPLACE VIEW obagent.module_outcomes AS
WITH splitByChar('.', {module_key:String}) AS segments
SELECT
    module_key, fingerprint, variant, run_id, trace_id, span_id AS inst_id, kind, name AS title,
    declared, is_root, status, ok, slots_hash, task_id, project, agent, environment, release,
    trial_id, started_at,
    fromUnixTimestamp64Nano(end_ns, 'UTC') AS ended_at,
    (end_ns - start_ns) / 1e6 AS duration_ms,
    models, llm_calls, uncounted_calls, unpriced_calls, input_tokens, output_tokens,
    cached_input_tokens, cost / 1e12 AS cost_usd, session_id, ok_stated, run_input_hash
FROM obagent.instances FINAL
WHERE NOT deleted AND ({module_key:String} = '' OR module_key = {module_key:String} AND stated_key IN (
    SELECT arrayStringConcat(arraySlice(segments, arrayJoin(range(1, length(segments) + 2))), '.')
));

CREATE OR REPLACE VIEW obagent.oa_module_outcome AS
SELECT * FROM obagent.module_outcomes(module_key = '');

CREATE OR REPLACE VIEW obagent.module_versions AS
SELECT
    module_key, fingerprint, kind, title, declared, structure, display, refs, first_seen, last_seen
FROM
(
    SELECT
        module_key,
        fingerprint,
        argMin(i.kind, (start_ns, span_id)) AS kind,
        argMin(name, (start_ns, span_id)) AS title,
        max(i.declared) AS declared,
        argMaxIf(i.structure_id, (start_ns, span_id), i.structure_id != '') AS structure_id,
        min(started_at) AS first_seen,
        max(started_at) AS last_seen
    FROM obagent.instances AS i FINAL
    WHERE NOT deleted AND trial_id = ''
    GROUP BY module_key, fingerprint
) AS seen
LEFT ANY JOIN obagent.structures AS known USING (module_key, fingerprint, structure_id)
SETTINGS join_use_nulls = 0;

CREATE OR REPLACE VIEW obagent.oa_module_def AS
SELECT * EXCEPT (refs) FROM obagent.module_versions;

CREATE OR REPLACE VIEW obagent.oa_module_ref AS
SELECT module_key, fingerprint, arrayJoin(refs) AS ref_module_key FROM obagent.module_versions;

CREATE OR REPLACE VIEW obagent.oa_annotation AS
SELECT
    annotation_id, run_id, trace_id, span_id, inst_id, node_id, module_key, fingerprint, variant,
    trial_id, name, score, text, source, author, revision,
    fromUnixTimestamp64Nano(created_ns, 'UTC') AS created_at,
    project, of_run
FROM obagent.annotations FINAL
WHERE NOT deleted;

-- The table of the OpenTelemetry Collector's ClickHouse exporter, as Grafana and HyperDX read it.
CREATE OR REPLACE VIEW obagent.otel_traces AS
WITH
    JSONExtractArrayRaw(events) AS event_list,
    JSONExtractArrayRaw(links) AS link_list
SELECT
    started_at AS Timestamp,
    trace_id AS TraceId,
    span_id AS SpanId,
    parent_id AS ParentSpanId,
    trace_state AS TraceState,
    toLowCardinality(name) AS SpanName,
    toLowCardinality(transform(
        kind, [1, 2, 3, 4, 5], ['Internal', 'Server', 'Client', 'Producer', 'Consumer'], 'Unspecified'
    )) AS SpanKind,
    toLowCardinality(JSONExtractString(origin, 'resource', 'service.name')) AS ServiceName,
    CAST(
        JSONExtractKeysAndValues(toString(origin), 'resource', 'String'),
        'Map(LowCardinality(String), String)'
    ) AS ResourceAttributes,
    CAST(JSONExtractString(origin, 'scope_name'), 'String') AS ScopeName,
    CAST(JSONExtractString(origin, 'scope_version'), 'String') AS ScopeVersion,
    CAST(JSONExtractKeysAndValues(attributes, 'String'), 'Map(LowCardinality(String), String)')
        AS SpanAttributes,
    toUInt64(greatest(end_ns, start_ns) - start_ns) AS Duration,
    toLowCardinality(transform(status_code, [1, 2], ['Ok', 'Error'], 'Unset')) AS StatusCode,
    status_message AS StatusMessage,
    arrayMap(
        e -> fromUnixTimestamp64Nano(
            toInt64(least(JSONExtractUInt(e, 'time_ns'), 4294967295000000000)), 'UTC'
        ),
        event_list
    ) AS `Events.Timestamp`,
    CAST(arrayMap(e -> JSONExtractString(e, 'name'), event_list), 'Array(LowCardinality(String))')
        AS `Events.Name`,
    arrayMap(
        e -> CAST(
            JSONExtractKeysAndValues(e, 'attributes', 'String'), 'Map(LowCardinality(String), String)'
        ),
        event_list
    ) AS `Events.Attributes`,
    arrayMap(l -> JSONExtractString(l, 'trace_id'), link_list) AS `Links.TraceId`,
    arrayMap(l -> JSONExtractString(l, 'span_id'), link_list) AS `Links.SpanId`,
    arrayMap(l -> JSONExtractString(l, 'trace_state'), link_list) AS `Links.TraceState`,
    arrayMap(
        l -> CAST(
            JSONExtractKeysAndValues(l, 'attributes', 'String'), 'Map(LowCardinality(String), String)'
        ),
        link_list
    ) AS `Links.Attributes`
FROM obagent.spans FINAL
WHERE NOT is_marker;

-- Grafana narrows a look-up by trace id with this.
CREATE OR REPLACE VIEW obagent.otel_traces_trace_id_ts AS
SELECT
    trace_id AS TraceId,
    toDateTime(min(first_start), 'UTC') AS Start,
    toDateTime(least(intDiv(max(last_end_ns), 1000000000) + 1, 4294967295), 'UTC') AS End
FROM obagent.traces
GROUP BY trace_id;
