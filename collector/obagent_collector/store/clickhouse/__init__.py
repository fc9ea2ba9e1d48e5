"""Access to ClickHouse, embedded or on a server: connections, queries and mutations."""
