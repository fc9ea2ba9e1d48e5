from click.testing import CliRunner

from obagent_cli.main import main


def post(server, *annotations):
    return server.request("POST", "/api/annotations", json={"annotations": list(annotations)})


def saved(server, *annotations):
    answer = post(server, *annotations)
    assert answer.status == 200, answer.data
    return answer.json()["annotations"]


def listed(server, run_id):
    return server.get_json(f"/api/annotations?run_id={run_id}")["annotations"]


def said(server, run_id, *fields):
    """The run's annotations as tuples of these fields, in no order."""
    return {tuple(row[field] for field in fields) for row in listed(server, run_id)}


def run_itself(server, run_id):
    """All that is stored of a run but its annotations."""
    flat = server.get_json(f"/api/runs/{run_id}/flat")
    return flat | {"annotations": None}


def obagent(name, *arguments, **details):
    """Runs a command in this process, which spares each test the imports."""
    return CliRunner().invoke(main, [name, *map(str, arguments)], catch_exceptions=False, **details)
