import json
import runpy

import jsonschema
import pytest
import yaml

from obagent_semconv import attributes
from tests.support.needs import ROOT, public_schema

generator = runpy.run_path(str(ROOT / "semconv" / "generate.py"))
DEFINITIONS = sorted(
    set(generator["REGISTRY"].glob("*.yaml")) - {generator["REGISTRY"] / "manifest.yaml"}
)


def test_generated_files_are_current():
    for path, text in generator["generated_files"]().items():
        assert path.read_text("utf-8") == text, f"{path.name} is stale: run make generate"


@pytest.mark.parametrize("path", DEFINITIONS, ids=lambda path: path.name)
def test_registry_follows_weavers_schema(path):
    schema = json.loads(public_schema("weaver/semconv.schema.v2.json").read_text("utf-8"))
    definition = yaml.safe_load(path.read_text("utf-8"))
    assert definition.pop("file_format") == "definition/2"
    jsonschema.validate(definition, schema)


def test_each_attribute_is_defined_once_and_has_a_constant():
    keys = [
        attribute["key"]
        for path in DEFINITIONS
        for attribute in yaml.safe_load(path.read_text("utf-8"))["attributes"]
    ]
    constants = [v for k, v in vars(attributes).items() if k.isupper() and isinstance(v, str)]
    assert len(keys) == len(set(keys))
    assert sorted(keys) == sorted(constants)
