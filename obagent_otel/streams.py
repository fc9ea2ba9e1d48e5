"""Follow runs from outside them, in this process or in another."""

from obagent_otel._observers.memory_stream import MemoryStream
from obagent_otel._observers.redis_stream import RedisStream
from obagent_otel._observers.streams import Stream

__all__ = ["MemoryStream", "RedisStream", "Stream"]
