"""What the store raises. Each message is written for the user."""


class StoreError(Exception):
    """The base of the store's errors. Raised as itself, trying again will not help."""


class StoreUnavailable(StoreError):
    """ClickHouse is down, full or overloaded. The same call may work later."""


class DiskFull(StoreUnavailable):
    """The disk is too full to delete. The message is safe to show: it names no address."""


class QueryError(StoreError):
    """ClickHouse refused the SQL, or stopped it at a limit. `code` is its error number."""

    def __init__(self, message: str, code: int | None) -> None:
        super().__init__(message)
        self.code = code
