"""The public surface, one fact a line. `make generate` adds new facts, and never removes one."""

import importlib
import inspect
import pkgutil
from dataclasses import fields

import obagent_otel
from obagent_collector.store import PUBLIC_VIEWS
from obagent_console.routes import ROUTERS
from obagent_otel.config import SdkConfig
from obagent_semconv.attributes import FORMATS
from tests.manual.command_reference import commands
from tests.support.needs import ROOT
from tests.support.server import Server

RELEASED = ROOT / "tests" / "promises" / "surface.txt"
_BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def public_modules(package):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", ())):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def is_ours(value):
    return getattr(value, "__module__", "").startswith("obagent_")


def callable_facts(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(parameters):
        yield f"{name}({parameter.name}{f' at {place}' * (parameter.kind in _BY_POSITION)})"
    required = [p.name for p in parameters if p.default is p.empty and p.kind not in _VARIADIC]
    yield f"{name} requires ({', '.join(required)})"


def value_facts(name, value):
    yield name
    if inspect.isclass(value) and is_ours(value):
        for owner in filter(is_ours, value.__mro__):
            for member in (*vars(owner), *vars(owner).get("__annotations__", ())):
                if not member.startswith(("_", "model_config")):
                    yield from value_facts(f"{name}.{member}", getattr(value, member, None))
        if inspect.isfunction(value.__init__) and is_ours(value.__init__):
            yield from callable_facts(name, value.__init__)
    elif callable(value) and is_ours(value):
        yield from callable_facts(name, value)


def python_facts():
    others = map(importlib.import_module, ("obagent_semconv", "obagent_evals.judges"))
    for module in (*public_modules(obagent_otel), *others):
        for name in getattr(module, "__all__", ()):
            yield from value_facts(f"python {module.__name__}.{name}", getattr(module, name))


def command_facts():
    for name, command in commands().items():
        yield f"command {name}"
        for parameter in command.params:
            yield from (f"command {name} {flag}" for flag in parameter.opts if flag.startswith("-"))
            if parameter.envvar:
                yield f"command {name} ${parameter.envvar}"


def server_facts(server):
    for path, methods in server.get_json("/api/openapi.json")["paths"].items():
        for method, operation in methods.items():
            route = f"route {method.upper()} {path}"
            yield route
            asked = [one for one in operation.get("parameters", ()) if one["in"] == "query"]
            yield from (f"{route}?{parameter['name']}" for parameter in asked)
    for router in ROUTERS:
        yield from (f"route GET {route.path}" for route in router.routes if "GET" in route.methods)
    for view in PUBLIC_VIEWS:
        answer = server.request("POST", "/api/sql", json={"sql": f"SELECT * FROM {view} LIMIT 0"})
        yield from (f"sql {view}.{column}" for column in answer.json()["columns"])


def current(server):
    return {
        *python_facts(),
        *command_facts(),
        *server_facts(server),
        *(f"attribute {name} {value_format}" for name, value_format in FORMATS.items()),
        *(f"setting {field.name}" for field in fields(SdkConfig)),
    }


def released():
    return set(RELEASED.read_text().splitlines())


if __name__ == "__main__":
    RELEASED.touch()
    with Server() as running:
        RELEASED.write_text("\n".join(sorted(released() | current(running))) + "\n")
