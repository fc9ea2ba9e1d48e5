"""A loopback server that answers OpenAI's and Anthropic's real clients from a script."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ModelServer:
    """Queue answers with `openai`, `anthropic` or `fail`. `requests` has the bodies received."""

    def __init__(self):
        self.requests = []
        self.headers = []
        self._answers = []
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                server.requests.append(request)
                server.headers.append(self.headers)
                status, answer = server._answers.pop(0)(request)
                streamed = isinstance(answer, str)
                body = (answer if streamed else json.dumps(answer)).encode()
                self.send_response(status)
                self.send_header(
                    "content-type", "text/event-stream" if streamed else "application/json"
                )
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *args):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *raised):
        self._http.shutdown()
        self._http.server_close()

    def openai_model(self, **options):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(
            model="gpt-4o", base_url=self.url, api_key="test-key", max_retries=0, **options
        )

    def anthropic_model(self, **options):
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(
            model="claude-test", base_url=self.url, api_key="test-key", max_retries=0, **options
        )

    def answer(self, from_request):
        self._answers.append(lambda request: (200, from_request(request)))

    def fail(self, status):
        self._answers.append(lambda request: (status, {"error": {"message": "scripted failure"}}))

    def verbatim(self, body):
        """Exactly this, or for a list these chunks of one of OpenAI's streams."""
        if isinstance(body, list):
            body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in body) + "data: [DONE]\n\n"
        self._answers.append(lambda request: (200, body))

    def openai(self, text, usage=None, **fields):
        """`fields` are more of the message's, such as `tool_calls`."""

        def answer(request):
            head = {"id": "chatcmpl-1", "created": 1, "model": "gpt-4o-2024-08-06"}
            message = {"role": "assistant", "content": text, **fields}
            if not request.get("stream"):
                choice = {"index": 0, "message": message, "finish_reason": "stop"}
                return 200, head | {
                    "object": "chat.completion",
                    "choices": [choice],
                    "usage": usage,
                }
            chunks = [
                {"choices": [{"index": 0, "delta": message}]},
                {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
                *([{"choices": [], "usage": usage}] if usage else []),
            ]
            events = "".join(f"data: {json.dumps(head | chunk)}\n\n" for chunk in chunks)
            return 200, events + "data: [DONE]\n\n"

        self._answers.append(answer)

    def openai_response(self, text, *items, usage=None):
        """An answer of the Responses API. `items` come before the message, if there is a text."""
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
        head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-4o"}
        response = head | {"output": [*items, *[message] * (text is not None)], "usage": usage}
        event = {"type": "response.completed", "sequence_number": 0, "response": response}
        stream = f"event: response.completed\ndata: {json.dumps(event)}\n\n"
        self._answers.append(lambda request: (200, stream if request.get("stream") else response))

    def openai_embedding(self, tokens):
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        data = [{"object": "embedding", "index": 0, "embedding": [0.6, 0.8]}]
        answer = {"object": "list", "data": data, "usage": usage}
        self._answers.append(lambda request: (200, answer | {"model": request["model"]}))

    def anthropic(self, blocks, usage):
        """Only text blocks can be streamed."""

        def answer(request):
            head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-test"}
            stop = {"stop_reason": "tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn"}
            if not request.get("stream"):
                return 200, head | stop | {"content": blocks, "usage": usage}
            start = head | {"content": [], "usage": usage | {"output_tokens": 1}}
            events = [("message_start", {"message": start})]
            for index, block in enumerate(blocks):
                delta = {"type": "text_delta", "text": block["text"]}
                events += [
                    (
                        "content_block_start",
                        {"index": index, "content_block": block | {"text": ""}},
                    ),
                    ("content_block_delta", {"index": index, "delta": delta}),
                    ("content_block_stop", {"index": index}),
                ]
            events += [("message_delta", {"delta": stop, "usage": usage}), ("message_stop", {})]
            return 200, "".join(
                f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}\n\n"
                for kind, data in events
            )

        self._answers.append(answer)
