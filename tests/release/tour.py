"""Records the shape of the JSON that each line of `tour.txt` gives."""

import json
import os
import subprocess
from collections.abc import Iterator
from http.client import HTTPConnection
from pathlib import Path

from workplace import Workplace, await_note

# What these hold is up to a plan or a plugin.
OPAQUE = {"input", "output", "data", "payload", "input_schema", "output_schema"}


def record(place: Workplace, project: Path) -> Iterator[dict[str, object]]:
    (place.folder / "inputs.jsonl").write_text('{"script":{"ops":[]}}\n')
    lines = Path(__file__).with_name("tour.txt").read_text().splitlines()
    server, address = None, ""
    try:
        for line in (line for line in lines if line and not line.startswith("#")):
            if line == "serve":
                server = place.spawn("serve --listen 127.0.0.1:0 --plans .")
                address = await_note(server, "console: ").split("/")[2]
                yield {"do": line}
                continue
            code, action = line.removeprefix("~ ").split(" ", 1)
            found, values = perform(place, address, project, action)
            if found != int(code):
                raise RuntimeError(f"`{action}` gave {found}: {values}")
            shape = sorted({field for value in values for field in fields(value, "")})
            yield {"do": action, "code": found, "races": line[0] == "~", "fields": " ".join(shape)}
    finally:
        if server:
            server.terminate()
            server.wait()


def perform(place: Workplace, address: str, project: Path, action: str) -> tuple[int, list[object]]:
    if "KEY" in action:
        action = action.replace("KEY", json.loads(place.act("effects --run lost --json"))[0]["key"])
    verb, *rest = action.split(" ")
    if verb in ("GET", "POST"):
        connection = HTTPConnection(address)
        connection.request(verb, rest[0], "".join(rest[1:]), {"Authorization": "Bearer full"})
        answer = connection.getresponse()
        return answer.status, [json.load(answer)]
    names = {"PROJECT": str(project), "STORE": place.environment["STEPWELL_STORE"]}
    done = subprocess.run(
        [place.binary, verb, *(names.get(word, word) for word in rest)],
        cwd=place.folder,
        env=os.environ if verb == "build" else place.environment,
        capture_output=True,
        text=True,
        check=False,
    )
    printed = done.stderr if verb == "worker" else done.stdout
    lines = printed.splitlines() if "--json" in rest else []
    return done.returncode, [json.loads(line) for line in lines]


def fields(value: object, path: str) -> Iterator[str]:
    """Each place in a value as `PATH:TYPE`. The items of an array have one path."""
    kinds = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer"}
    yield f"{path}:{'null' if value is None else kinds.get(type(value), 'number')}"
    if isinstance(value, list):
        for item in value:
            yield from fields(item, f"{path}[]")
    elif isinstance(value, dict) and path.rpartition(".")[2] not in OPAQUE:
        for key, member in value.items():
            yield from fields(member, f"{path}.{key}")
