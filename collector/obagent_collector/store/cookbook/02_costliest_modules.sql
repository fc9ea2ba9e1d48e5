-- The costliest modules of the last week, counting what they called
SELECT module_key, count() AS instances, sum(cost_usd) AS total_usd,
    sum(unpriced_calls) AS calls_without_a_price
FROM oa_module_outcome
WHERE trial_id = '' AND started_at > now() - INTERVAL 7 DAY
GROUP BY module_key
ORDER BY total_usd DESC NULLS LAST, module_key
LIMIT 20
