-- Latency by module over the last week
SELECT module_key, count() AS instances, round(quantile(0.5)(duration_ms)) AS p50_ms,
    round(quantile(0.95)(duration_ms)) AS p95_ms
FROM oa_module_outcome
WHERE trial_id = '' AND started_at > now() - INTERVAL 7 DAY
GROUP BY module_key
ORDER BY p95_ms DESC, module_key
LIMIT 20
