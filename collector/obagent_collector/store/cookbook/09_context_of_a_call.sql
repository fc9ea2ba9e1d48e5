-- What the model was given in the latest run
SELECT node_id, position, role, message
FROM oa_message
WHERE run_id = (SELECT run_id FROM oa_run_index ORDER BY started_at DESC LIMIT 1)
ORDER BY node_id, position
