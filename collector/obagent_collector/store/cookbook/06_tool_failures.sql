-- The tools that failed in the last week
SELECT name AS tool, count() AS calls, countIf(ok = false) AS failures,
    argMaxIf(error, started_at, ok = false) AS last_error
FROM oa_flow_node
WHERE type = 'tool' AND trial_id = '' AND started_at > now() - INTERVAL 7 DAY
GROUP BY name
HAVING failures > 0
ORDER BY failures DESC, tool
