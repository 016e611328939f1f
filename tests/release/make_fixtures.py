"""Makes the fixtures of a release, in `tests/fixtures/VERSION`."""

import argparse
import gzip
import json
import re
import shutil
import subprocess
from pathlib import Path

import stores
import tour
from workplace import Workplace

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parent.parent
# A plan is stored with its path, which must say nothing of who made the fixture.
SCRATCH = Path("/tmp/stepwell-fixture")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the release's stepwell")
    parser.add_argument("commit", help="the commit that it was built from")
    arguments = parser.parse_args()
    binary = arguments.binary.resolve()
    version = subprocess.check_output([binary, "--version"], text=True).split()[-1]
    fixtures = REPOSITORY / "tests/fixtures" / version
    if fixtures.exists():
        parser.error(f"{fixtures} is there already, and a release's fixtures never change")
    SCRATCH.mkdir()
    try:
        shutil.copytree(make(binary, arguments.commit), fixtures)
    finally:
        shutil.rmtree(SCRATCH)


def make(binary: Path, commit: str) -> Path:
    source, made = SCRATCH / "source", SCRATCH / "made"
    source.mkdir()
    archive = subprocess.check_output(["git", "-C", REPOSITORY, "archive", commit])
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)

    copy_examples(source, made / "examples")
    shutil.copytree(HERE, made / "plans", ignore=lambda _, names: not_plans(names))
    for project, folder in [
        ("tests/plugins/probe", "plans"),
        ("plugins/forge", "examples"),
        ("plugins/migrate", "examples"),
    ]:
        out = made / folder / f"{Path(project).name}.wasm"
        subprocess.check_call([source / "plugins/std/build-anonymous", binary, project, out])

    drop_fragments(binary, made / "examples")

    def fresh(name: str) -> Path:
        return shutil.copytree(made / "plans", SCRATCH / name)

    (made / "sqlite.db.gz").write_bytes(stores.sqlite(binary, fresh("sqlite")))
    dump = stores.postgres(binary, fresh("postgres"), REPOSITORY / "tests/postgres")
    (made / "postgres.sql.gz").write_bytes(dump)
    # The runs of both stores have left the same files.
    shutil.copytree(SCRATCH / "sqlite/files", made / "files")

    place = Workplace(binary, fresh("tour"), str(SCRATCH / "tour/store"))
    stops = tour.record(place, source / "tests/plugins/hasher")
    recorded = "".join(json.dumps(stop) + "\n" for stop in stops)
    stores.check_anonymous(recorded)
    (made / "json.jsonl.gz").write_bytes(gzip.compress(recorded.encode(), mtime=0))
    return made


def not_plans(names: list[str]) -> list[str]:
    return [name for name in names if not name.endswith((".toml", ".ts"))]


def copy_examples(source: Path, examples: Path) -> None:
    """The examples' plans, and each block of TOML in the manual as `PAGE-N.toml`."""
    examples.mkdir(parents=True)
    for script in source.glob("examples/*/*.ts"):
        shutil.copy(script, examples)
    for plan in [*source.glob("plugins/*/*.toml"), *source.glob("examples/*/*.toml")]:
        if plan.name != "Cargo.toml":
            shutil.copy(plan, examples / f"{plan.parent.name}-{plan.name}")
    for page in [source / "README.md", *source.glob("docs/*.md")]:
        blocks = re.findall(r"(?ms)^```toml\n(.*?)^```", page.read_text())
        for number, block in enumerate(blocks, 1):
            (examples / f"{page.stem.lower()}-{number}.toml").write_text(block)


def drop_fragments(binary: Path, examples: Path) -> None:
    """Keeps the plans that pass `check` as they are. One with a server would start it."""
    place = Workplace(binary, examples, str(SCRATCH / "unused"))
    for plan in examples.glob("*.toml"):
        if "[servers." in plan.read_text() or not place.succeeds(f"check {plan.name}"):
            plan.unlink()
    shutil.rmtree(place.environment["STEPWELL_CACHE_DIR"])


if __name__ == "__main__":
    main()
