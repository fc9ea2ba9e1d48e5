-- Statements are written for one server; `cluster.py` rewrites them for a cluster. Each can run
-- twice, which is how an interrupted migration resumes.
--
-- No table is partitioned, so a batch writes one part a table whatever its timestamps. The day of
-- a span's own start leads the sort keys instead: it keeps a day's rows together, and neither a
-- repeated delivery nor settling can change it.
--
-- Settings of the large tables, each measured with `make bench`:
--   merge_selector_base       more parts to a merge, so that a row is rewritten less often
--   min_compress_block_size   a block for each granule, so that a look-up unpacks no neighbours
--   auto_statistics_types, string_serialization_version, write_marks_for_substreams_in_compact_parts
--                             off: no read gains from them, and every write and merge pays

-- Every span as received, markers too. All other tables but `rebuilds` derive from this one.
CREATE TABLE IF NOT EXISTS obagent.spans
(
    trace_id String CODEC(ZSTD(1)),
    span_id String CODEC(ZSTD(1)),
    parent_id String CODEC(ZSTD(1)),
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
    step_day Date COMMENT 'The day of its row in `steps`, which for a marker is that of its parent',
    is_plain Bool COMMENT 'Makes no run by itself',
    needs_settling Bool,
    has_usage Bool COMMENT 'A model call, or tokens stated on a root',
    received_ms Int64 CODEC(Delta, ZSTD(1)),
    digest UInt16 COMMENT 'Picks the same winner in any order when two spans share their ids',
    started_at DateTime64(9, 'UTC')
        MATERIALIZED fromUnixTimestamp64Nano(toInt64(least(start_ns, 4294967295000000000)), 'UTC')
        CODEC(Delta, ZSTD(1)),
    size_bytes UInt64 MATERIALIZED 600 + length(attributes) + length(events) + length(original)
        CODEC(T64, ZSTD(1)),
    INDEX by_trace trace_id TYPE bloom_filter(0.0001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(digest)
ORDER BY (toDate(started_at), trace_id, span_id)
SETTINGS index_granularity = 1024, max_bytes_to_merge_at_max_space_in_pool = 8000000000,
    min_bytes_for_wide_part = 100000000, fsync_after_insert = 1, fsync_part_directory = 1,
    min_rows_to_fsync_after_merge = 1, merge_selector_base = 20, auto_statistics_types = '',
    string_serialization_version = 'single_stream', write_marks_for_substreams_in_compact_parts = 0;

-- Where each trace lies in `spans` and `steps`. Only aggregates that a repeat leaves unchanged.
CREATE TABLE IF NOT EXISTS obagent.traces
(
    trace_id String CODEC(ZSTD(1)),
    days SimpleAggregateFunction(groupUniqArrayArray, Array(Date)),
    first_start SimpleAggregateFunction(min, DateTime64(9, 'UTC')),
    last_end_ns SimpleAggregateFunction(max, UInt64),
    last_received_ms SimpleAggregateFunction(max, Int64),
    is_plain SimpleAggregateFunction(min, Bool),
    needs_settling SimpleAggregateFunction(max, Bool),
    has_usage SimpleAggregateFunction(max, Bool)
)
ENGINE = AggregatingMergeTree
ORDER BY trace_id
SETTINGS index_granularity = 512, min_compress_block_size = 1024, auto_statistics_types = '';

CREATE MATERIALIZED VIEW IF NOT EXISTS obagent.spans_to_traces TO obagent.traces AS
SELECT
    trace_id,
    groupUniqArrayArray([toDate(started_at), step_day]) AS days,
    min(started_at) AS first_start,
    max(greatest(start_ns, end_ns)) AS last_end_ns,
    max(received_ms) AS last_received_ms,
    min(is_plain) AS is_plain,
    max(needs_settling) AS needs_settling,
    max(has_usage) AS has_usage
FROM obagent.spans
GROUP BY trace_id;

-- One row for each span that shows in a run. A marker's row takes its parent's id.
CREATE TABLE IF NOT EXISTS obagent.steps
(
    trace_id String CODEC(ZSTD(1)),
    span_id String CODEC(ZSTD(1)),
    parent_id String CODEC(ZSTD(1)),
    type LowCardinality(String) COMMENT 'module, llm, tool, note, alert or context',
    name String CODEC(ZSTD(1)),
    start_ns Int64 CODEC(Delta, ZSTD(1)),
    end_ns Int64 CODEC(Delta, ZSTD(1)),
    status LowCardinality(String),
    ok Nullable(Bool),
    input String COMMENT 'Slots, or the arguments of a tool' CODEC(ZSTD(1)),
    output String CODEC(ZSTD(1)),
    error_type LowCardinality(String),
    error String CODEC(ZSTD(1)),
    traceback String CODEC(ZSTD(1)),
    problems Array(String),
    cut Array(String),
    masked Array(String),
    withheld Bool,

    run_id String CODEC(ZSTD(1)),
    caller String CODEC(ZSTD(1)),
    seq Int64 CODEC(ZSTD(1)),
    fanout_group String CODEC(ZSTD(1)),
    branch_key String,
    task_id String CODEC(ZSTD(1)),
    project LowCardinality(String),
    agent LowCardinality(String),
    environment LowCardinality(String),
    release LowCardinality(String),
    session_id String CODEC(ZSTD(1)),
    user_id String CODEC(ZSTD(1)),
    trial_id LowCardinality(String),

    is_root Bool,
    objective String CODEC(ZSTD(1)),
    round_anchor LowCardinality(String),
    parent_run_id String,
    parent_inst_id String,

    module_key LowCardinality(String),
    stated_key LowCardinality(String) COMMENT 'As much of the key as the span gives by itself',
    fingerprint LowCardinality(String),
    structure_id LowCardinality(String),
    variant LowCardinality(String),
    kind LowCardinality(String),
    declared Bool,
    summary String CODEC(ZSTD(1)),
    graph_node LowCardinality(String),
    view String CODEC(ZSTD(1)),
    images String CODEC(ZSTD(1)),
    slots_hash String CODEC(ZSTD(1)),

    provider LowCardinality(String),
    model LowCardinality(String),
    request_model LowCardinality(String),
    parameters String CODEC(ZSTD(1)),
    finish_reason LowCardinality(String),
    response_id String CODEC(ZSTD(1)),
    first_chunk_s Nullable(Float64),
    cached Bool,
    input_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    output_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    cached_input_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    cache_write_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    reasoning_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    cost Nullable(Int64) COMMENT 'In 1e-12 USD, so that a sum is the same in any order' CODEC(ZSTD(1)),
    tool_call_id String CODEC(ZSTD(1)),

    payload_scope String CODEC(ZSTD(1)),
    payloads Array(String) COMMENT 'What this span delivered; its replies come last' CODEC(ZSTD(1)),
    payload_numbers Array(Int64) COMMENT '-1 for a reply that took no number' CODEC(ZSTD(1)),
    reply_count UInt32,
    input_ranges String CODEC(ZSTD(1)),
    tools_number Nullable(Int64),

    severity LowCardinality(String),
    halt Bool,

    deleted Bool,
    is_placed Bool COMMENT 'The span names its own run and caller',
    run_has_root Bool COMMENT 'Known only to settling',
    generation UInt16,
    finished Bool,
    spans_read UInt32,
    revision UInt64,
    digest UInt16,
    started_at DateTime64(9, 'UTC') MATERIALIZED fromUnixTimestamp64Nano(start_ns, 'UTC')
        CODEC(Delta, ZSTD(1)),
    version UInt128 MATERIALIZED bitShiftLeft(toUInt128(generation), 112)
        + bitShiftLeft(toUInt128(finished), 111) + bitShiftLeft(toUInt128(spans_read), 80)
        + bitShiftLeft(toUInt128(revision), 16) + digest CODEC(ZSTD(1)),
    INDEX by_trace trace_id TYPE bloom_filter(0.0001) GRANULARITY 1,
    INDEX by_run run_id TYPE bloom_filter(0.0001) GRANULARITY 1,
    INDEX by_task task_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_alert type = 'alert' TYPE minmax GRANULARITY 1,
    INDEX by_finished finished TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (toDate(started_at), trace_id, span_id)
SETTINGS index_granularity = 1024, max_bytes_to_merge_at_max_space_in_pool = 8000000000,
    min_bytes_for_wide_part = 100000000, merge_selector_base = 10, min_compress_block_size = 1024,
    auto_statistics_types = '', string_serialization_version = 'single_stream',
    write_marks_for_substreams_in_compact_parts = 0;

-- The runs in order of time, narrow enough to filter whole. A run's root is its entry. Until the
-- root arrives, the earliest span that names the run stands in.
CREATE TABLE IF NOT EXISTS obagent.runs
(
    day Date,
    trace_id String CODEC(ZSTD(1)),
    entry String CODEC(ZSTD(1)),
    run_id String CODEC(ZSTD(1)),
    started_at DateTime64(9, 'UTC') CODEC(ZSTD(1)),
    end_ns Int64 CODEC(ZSTD(1)),
    status LowCardinality(String),
    project LowCardinality(String),
    agent LowCardinality(String),
    environment LowCardinality(String),
    release LowCardinality(String),
    session_id String CODEC(ZSTD(1)),
    user_id String CODEC(ZSTD(1)),
    trial_id LowCardinality(String),
    parent_run_id String,
    is_root Bool,
    deleted Bool,
    generation UInt16,
    rank UInt256 CODEC(ZSTD(1)),
    INDEX by_run run_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_session session_id TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(rank)
ORDER BY (day, trace_id, entry)
SETTINGS index_granularity = 2048, auto_statistics_types = '';

CREATE MATERIALIZED VIEW IF NOT EXISTS obagent.steps_to_runs TO obagent.runs AS
SELECT
    toDate(started_at) AS day,
    trace_id,
    if(is_placed, run_id, span_id) AS entry,
    run_id,
    started_at,
    if(is_root, s.end_ns, 0) AS end_ns,
    if(is_root, s.status, 'running') AS status,
    project, agent, environment, release, session_id, user_id, trial_id, parent_run_id, is_root,
    if(is_root, s.deleted, run_has_root) AS deleted,
    generation,
    bitShiftLeft(toUInt256(generation), 129) + bitShiftLeft(toUInt256(is_root), 128)
        + if(
            is_root,
            version,
            bitShiftLeft(toUInt128(spans_read), 64) + toUInt128(9223372036854775807 - start_ns)
        ) AS rank
FROM obagent.steps AS s
WHERE is_root OR (is_placed AND type != 'alert' AND NOT s.deleted);

-- Finished instances in order of module. Their totals are filled in by the pass after a write.
CREATE TABLE IF NOT EXISTS obagent.instances
(
    stated_key LowCardinality(String),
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
    slots_hash String CODEC(ZSTD(1)),
    task_id String CODEC(ZSTD(1)),
    project LowCardinality(String),
    agent LowCardinality(String),
    environment LowCardinality(String),
    release LowCardinality(String),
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
    version UInt128 CODEC(ZSTD(1)),
    steps_read UInt32,
    started_at DateTime64(9, 'UTC') MATERIALIZED fromUnixTimestamp64Nano(start_ns, 'UTC')
        CODEC(ZSTD(1)),
    rank UInt256 MATERIALIZED bitShiftLeft(toUInt256(version), 32) + steps_read CODEC(ZSTD(1)),
    INDEX by_root is_root TYPE minmax GRANULARITY 1,
    INDEX by_module module_key TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_run run_id TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(rank)
ORDER BY (stated_key, toDate(started_at), trace_id, span_id)
SETTINGS index_granularity = 4096, auto_statistics_types = '', min_bytes_for_wide_part = 100000000,
    string_serialization_version = 'single_stream', write_marks_for_substreams_in_compact_parts = 0;

CREATE MATERIALIZED VIEW IF NOT EXISTS obagent.steps_to_instances TO obagent.instances AS
SELECT
    stated_key, trace_id, span_id, run_id, start_ns, end_ns, module_key, fingerprint, structure_id,
    variant, kind, name, declared, is_root, status, ok, slots_hash, task_id, project, agent,
    environment, release, trial_id, deleted OR status = 'running' AS deleted, generation, version
FROM obagent.steps
WHERE type = 'module' AND finished;

-- Each distinct structure once, however many runs carried it. Its id is a hash of its content.
CREATE TABLE IF NOT EXISTS obagent.structures
(
    module_key LowCardinality(String),
    fingerprint LowCardinality(String),
    structure_id String,
    structure String CODEC(ZSTD(1)),
    display String CODEC(ZSTD(1)),
    refs Array(String),
    INDEX by_id structure_id TYPE bloom_filter(0.001) GRANULARITY 8
)
ENGINE = ReplacingMergeTree
ORDER BY (module_key, fingerprint, structure_id)
SETTINGS index_granularity = 128;

CREATE TABLE IF NOT EXISTS obagent.annotations
(
    trace_id String,
    annotation_id String,
    span_id String COMMENT 'The span that is annotated',
    run_id String,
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

-- One row a write. It is the list of work for settling, and tells a live run from a lost one.
CREATE TABLE IF NOT EXISTS obagent.arrivals
(
    received_ms Int64,
    write_id String,
    trace_ids Array(String) CODEC(ZSTD(1)),
    heard Array(String) COMMENT 'Trace id, then the run id where the span gave it' CODEC(ZSTD(1)),
    rebuild Bool COMMENT 'The traces have lost rows, so write even those that need no settling',
    done Bool,
    written_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree(done)
ORDER BY (received_ms, write_id)
TTL written_at + INTERVAL 5 MINUTE DELETE WHERE done
SETTINGS index_granularity = 64;

-- How far each `reproject` has come. The highest generation is the one that writers use.
CREATE TABLE IF NOT EXISTS obagent.rebuilds
(
    generation UInt16,
    last_trace_id String,
    done Bool
)
ENGINE = MergeTree
ORDER BY generation;
