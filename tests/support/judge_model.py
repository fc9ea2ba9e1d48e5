"""A judge's model, which answers by what it is shown."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class JudgeModel:
    """OpenAI's API on loopback. It fails an output with "bad" in it, or does as the output says."""

    def __init__(self):
        self.asked = []
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                status, answer = model.answer(request)
                body = json.dumps(answer).encode()
                self.send_response(status)
                self.send_header("content-type", "application/json")
                self.send_header("retry-after", "0")
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *args):
                pass

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        url = f"http://127.0.0.1:{self.http.server_port}"
        self.env = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "test-key"}

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *raised):
        self.http.shutdown()
        self.http.server_close()

    def answer(self, request):
        record = json.loads(request["messages"][-1]["content"])
        self.asked.append(record)
        output = str(record["output"])
        if output.startswith("status") or (output == "busy once" and self.asked.count(record) == 1):
            return int(output[7:]) if output[7:].isdigit() else 429, {"error": {"message": "no"}}
        verdict = {"reason": f"It says {output}.", "verdict": "fail" if "bad" in output else "pass"}
        message = {"role": "assistant", "content": json.dumps(verdict)}
        message |= {"babble": {"content": "Well."}, "refuse": {"refusal": "I will not."}}.get(
            output, {}
        )
        return 200, {
            "id": "1",
            "created": 1,
            "object": "chat.completion",
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
        }
