"""A shop that takes ten seconds over a refund, and would make the same one twice."""

import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        order = self.rfile.read(int(self.headers["Content-Length"])).decode()
        print("refunding", order, file=sys.stderr)
        time.sleep(10)
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(b"refunded")


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8720), Handler)
    print(f"listening on http://127.0.0.1:{server.server_port}", file=sys.stderr)
    server.serve_forever()
