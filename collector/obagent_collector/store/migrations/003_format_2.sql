ALTER TABLE obagent.steps ADD COLUMN IF NOT EXISTS ok_stated Bool,
    ADD COLUMN IF NOT EXISTS metadata Map(String, String), ADD COLUMN IF NOT EXISTS tags Array(String);

ALTER TABLE obagent.runs ADD COLUMN IF NOT EXISTS metadata Map(String, String),
    ADD COLUMN IF NOT EXISTS tags Array(String);

ALTER TABLE obagent.instances ADD COLUMN IF NOT EXISTS session_id String CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS ok_stated Bool;

DROP VIEW IF EXISTS obagent.steps_to_runs;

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
    metadata, tags,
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

DROP VIEW IF EXISTS obagent.steps_to_instances;

CREATE MATERIALIZED VIEW IF NOT EXISTS obagent.steps_to_instances TO obagent.instances AS
SELECT
    stated_key, trace_id, span_id, run_id, start_ns, end_ns, module_key, fingerprint, structure_id,
    variant, kind, name, declared, is_root, status, ok, slots_hash, task_id, project, agent,
    environment, release, trial_id, deleted OR status = 'running' AS deleted, generation, version,
    session_id, ok_stated
FROM obagent.steps
WHERE type = 'module' AND finished;

CREATE OR REPLACE VIEW obagent.current_steps AS
SELECT
    * EXCEPT (status),
    started_at,
    if(s.status = 'running', NULL, fromUnixTimestamp64Nano(end_ns, 'UTC')) AS ended_at,
    if(s.status = 'running', NULL, (end_ns - start_ns) / 1e6) AS duration_ms,
    concat(trace_id, run_id) GLOBAL IN obagent.heard_lately
        OR concat(trace_id, '') GLOBAL IN obagent.heard_lately AS is_live,
    if(s.status = 'running' AND NOT is_live, 'lost', s.status) AS status
FROM obagent.steps AS s FINAL
WHERE NOT deleted;

CREATE OR REPLACE VIEW obagent.runs_of AS
SELECT
    run_id,
    trace_id,
    root.1 AS root_inst_id,
    first.1 AS project,
    first.2 AS agent,
    root.2 AS objective,
    session_id, user_id, environment, release, trial_id,
    root.3 AS parent_run_id,
    root.4 AS parent_inst_id,
    multiIf(
        root.5 NOT IN ('', 'running'), root.5,
        arrayExists(name -> name GLOBAL IN obagent.heard_lately, [trace_id || run_id, trace_id]),
        'running',
        'lost'
    ) AS status,
    root.6 AS ok,
    root.7 AS error,
    root.8 AS round_anchor,
    fromUnixTimestamp64Nano(first.3, 'UTC') AS started_at,
    fromUnixTimestamp64Nano(if(root.5 IN ('', 'running'), NULL, root.9) AS last_ns, 'UTC')
        AS ended_at,
    (last_ns - first.3) / 1e6 AS duration_ms,
    input_tokens, output_tokens, cached_input_tokens, cache_write_tokens, reasoning_tokens,
    cost_usd, llm_calls, uncounted_calls, unpriced_calls, tool_calls, instances, failures, alerts,
    root.10 AS metadata,
    root.11 AS tags
FROM
(
    WITH (NOT is_root, type = 'alert', start_ns, span_id) AS place
    SELECT
        run_id,
        trace_id,
        argMinIf(
            (
                span_id, objective, parent_run_id, parent_inst_id, s.status, s.ok, error,
                round_anchor, end_ns, metadata, tags
            ),
            place,
            is_root
        ) AS root,
        argMin((project, agent, start_ns), place) AS first,
        argMinIf(s.session_id, place, s.session_id != '') AS session_id,
        argMinIf(s.user_id, place, s.user_id != '') AS user_id,
        argMinIf(s.environment, place, s.environment != '') AS environment,
        argMinIf(s.release, place, s.release != '') AS release,
        argMinIf(s.trial_id, place, s.trial_id != '') AS trial_id,
        sum(s.input_tokens) AS input_tokens,
        sum(s.output_tokens) AS output_tokens,
        sum(s.cached_input_tokens) AS cached_input_tokens,
        sum(s.cache_write_tokens) AS cache_write_tokens,
        sum(s.reasoning_tokens) AS reasoning_tokens,
        sum(s.cost) / 1e12 AS cost_usd,
        countIf(s.type = 'llm') AS llm_calls,
        countIf(s.type = 'llm' AND (s.input_tokens IS NULL OR s.output_tokens IS NULL))
            AS uncounted_calls,
        countIf(s.cost IS NULL AND (s.type = 'llm' OR s.input_tokens > 0 OR s.output_tokens > 0))
            AS unpriced_calls,
        countIf(s.type = 'tool') AS tool_calls,
        countIf(s.type = 'module') AS instances,
        countIf(s.type NOT IN ('context', 'alert') AND s.ok = false) AS failures,
        countIf(s.type = 'alert') AS alerts
    FROM obagent.steps AS s FINAL
    WHERE NOT deleted AND (
        empty({trace_ids:Array(String)}) OR (toDate(s.started_at), trace_id) GLOBAL IN (
            SELECT arrayJoin(days), trace_id
            FROM obagent.traces
            WHERE trace_id IN {trace_ids:Array(String)}
        )
    )
    GROUP BY run_id, trace_id
    HAVING count() > alerts
);

CREATE OR REPLACE VIEW obagent.oa_run AS
SELECT * FROM obagent.runs_of(trace_ids = []);

CREATE OR REPLACE VIEW obagent.oa_run_index AS
SELECT
    run_id, trace_id, day, project, agent, session_id, user_id, environment, release, trial_id,
    parent_run_id,
    if(
        r.status = 'running'
            AND concat(trace_id, run_id) GLOBAL NOT IN obagent.heard_lately
            AND concat(trace_id, '') GLOBAL NOT IN obagent.heard_lately,
        'lost',
        r.status
    ) AS status,
    started_at,
    if(r.status = 'running', NULL, fromUnixTimestamp64Nano(end_ns, 'UTC')) AS ended_at,
    if(r.status = 'running', NULL, (end_ns - toUnixTimestamp64Nano(started_at)) / 1e6) AS duration_ms,
    metadata, tags
FROM obagent.runs AS r FINAL
WHERE NOT deleted;

CREATE OR REPLACE VIEW obagent.module_outcomes AS
WITH splitByChar('.', {module_key:String}) AS segments
SELECT
    module_key, fingerprint, variant, run_id, trace_id, span_id AS inst_id, kind, name AS title,
    declared, is_root, status, ok, slots_hash, task_id, project, agent, environment, release,
    trial_id, started_at,
    fromUnixTimestamp64Nano(end_ns, 'UTC') AS ended_at,
    (end_ns - start_ns) / 1e6 AS duration_ms,
    models, llm_calls, uncounted_calls, unpriced_calls, input_tokens, output_tokens,
    cached_input_tokens, cost / 1e12 AS cost_usd, session_id, ok_stated
FROM obagent.instances FINAL
WHERE NOT deleted AND ({module_key:String} = '' OR module_key = {module_key:String} AND stated_key IN (
    SELECT arrayStringConcat(arraySlice(segments, arrayJoin(range(1, length(segments) + 2))), '.')
));

CREATE OR REPLACE VIEW obagent.oa_module_outcome AS
SELECT * FROM obagent.module_outcomes(module_key = '');
