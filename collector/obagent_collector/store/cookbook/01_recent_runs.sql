-- The latest runs, with their tokens and cost
SELECT run_id, project, agent, status, started_at, input_tokens, output_tokens, cost_usd,
    unpriced_calls
FROM oa_run
WHERE run_id GLOBAL IN (
    SELECT run_id FROM oa_run_index WHERE trial_id = '' ORDER BY started_at DESC LIMIT 20
)
ORDER BY started_at DESC
