"""A `stepwell serve` that belongs to this process, and drains once that has ended."""

import os
import secrets
import subprocess
import tempfile
import weakref
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path

from .errors import ServerError

Location = str | os.PathLike[str]


class PrivateServer:
    def __init__(self, plans: Location, store: Location | None) -> None:
        self.token = secrets.token_hex(32)
        store = store or os.environ.get("STEPWELL_STORE") or default_store(plans)
        self.folder = None if "://" in os.fspath(store) else os.path.abspath(store)
        # Other users can read a command line, and a database's URL may hold a password.
        settings = {"STEPWELL_TOKEN": self.token, "STEPWELL_STORE": os.fspath(store)}
        flags = ["--private", "--listen=127.0.0.1:0", f"--plans={os.fspath(plans)}"]
        with tempfile.TemporaryFile() as log:
            try:
                process = subprocess.Popen(
                    [find_binary(), "serve", *flags],
                    env=os.environ | settings,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    # Ctrl-C is for this process to handle.
                    start_new_session=True,
                )
            except OSError as error:
                advice = "install a package that holds it, or set STEPWELL_BINARY"
                raise ServerError(f"cannot start stepwell ({error}); {advice}") from error
            self.close = weakref.finalize(self, process.communicate)
            os.register_at_fork(after_in_child=partial(disown, process, self.close))
            self.url = next(iter(process.stdout or []), b"").decode().strip()
            if not self.url:
                self.close()
                log.seek(0)
                raise ServerError(log.read().decode(errors="replace").strip())


def disown(
    process: "subprocess.Popen[bytes]", close: "weakref.finalize[[], PrivateServer]"
) -> None:
    """The server drains only when all copies of its stdin are closed, and a fork has one."""
    if close.detach() and process.stdin:
        process.stdin.close()


def default_store(plans: Location) -> Path:
    """It holds inputs and outputs, which are not for a repository."""
    store = Path(plans, ".stepwell")
    # The server explains a folder that is missing, or cannot be written to.
    with suppress(OSError):
        store.mkdir(mode=0o700)
        (store / ".gitignore").write_text("*\n")
    return store


def find_binary() -> str:
    """The wheel's own comes before one on the `PATH`, which may be of another version."""
    own = (
        file.locate()
        for package in metadata.distributions(name="stepwell")
        for file in package.files or []
        if file.match("bin/stepwell")
    )
    return os.environ.get("STEPWELL_BINARY") or next(
        map(str, filter(os.path.isfile, own)), "stepwell"
    )
