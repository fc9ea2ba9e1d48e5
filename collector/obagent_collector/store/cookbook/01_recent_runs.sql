-- The latest runs, with their tokens and cost
SELECT run_id, project, agent, status, started_at, input_tokens, output_tokens, cost_usd,
    unpriced_calls
FROM oa_run
WHERE trial_id = ''
ORDER BY listed_at DESC
LIMIT 20
