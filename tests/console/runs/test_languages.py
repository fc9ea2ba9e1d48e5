import ast
import json
import re
from functools import cache
from pathlib import Path

from jinja2 import nodes

import obagent_console
import obagent_evals
from obagent_console.web.language import LOCALES, catalogue
from obagent_console.web.templating import templates

PACKAGES = [Path(package.__file__).parent for package in (obagent_console, obagent_evals)]
# Which argument is the catalogue's key.
KEY_AT = {"_": 0, "N_": 0, "_n": 1}


@cache
def marked_texts():
    """Each text that is marked for translation, with a file that has it."""
    texts = {}
    for path in (path for package in PACKAGES for path in package.rglob("*.py")):
        for call in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(call, ast.Call) and getattr(call.func, "id", "") in KEY_AT:
                key = call.args[KEY_AT[call.func.id]]
                if isinstance(key, ast.Constant):
                    texts[key.value] = path.name
    for name in templates.list_templates():
        source = templates.loader.get_source(templates, name)[0]
        for call in templates.parse(source).find_all(nodes.Call):
            if getattr(call.node, "name", "") in KEY_AT:
                key = call.args[KEY_AT[call.node.name]]
                if isinstance(key, nodes.Const):
                    texts[key.value] = name
    return texts


def test_every_text_has_its_chinese():
    chinese = catalogue("zh")
    assert {text: file for text, file in marked_texts().items() if not chinese.get(text)} == {}


def test_no_translation_is_left_over():
    assert set(catalogue("zh")) - set(marked_texts()) == set()


def test_a_translation_has_the_placeholders_of_its_text():
    placeholders = re.compile(r"\{\w*\}").findall
    for english, chinese in catalogue("zh").items():
        assert set(placeholders(chinese)) == set(placeholders(english)), english


def test_catalogues_that_share_a_text_agree_on_it():
    for path in (LOCALES / "zh").glob("*.json"):
        for english, chinese in json.loads(path.read_bytes()).items():
            assert catalogue("zh")[english] == chinese, f"{path.name}: {english}"
