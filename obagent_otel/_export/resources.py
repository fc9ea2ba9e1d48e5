"""The OTel resource of the SDK's own spans."""

from functools import lru_cache

from opentelemetry.sdk.resources import Resource

from obagent_otel._settings.table import SdkConfig
from obagent_semconv import otel


def resource(config: SdkConfig) -> Resource:
    """What OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES say, with our environment and release."""
    return _resource(config.environment, config.release)


@lru_cache(maxsize=1)
def _resource(environment: str, release: str) -> Resource:
    ours = {otel.ENVIRONMENT: environment, otel.SERVICE_VERSION: release}
    return Resource.create({name: value for name, value in ours.items() if value})
