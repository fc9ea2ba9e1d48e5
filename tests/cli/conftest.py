from tests.support.production import server, shop  # noqa: F401
