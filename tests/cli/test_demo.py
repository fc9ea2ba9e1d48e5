import re
import signal
import socket
import subprocess
from functools import partial

import pytest
import urllib3

from tests.support.server import OBAGENT

pytestmark = pytest.mark.slow

NO_OTLP_PORTS = ["--otlp-http-port", "off", "--otlp-grpc-port", "off"]


def test_demo_prints_addresses_that_open_and_stops_its_server():
    command = [*OBAGENT, "demo", "--port", "0", *NO_OTLP_PORTS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            printed = ""
            for line in demo.stdout:
                printed += line
                if "Ctrl-C" in line:
                    break
            addresses = re.findall(r"^  \S.*  (http\S+)$", printed, re.MULTILINE)
            run, everything, comparison, *week, caught, judge, monitors = addresses
            request = partial(urllib3.request, timeout=120)
            assert "Judge: grounded" in request("GET", run).data.decode()
            assert "B is better than A" in request("GET", comparison).data.decode()
            releases, module, dataset, trial = (request("GET", url).data.decode() for url in week)
            assert "demo-shop.refunds.amount" in releases and "B is worse than A" in releases
            assert "Why it fails" in module and "failed-refunds" in dataset
            assert "B is better than A" in trial
            assert "B is worse than A on grounded" in request("GET", caught).data.decode()
            assert "only what the tool returned" in request("GET", judge).data.decode()
            assert "version.worse" in request("GET", monitors).data.decode()
            query = "SELECT status, count() AS runs FROM oa_run WHERE project = 'demo' GROUP BY 1"
            rows = request("POST", f"{everything}api/sql", json={"sql": query}).json()["rows"]
            assert rows == [{"status": "success", "runs": 44}]
        finally:
            demo.send_signal(signal.SIGTERM)
            demo.communicate(timeout=120)
    assert demo.returncode == 0
    with pytest.raises(urllib3.exceptions.NewConnectionError):
        urllib3.PoolManager().request("GET", everything, retries=False)


def test_a_busy_port_is_named_with_the_flag_to_change():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        done = subprocess.run(
            [*OBAGENT, "demo", "--port", port, *NO_OTLP_PORTS], capture_output=True, text=True
        )
    assert done.returncode == 2
    assert f"Port {port} is already in use" in done.stderr
    assert "--port" in done.stderr
    assert "Traceback" not in done.stderr
