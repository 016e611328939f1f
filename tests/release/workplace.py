"""A folder and a store, in which the release's binary runs with a clean environment."""

import json
import shlex
import subprocess
from pathlib import Path

from target import Target

PATIENCE_SECONDS = 300


class Workplace:
    def __init__(self, binary: Path, folder: Path, store: str) -> None:
        self.binary, self.folder, self.target = binary, folder, Target()
        self.environment = {
            "STEPWELL_STORE": store,
            "STEPWELL_CACHE_DIR": str(folder.with_name("cache")),
            "STEPWELL_SECRET_API": self.target.url,
            "STEPWELL_TOKEN": "full",
            "USER": "ops",
        }

    def spawn(self, command: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [self.binary, *shlex.split(command)],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def act(self, command: str, code: int = 0) -> str:
        """Runs a command that must exit with `code`, and gives its stdout."""
        return finish(self.spawn(command), code)

    def succeeds(self, command: str) -> bool:
        process = self.spawn(command)
        process.communicate(timeout=PATIENCE_SECONDS)
        return process.returncode == 0

    def start(self, plan: str, name: str, given: object, flags: str = "") -> subprocess.Popen[str]:
        return self.spawn(
            f"run {plan} --name {name} --input {shlex.quote(json.dumps(given))} {flags}"
        )

    def kill_at_send(self, text: str, plan: str, name: str, given: object) -> None:
        """Kills a run while its request with this text is in flight."""
        self.target.held_text = text
        self.target.is_holding.clear()
        run = self.start(plan, name, given)
        if not self.target.is_holding.wait(PATIENCE_SECONDS):
            raise RuntimeError(f"run {name} has not sent `{text}`")
        run.kill()
        run.wait()
        self.target.held_text = None


def finish(process: subprocess.Popen[str], code: int = 0) -> str:
    stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
    if process.returncode != code:
        raise RuntimeError(f"{process.args!r} exited {process.returncode}:\n{stderr}{stdout}")
    return stdout


def await_note(process: subprocess.Popen[str], text: str) -> str:
    """Gives the first line on stderr that has this text."""
    for line in process.stderr or []:
        if text in line:
            return line
    raise RuntimeError(f"{process.args!r} ended without saying `{text}`")
