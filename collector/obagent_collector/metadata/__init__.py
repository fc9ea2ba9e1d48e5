"""What is edited in place and needs transactions and unique names, in SQLite or PostgreSQL."""

from obagent_collector.metadata.database import Metadata, MetadataError

__all__ = ["Metadata", "MetadataError"]
