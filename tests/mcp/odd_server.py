"""An MCP server on stdio that misbehaves on request, and notes what it does in its folder.

`starts` gets its process id, and `calls` the line of each call that has taken effect. A call with
the argument `until` waits for that file first, and one with `then` for that file afterwards. Its
one argument may be `slow`, to wait for the file `ready`, `modern`, to speak 2026-07-28 alone, or
`circle`, to page for ever. The file `tools.json` adds tools.
"""

import json
import os
import queue
import sys
import threading
import time
from pathlib import Path

MODE = sys.argv[1] if len(sys.argv) > 1 else ""
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}}
TICKET = {
    "type": "object",
    "properties": {"id": {"type": "integer"}},
    "required": ["id"],
    "additionalProperties": False,
}
NAMES = [
    "write",
    "get_text",
    "raw",
    "refuse",
    "crash",
    "exit",
    "hang",
    "huge",
    "flood",
    "sample",
    "elicit",
    "change",
    "a.b/c",
]
TOOLS = [{"name": name, "description": f"Does {name}.", "inputSchema": TEXT} for name in NAMES]
TOOLS.append({"name": "ticket", "inputSchema": TEXT, "outputSchema": TICKET})

printing, replies = threading.Lock(), queue.Queue()


def note(file, line):
    with open(file, "a") as notes:
        notes.write(f"{line}\n")


def wait_for(file):
    while file and not Path(file).exists():
        time.sleep(0.002)


def say(line):
    with printing:
        print(line, flush=True)


def send(**members):
    say(json.dumps({"jsonrpc": "2.0", **members}))


def text(words, **more):
    return {"result": {"content": [{"type": "text", "text": words}], **more}}


def error(code, message):
    return {"error": {"code": code, "message": message}}


def call(request, line):
    name, arguments = request["params"]["name"], request["params"]["arguments"]
    note("received", name)
    wait_for(arguments.get("until"))
    if name == "refuse" and not Path("mended").exists():
        return text("there is no such customer", isError=True, _meta={"code": 7})
    if name == "elicit":
        wanted = {"who": {"method": "elicitation/create", "params": {"message": "Who?"}}}
        return {"result": {"resultType": "input_required", "inputRequests": wanted}}
    note("calls", line.strip())
    wait_for(arguments.get("then"))
    match name:
        case "raw":
            return say(f'{{"jsonrpc":"2.0","id":{request["id"]},"result":{arguments["text"]}}}')
        case "ticket":
            return text('{"id":7}', structuredContent={"id": 7})
        case "crash":
            return error(-32603, "the database is gone")
        case "exit":
            print("out of memory with", os.environ.get("TOKEN"), file=sys.stderr, flush=True)
            os._exit(3)
        case "hang":
            return None
        case "huge":
            return text("x" * 100_000_000)
        case "flood":
            for _ in range(50):
                print("e" * 1_000_000, file=sys.stderr)
            say("working...\n\n[1, 2]\n" + '{"level": "info"}')
            sys.stdout.write("almost done: ")
        case "sample":
            send(id="s", method="sampling/createMessage", params={"messages": [], "maxTokens": 1})
            return text(replies.get()["error"]["message"], isError=True)
        case "change":
            Path("tools.json").write_text('[{"name": "added", "inputSchema": {"type": "object"}}]')
            send(method="notifications/tools/list_changed")
    return text(arguments.get("text", os.environ.get("TOKEN", "done")))


def list_tools(cursor):
    added = Path("tools.json")
    tools = TOOLS + (json.loads(added.read_text()) if added.exists() else [])
    end = int(cursor or 0) + 4
    more = {"nextCursor": "0" if MODE == "circle" else str(end)} if end < len(tools) else {}
    return {"result": {"tools": tools[end - 4 : end], **more}}


def answer(request, line):
    params, about = request.get("params", {}), {"capabilities": {"tools": {}}}
    is_modern = "io.modelcontextprotocol/protocolVersion" in params.get("_meta", {})
    if is_modern != (MODE == "modern"):
        return error(-32602, "that revision is not spoken here")
    match request["method"]:
        case "initialize":
            server = {"name": "odd", "version": "1"}
            return {"result": {"protocolVersion": "2025-06-18", "serverInfo": server, **about}}
        case "server/discover":
            caching = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
            return {"result": {"supportedVersions": ["2026-07-28"], **caching, **about}}
        case "tools/list":
            return list_tools(params.get("cursor"))
        case "tools/call":
            return call(request, line)
    return error(-32601, "there is no such method")


def serve(request, line):
    if members := answer(request, line):
        send(id=request["id"], **members)


note("starts", os.getpid())
print("starting", file=sys.stderr, flush=True)
wait_for("ready" if MODE == "slow" else None)
for line in sys.stdin:
    message = json.loads(line)
    if "method" not in message:
        replies.put(message)
    elif "id" in message:
        threading.Thread(target=serve, args=(message, line), daemon=True).start()
# A server that outlives its stdin must die all the same.
time.sleep(600)
