"""What the plans talk to. `tests/e2e/release.rs` has a server that answers the same."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Target(ThreadingHTTPServer):
    """A shop and a model, on loopback. The first part of a path is the name of the run."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # A request with this in its path or its body gets no answer.
        self.held_text: str | None = None
        self.is_holding = threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: Target

    def answer(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        if self.server.held_text and self.server.held_text in self.path + body:
            self.server.is_holding.set()
            self.rfile.read()
        elif self.path != "/lost/remind":
            data = json.dumps(reply(self.path, body)).encode()
            self.send_response_only(404 if self.path.startswith("/missing/") else 200)
            self.send_header("connection", "close")
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_POST = answer


def reply(path: str, body: str) -> object:
    if not path.endswith("/chat"):
        link = f"http://api.grant/{path.split('/')[1]}/pages/2?after=a%2Fb"
        return {"cents": 250, "is_open": True, "is_paid": False, "next": link}
    message: dict[str, object] = {"role": "assistant", "content": "All noted."}
    is_first = all(earlier["role"] != "assistant" for earlier in json.loads(body)["messages"])
    if is_first:
        function = {"name": "note", "arguments": json.dumps({"body": "note 0"})}
        message |= {
            "content": "",
            "tool_calls": [{"id": "call_0", "type": "function", "function": function}],
        }
    return {
        "choices": [{"message": message, "finish_reason": "tool_calls" if is_first else "stop"}],
        "usage": {"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30},
    }
