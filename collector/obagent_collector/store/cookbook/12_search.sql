-- The runs of the last day that mention a word
SELECT run_id, count() AS places, min(started_at) AS first_at
FROM oa_text
WHERE started_at > now() - INTERVAL 1 DAY AND positionCaseInsensitiveUTF8(text, '北京') > 0
GROUP BY run_id
ORDER BY first_at DESC
LIMIT 50
