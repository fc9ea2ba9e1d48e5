<!-- Left as they come, ClickHouse's logs about itself grow for ever, also on an idle server. -->
<clickhouse>
    <logger>
        <level>warning</level>
        <console>true</console>
        <size>20M</size>
        <count>3</count>
    </logger>

    <!-- These help to find a slow query or a failed merge. -->
    <query_log replace="replace">
        <database>system</database>
        <table>query_log</table>
        <ttl>event_date + INTERVAL 7 DAY</ttl>
    </query_log>
    <part_log replace="replace">
        <database>system</database>
        <table>part_log</table>
        <ttl>event_date + INTERVAL 7 DAY</ttl>
    </part_log>

    <aggregated_zookeeper_log remove="remove"/>
    <asynchronous_insert_log remove="remove"/>
    <asynchronous_metric_log remove="remove"/>
    <azure_queue_log remove="remove"/>
    <background_schedule_pool_log remove="remove"/>
    <backup_log remove="remove"/>
    <blob_storage_log remove="remove"/>
    <crash_log remove="remove"/>
    <dead_letter_queue remove="remove"/>
    <delta_lake_metadata_log remove="remove"/>
    <error_log remove="remove"/>
    <filesystem_cache_log remove="remove"/>
    <filesystem_read_prefetches_log remove="remove"/>
    <iceberg_metadata_log remove="remove"/>
    <metric_log remove="remove"/>
    <opentelemetry_span_log remove="remove"/>
    <predicate_statistics_log remove="remove"/>
    <processors_profile_log remove="remove"/>
    <query_metric_log remove="remove"/>
    <query_plan_log remove="remove"/>
    <query_thread_log remove="remove"/>
    <query_views_log remove="remove"/>
    <s3queue_log remove="remove"/>
    <session_log remove="remove"/>
    <text_log remove="remove"/>
    <trace_log remove="remove"/>
    <transactions_info_log remove="remove"/>
    <transposed_metric_log remove="remove"/>
    <zookeeper_connection_log remove="remove"/>
    <zookeeper_log remove="remove"/>
</clickhouse>
