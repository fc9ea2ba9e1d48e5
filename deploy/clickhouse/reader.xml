<!-- The user for people's own SQL, Grafana and the like. It reads the obagent database and no more. -->
<clickhouse>
    <profiles>
        <reader>
            <!-- 2 lets a client change settings, which Grafana does, so each limit has a ceiling. -->
            <readonly>2</readonly>
            <allow_ddl>0</allow_ddl>
            <max_execution_time>30</max_execution_time>
            <max_memory_usage>2000000000</max_memory_usage>
            <constraints>
                <max_execution_time>
                    <min>1</min>
                    <max>120</max>
                </max_execution_time>
                <max_memory_usage>
                    <min>1</min>
                    <max>2000000000</max>
                </max_memory_usage>
            </constraints>
        </reader>
    </profiles>
    <users>
        <reader>
            <password from_env="CLICKHOUSE_READER_PASSWORD"/>
            <networks>
                <ip>::/0</ip>
            </networks>
            <profile>reader</profile>
            <default_database>obagent</default_database>
            <grants>
                <query>GRANT SELECT ON obagent.*</query>
            </grants>
        </reader>
    </users>
</clickhouse>
