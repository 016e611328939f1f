"""The same runs in each kind of store, without the name of the machine that made them."""

import gzip
import re
import socket
import sqlite3
import subprocess
from pathlib import Path

import runs
from workplace import Workplace

# A settled effect needs no witness, and no file effect is left unsettled.
ANONYMISE = """
    UPDATE acts SET actor = 'ops@host';
    UPDATE lane_rules SET actor = 'ops@host' WHERE actor IS NOT NULL;
    UPDATE effects SET target = NULL, witness = NULL WHERE NOT unsettled;
"""
ANONYMISE_FLEET = r"""
    UPDATE runs SET worker = regexp_replace(worker, '.*(-\d+-\w+)$', 'host\1');
    UPDATE effects SET sender = regexp_replace(sender, '.*(-\d+-\w+)$', 'host\1');
    DELETE FROM workers;
    DELETE FROM claimers;
"""


def sqlite(binary: Path, folder: Path) -> bytes:
    runs.fill(Workplace(binary, folder, str(folder / "store")))
    database = sqlite3.connect(folder / "store/stepwell.db", isolation_level=None)
    database.executescript(f"{ANONYMISE} VACUUM;")
    check_anonymous("\n".join(database.iterdump()))
    database.close()
    return gzip.compress((folder / "store/stepwell.db").read_bytes(), mtime=0)


def postgres(binary: Path, folder: Path, script: Path) -> bytes:
    programs = Path(subprocess.check_output([script, "programs"], text=True).strip())
    pipe = subprocess.PIPE
    with subprocess.Popen([script, "serve"], stdin=pipe, stdout=pipe, text=True) as server:
        url = next(iter(server.stdout or [])).strip() + "/postgres"
        runs.fill(Workplace(binary, folder, url))
        statements = f"SET search_path = stepwell; {ANONYMISE} {ANONYMISE_FLEET}"
        subprocess.check_call([programs / "psql", "--quiet", "--command", statements, url])
        flags = ["--inserts", "--no-owner", "--no-privileges", "--schema=stepwell"]
        dump = subprocess.check_output([programs / "pg_dump", *flags, url], text=True)
    # Comments, psql's own commands, and a setting that older servers lack.
    dump = re.sub(r"(?m)^(--|\\(un)?restrict |SET transaction_timeout).*\n", "", dump)
    check_anonymous(dump)
    return gzip.compress(dump.encode(), mtime=0)


def check_anonymous(text: str) -> None:
    for word in [socket.gethostname(), str(Path.home()), str(Path.cwd())]:
        if found := re.search(rf"(?<!\w){re.escape(word)}(?!\w).{{0,80}}", text):
            raise RuntimeError(f"a fixture would tell of this machine: {found[0]}")
