import gzip
import json
from pathlib import Path

from obagent_collector.decoding import decode_request
from obagent_collector.receivers import protobuf
from obagent_semconv import trace_files

FOLDER = Path(__file__).parent / "captures"
_expected = json.loads((FOLDER / "expected.json").read_bytes())
SCENARIO, EXPECTED = _expected["scenario"], _expected["files"]
RECORDED = json.loads((FOLDER / "recorded.json").read_bytes())
NAMES = [*EXPECTED, *RECORDED]
FRAMEWORKS = [f"frameworks/{path.name}" for path in sorted(FOLDER.glob("frameworks/*.pb.gz"))]


def spans_of(name):
    content = (FOLDER / name).read_bytes()
    content = gzip.decompress(content) if name.endswith(".gz") else content
    request = (trace_files if name.endswith(".json") else protobuf).loads(content).request
    spans, rejections = decode_request(request)
    assert not rejections
    return spans
