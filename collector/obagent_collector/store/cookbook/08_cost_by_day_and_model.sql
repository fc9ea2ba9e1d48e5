-- Tokens and cost by day and model
SELECT toDate(started_at) AS day, model, count() AS calls, sum(input_tokens) AS tokens_in,
    sum(cached_input_tokens) AS of_them_cached, sum(output_tokens) AS tokens_out,
    sum(cost_usd) AS total_usd, countIf(cost_usd IS NULL) AS calls_without_a_price
FROM oa_flow_node
WHERE type = 'llm' AND trial_id = '' AND started_at > now() - INTERVAL 30 DAY
GROUP BY day, model
ORDER BY day DESC, model
