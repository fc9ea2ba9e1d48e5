-- The slots that failing modules were given in the last day
SELECT module_key, run_id, inst_id, error, JSONExtractString(slot, 'key') AS slot_key,
    JSONExtractRaw(slot, 'value') AS slot_value
FROM oa_module_inst
ARRAY JOIN JSONExtractArrayRaw(slots) AS slot
WHERE ok = false AND trial_id = '' AND started_at > now() - INTERVAL 1 DAY
ORDER BY started_at DESC, slot_key
LIMIT 100
