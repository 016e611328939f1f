"""Leaves a run in each state. Those that a worker would take come last."""

from workplace import Workplace, await_note, finish

NOTHING: dict[str, object] = {"script": {"ops": []}}


def fill(place: Workplace) -> None:
    stop_jobs(place)
    stop_later(place)
    stop_scripts(place)
    files = [{"write": ["orphan.txt", "a"]}, {"append": ["orphan.txt", "b"]}]
    script = {"ops": [*files, post("orphan|{now} {random}", "keyed")]}
    place.kill_at_send("|", "probe.toml", "orphan", {"script": script})
    place.kill_at_send("/charges/", "job.toml", "charging", job("charging", order="2026/7"))
    place.kill_at_send("|", "later.toml", "confirmed", {"items": [], "confirmed": True})
    finish(place.start("job.toml", "queued", job("queued"), "--detach"))


def job(name: str, order: str = "7", word: str = "a/b.c") -> object:
    return {"id": name, "order": order, "word": word}


def post(body: str, grant: str = "api") -> object:
    return {"http-ok": ["POST", f"http://{grant}.grant/x", body]}


def stop_jobs(place: Workplace) -> None:
    finish(place.start("job.toml", "done", job("done", order="2026/7", word="-n")))
    finish(place.start("job.toml", "lost", job("lost")), 5)
    finish(place.start("job.toml", "missing", job("missing")), 1)
    finish(place.start("job.toml", "unbegun", job("unbegun", order="2026/7"), "--detach"))
    place.act("pause unbegun")
    for lane in ["charge", "say", "write", "append", "agent", "note"]:
        place.act(f"lane pause job/{lane}")
        run = place.start("job.toml", f"at-{lane}", job(f"at-{lane}"))
        await_note(run, "waiting for its lane")
        place.act(f"pause at-{lane}")
        finish(run, 3)
        place.act(f"lane resume job/{lane}")


def listener(name: str) -> object:
    lease = {"in-round": [0, {"hold": ["lock", 1, True]}]}
    ops = [post(name + " {round} {wake}"), lease]
    return {"script": {"ops": ops, "rounds": 2, "signals": ["go"]}}


def stop_scripts(place: Workplace) -> None:
    paused = place.start("probe.toml", "paused", listener("paused"))
    await_note(paused, "waiting for the signal")
    place.act("pause paused")
    finish(paused, 3)
    place.act("signal paused go 1 --id first")

    doubtful = {"script": {"ops": [post("doubtful|{now} {random}")]}}
    place.kill_at_send("|", "probe.toml", "doubtful", doubtful)
    place.act("resume doubtful", 5)
    thirsty = {"script": {"ops": [post("thirsty"), {"spin": 20_000_000}]}}
    finish(place.start("probe.toml", "thirsty", thirsty), 5)

    finish(place.start("probe.toml", "undone", NOTHING))
    undo = place.spawn("undo undone")
    await_note(undo, "waiting for the signal")
    place.act("pause undone")
    finish(undo, 3)

    place.act("lane pause plan/held")
    asleep = {"ops": [post("asleep {round}")], "rounds": 2, "sleep_ms": 90_000}
    for name, given in [
        ("listening", listener("listening")),
        ("unapproved", NOTHING | {"approve": True}),
        ("held", NOTHING | {"hold": True}),
        ("asleep", {"script": asleep}),
        ("calling", NOTHING | {"call": True}),
        ("second", NOTHING | {"call": True}),
    ]:
        finish(place.start("probe.toml", name, given, "--detach"))
        place.act("worker --until-idle")


def stop_later(place: Workplace) -> None:
    for name, given in [("script", True), ("items", ["a", "b", "c", "d"]), ("payout", True)]:
        finish(place.start("later.toml", name, {"items": [], name: given}, "--detach"))
    place.act("worker --until-idle")
    place.act("approve items items/0")
    place.act("worker --until-idle")
    place.act("schedule set nightly later.toml --cron '0 3 * * *' --input '{\"items\":[]}'")
    place.act("schedule pause nightly")
    place.act("token add ci --role starter --plan later")
