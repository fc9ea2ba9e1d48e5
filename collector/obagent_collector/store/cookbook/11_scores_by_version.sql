-- Mean scores by version
SELECT module_key, fingerprint, name, source, count() AS ratings, round(avg(score), 3) AS mean
FROM oa_annotation
WHERE score IS NOT NULL AND trial_id = ''
GROUP BY module_key, fingerprint, name, source
ORDER BY module_key, fingerprint, name, source
