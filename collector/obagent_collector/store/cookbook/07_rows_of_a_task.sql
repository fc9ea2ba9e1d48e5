-- Everything that was done for one task, in any run
SELECT run_id, inst_id, seq, type, name, ok, started_at
FROM oa_flow_node
WHERE task_id = 'task-42'
ORDER BY started_at
