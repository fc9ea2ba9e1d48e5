-- Traces that were deleted on request, whole or in part. It keeps their late spans out, and is the
-- list of deletions that are still to finish. It holds ids only.
CREATE TABLE IF NOT EXISTS obagent.deletions
(
    trace_id String,
    run_ids Array(String) COMMENT 'With `span_ids`, what was deleted. Both are empty for a whole trace',
    span_ids Array(String),
    asked_us UInt64,
    stage UInt8 COMMENT '0 asked, 1 carried out, 2 checked, 3 lifted by an import',
    version UInt64 MATERIALIZED 4 * asked_us + stage
)
ENGINE = ReplacingMergeTree(version)
ORDER BY trace_id
TTL toDateTime(intDiv(asked_us, 1000000), 'UTC') + INTERVAL 90 DAY DELETE WHERE stage >= 2
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
