"""Users' own SQL: one SELECT, checked against allow-lists and run within limits."""

from obagent_console.user_sql.guard import SqlRefused
from obagent_console.user_sql.running import Answer, UserSql

__all__ = ["Answer", "SqlRefused", "UserSql"]
