import obagent_otel
from tests.promises import surface
from tests.support.server import Server


def test_all_that_was_released_is_still_there_and_all_that_is_there_is_listed():
    with Server() as server:
        current = surface.current(server)
    assert sorted(surface.released() - current) == [], "this would break a released program"
    assert sorted(current - surface.released()) == [], "run make generate to list what is new"


def test_every_public_module_says_what_it_offers():
    modules = surface.public_modules(obagent_otel)
    silent = [module.__name__ for module in modules if not hasattr(module, "__all__")]
    assert silent == ["obagent_otel.integrations"]
