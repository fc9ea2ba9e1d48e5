import json
import re
from pathlib import Path

import pytest

from obagent_otel import configure, flush
from obagent_otel._core.runtime import runtime
from obagent_otel._export.target import Target
from obagent_otel._settings.table import RULES, VARIABLES, Settings
from obagent_otel.config import sdk_config
from tests.support.needs import ROOT


@pytest.fixture
def save(home):
    def save(content):
        home.mkdir(exist_ok=True)
        data = content if isinstance(content, bytes) else json.dumps({"sdk": content}).encode()
        (home / "config.json").write_bytes(data)
        return configure()

    return save


@pytest.fixture
def setenv(monkeypatch):
    def setenv(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return configure()

    return setenv


def test_code_beats_the_environment_which_beats_the_file(save, setenv, home):
    save({"project": "file", "release": "file", "environment": "file"})
    setenv(OBAGENT_PROJECT="variable", OBAGENT_RELEASE="variable")
    config = configure(project="code")
    assert (config.project, config.release, config.environment) == ("code", "variable", "file")
    assert config.sources == {
        "project": "configure()",
        "release": "OBAGENT_RELEASE",
        "environment": str(home / "config.json"),
    }
    assert runtime.resource().attributes["service.version"] == "variable"
    assert runtime.resource().attributes["deployment.environment.name"] == "file"


def test_calls_add_up_and_none_takes_a_value_back():
    configure(project="acme", timeout=3)
    assert configure(release="1").project == "acme"
    config = configure(project=None)
    assert (config.project, config.timeout, config.release) == ("default", 3, "1")
    assert sdk_config() is config


def test_an_empty_value_is_no_value(setenv, save):
    save({"project": "file"})
    setenv(OBAGENT_PROJECT=" ", OBAGENT_DISABLED="")
    assert (configure(project="").project, sdk_config().enabled) == ("file", True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_reads_as_editors_save_it(save, encoding, caplog):
    text = '{\r\n\t"sdk": {"project": "客服", "timeout": "2.5"},\r\n"server": {}\r\n}\r\n'
    config = save(text.encode(encoding))
    assert (config.project, config.timeout, caplog.text) == ("客服", 2.5, "")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'{"sdk": {"project": "a",}}', "line 1 column"),
        ('{"sdk": {"project": "客服"}}'.encode("gbk"), "not JSON in UTF-8"),
        (b"[]", 'must look like {"sdk"'),
        (b'{"project": "a"}', 'settings go inside "sdk"'),
        ({"porject": "a"}, "Did you mean project?"),
        ({"mask": "a"}, "Only configure() takes it"),
        ({"project": ["a"]}, "must be text"),
    ],
)
def test_a_fault_in_the_file_is_named_and_stops_nothing(save, caplog, content, said):
    assert save(content).project == "default"
    assert said in caplog.text
    assert "config.json" in caplog.text


def test_a_bad_argument_raises_and_changes_nothing():
    with pytest.raises(TypeError, match=r"Did you mean endpoint\?"):
        configure(project="acme", end_point="x")
    with pytest.raises(ValueError, match="timeout must be a number of seconds"):
        configure(project="acme", timeout=float("nan"))
    with pytest.raises(ValueError, match="api_key must be printable") as refusal:
        configure(api_key="secret\r\nHost: x")
    assert "secret" not in str(refusal.value)
    assert configure().project == "default"


def test_a_bad_or_misspelt_variable_is_named(setenv, caplog):
    config = setenv(OBAGENT_TIMEOUT="soon", OBAGENT_APIKEY="secret", OBAGENT_DISABLE="1")
    assert config.timeout == 10
    assert "OBAGENT_TIMEOUT must be a number" in caplog.text
    assert "Did you mean OBAGENT_API_KEY?" in caplog.text
    assert "Did you mean OBAGENT_DISABLED?" in caplog.text
    assert "secret" not in caplog.text


def test_the_servers_variables_are_no_slips(setenv, caplog):
    from obagent_console.commands import serve

    setenv(**{option.envvar: "1" for option in serve.params if option.envvar})
    assert "Did you mean" not in caplog.text


def test_an_unreadable_value_never_sends_more_than_was_meant(setenv, save):
    save({"endpoint": "http://elsewhere.test"})
    config = setenv(OBAGENT_CAPTURE_CONTENT="flase", OBAGENT_ENDPOINT="htp://typo.test")
    assert (config.capture_content, config.endpoint) == (False, "")


def test_credentials_stay_out_of_a_repr():
    config = configure(
        endpoint="https://me:secret@host.test?key=secret",
        api_key="secret",
        console_key="secret",
        headers={"x-key": "secret"},
    )
    assert "secret" not in repr(config) + repr(Target.of(config))


def test_with_no_endpoint_one_warning_says_so(emit, caplog):
    emit("a", "b")
    configure(project="acme")
    assert (runtime.sink(), flush()) == (None, False)
    assert caplog.text.count("no endpoint is set") == 1


def test_disabled_is_silent(http, setenv, emit, caplog):
    setenv(OBAGENT_DISABLED="TRUE")
    http.start()
    emit("a")
    assert (flush(), http.requests, caplog.text) == (True, [], "")
    assert configure(enabled=True).enabled


GENERIC, TRACES = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
GRPC = {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}


@pytest.mark.parametrize(
    ("variables", "url"),
    [
        ({"OBAGENT_ENDPOINT": "localhost:8931"}, "http://localhost:8931/v1/traces"),
        ({"OBAGENT_ENDPOINT": " HTTPS://A.test/p/\r"}, "https://a.test/p/v1/traces"),
        ({"OBAGENT_ENDPOINT": "http://[::1]:1/v1/traces"}, "http://[::1]:1/v1/traces"),
        ({"OBAGENT_ENDPOINT": "http://a.test:4317"}, "grpc://a.test:4317"),
        ({"OBAGENT_ENDPOINT": "https://a.test", "OBAGENT_PROTOCOL": "grpc"}, "grpcs://a.test"),
        ({"OBAGENT_ENDPOINT": "a.test", GENERIC: "b.test", **GRPC}, "http://a.test/v1/traces"),
        ({GENERIC: "http://a.test/otlp"}, "http://a.test/otlp/v1/traces"),
        ({GENERIC: "http://a.test", TRACES: "http://b.test/in"}, "http://b.test/in"),
        ({GENERIC: "http://a.test:1", **GRPC}, "grpc://a.test:1"),
        ({GENERIC: "a.test:1", **GRPC}, "grpcs://a.test:1"),
        ({GENERIC: "a.test:1", "OTEL_EXPORTER_OTLP_INSECURE": "True", **GRPC}, "grpc://a.test:1"),
        (
            {GENERIC: "http://a.test", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/json", **GRPC},
            "http://a.test/v1/traces",
        ),
    ],
)
def test_an_endpoint_becomes_the_address_that_is_meant(setenv, variables, url):
    assert Target.of(setenv(**variables)).url == url


def test_the_standard_variables_apply_but_get_no_key_of_ours(
    endpoint, monkeypatch, setenv, emit, caplog
):
    monkeypatch.delenv("OBAGENT_ENDPOINT")
    config = setenv(
        OBAGENT_API_KEY="ours",
        OBAGENT_HEADERS="x-ours=1",
        OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{endpoint.port}",
        OTEL_EXPORTER_OTLP_PROTOCOL=endpoint.url[:4].replace("http", "http/protobuf"),
        OTEL_EXPORTER_OTLP_HEADERS="x-lost=1",
        OTEL_EXPORTER_OTLP_TRACES_HEADERS="X-Team=a%20b, x-token=c==",
        OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
        OTEL_EXPORTER_OTLP_TIMEOUT="30",
    )
    endpoint.start()
    emit("a", "b")
    assert flush()
    headers = endpoint.requests[0].headers
    assert (headers["x-team"], headers["x-token"], config.timeout) == ("a b", "c==", 30)
    assert not {"authorization", "x-ours", "x-lost"} & headers.keys()
    (line,) = caplog.messages
    assert f"prompts and outputs included, to {Target.of(config).url}" in line


@pytest.mark.parametrize(("given", "seconds"), [("5", 5), ("5000", 5), ("120000", 120)])
def test_a_standard_timeout_in_milliseconds_is_understood(setenv, given, seconds):
    assert setenv(**{GENERIC: "a.test"}, OTEL_EXPORTER_OTLP_TIMEOUT=given).timeout == seconds


def test_our_endpoint_gets_no_header_meant_for_another(setenv):
    config = setenv(
        OBAGENT_ENDPOINT="http://a.test",
        OTEL_EXPORTER_OTLP_HEADERS="x-vendor-key=1",
        OTEL_SDK_DISABLED="true",
    )
    assert (Target.of(config).headers, config.enabled) == ({}, True)


@pytest.mark.parametrize(
    ("variables", "url"),
    [
        ({}, "http://127.0.0.1:8931"),
        ({"OBAGENT_ENDPOINT": "https://me:pw@a.test/p/v1/traces"}, "https://a.test/p"),
        ({"OBAGENT_ENDPOINT": "grpc://a.test:1"}, "http://127.0.0.1:8931"),
        ({GENERIC: "http://a.test"}, "http://127.0.0.1:8931"),
        ({"OBAGENT_ENDPOINT": "a.test", "OBAGENT_CONSOLE_URL": "b.test/"}, "http://b.test"),
    ],
)
def test_the_console_is_at_the_endpoint_unless_that_cannot_be(setenv, variables, url):
    assert setenv(**variables).console_url == url


def test_a_relative_wal_stays_put_when_the_program_changes_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    configure(wal_dir=Path("wal"))
    monkeypatch.chdir("/")
    assert configure().wal_dir == tmp_path / "wal"


def test_every_setting_is_typed_and_documented():
    assert Settings.__annotations__.keys() == RULES.keys()
    rows = re.findall(
        r"^\| `(\w+)` \| (\S+)", (ROOT / "docs/reference/settings.md").read_text(), re.M
    )
    assert {name: variable.strip("`") for name, variable in rows if name.islower()} == {
        name: VARIABLES.get(name, "code") for name in RULES
    }
