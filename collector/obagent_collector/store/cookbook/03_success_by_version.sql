-- Success by version, leaving out unknown outcomes
SELECT module_key, fingerprint, min(started_at) AS first_seen, count(ok) AS known,
    countIf(ok IS NULL) AS unknown, round(avg(ok), 3) AS success_rate
FROM oa_module_outcome
WHERE trial_id = '' AND fingerprint != ''
GROUP BY module_key, fingerprint
ORDER BY module_key, first_seen
