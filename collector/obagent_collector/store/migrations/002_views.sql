-- The runs of which something was received in the last minute. An open run that is not is lost.
CREATE OR REPLACE VIEW obagent.heard_lately AS
SELECT DISTINCT arrayJoin(heard) AS heard
FROM obagent.arrivals
WHERE received_ms > toUnixTimestamp64Milli(now64()) - 60000;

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

-- `oa_run` for some traces only, which reads just their days. With no ids, it is every run.
-- Planning is most of its cost, so it reads `steps` itself and has as few expressions as it can.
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
    cost_usd, llm_calls, uncounted_calls, unpriced_calls, tool_calls, instances, failures, alerts
FROM
(
    WITH (NOT is_root, type = 'alert', start_ns, span_id) AS place
    SELECT
        run_id,
        trace_id,
        argMinIf(
            (
                span_id, objective, parent_run_id, parent_inst_id, s.status, s.ok, error,
                round_anchor, end_ns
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
    if(r.status = 'running', NULL, (end_ns - toUnixTimestamp64Nano(started_at)) / 1e6) AS duration_ms
FROM obagent.runs AS r FINAL
WHERE NOT deleted;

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
    cached, parameters, finish_reason, response_id,
    first_chunk_s * 1000 AS first_chunk_ms,
    tool_call_id, error_type, error, traceback, started_at, ended_at, duration_ms,
    project, agent, environment, release, session_id, user_id, trial_id,
    payload_scope, input_ranges, tools_number, problems, cut, masked, withheld
FROM obagent.current_steps AS s
WHERE s.type IN ('module', 'llm', 'tool', 'note') AND NOT is_root;

CREATE OR REPLACE VIEW obagent.oa_context AS
SELECT
    run_id, trace_id, caller AS inst_id, span_id, parent_id, name, kind, input AS details, status,
    ok, task_id, error_type, error, traceback, started_at, ended_at, duration_ms, problems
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
    FROM obagent.steps FINAL
    ARRAY JOIN payloads AS item, payload_numbers AS number, arrayEnumerate(payload_numbers) AS position
    WHERE NOT deleted AND number >= 0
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
        FROM obagent.steps FINAL
        WHERE NOT deleted AND input_ranges != ''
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
    cached_input_tokens, cost / 1e12 AS cost_usd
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
    fromUnixTimestamp64Nano(created_ns, 'UTC') AS created_at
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
