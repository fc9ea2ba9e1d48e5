-- The slowest branch of each fan-out of the last day
SELECT run_id, inst_id, seq, count() AS branches,
    argMax(if(branch_key = '', name, branch_key), duration_ms) AS slowest,
    max(duration_ms) AS slowest_ms, median(duration_ms) AS median_ms
FROM oa_flow_node
WHERE fanout_group != '' AND trial_id = '' AND started_at > now() - INTERVAL 1 DAY
GROUP BY run_id, inst_id, seq, fanout_group
ORDER BY slowest_ms - median_ms DESC
LIMIT 20
