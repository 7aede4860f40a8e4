"""A root with five profiles is protected, removed, and restored under another path.

Real Hermes and stock restic judge. Run it through `scripts/interop`, which gives it a scratch home.
"""

import os
import shutil
import subprocess
import sys
import urllib.parse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from interop import ROOT, expect, run, say, statekeep

PROFILES = ["default", "coder", "writer", "ops", "family"]
SCRATCH = ROOT.parent
# What Hermes itself loads from the home that it is started in.
LOOK = """
from agent.prompt_builder import load_soul_md
from cron.jobs import list_jobs
from hermes_state import SessionDB
from tools.skills_tool import skills_list
db = SessionDB()
print(load_soul_md(), skills_list(), db.get_messages_as_conversation("chat"))
print(len(db.search_messages("zeppelin")), [(job["id"], job["prompt"]) for job in list_jobs()])
"""


def home(root: Path, profile: str) -> Path:
    return root if profile == "default" else root / "profiles" / profile


def become(user: Path) -> Path:
    user.mkdir(exist_ok=True)
    os.environ.update(HOME=str(user), HERMES_HOME=str(user / ".hermes"))
    return user / ".hermes"


def seen(root: Path) -> list[str]:
    looks = [
        run("env", f"HERMES_HOME={home(root, name)}", sys.executable, "-c", LOOK)
        for name in PROFILES
    ]
    return [*looks, run("hermes", "kanban", "list")]


def populate(root: Path) -> None:
    root.mkdir()
    for name in PROFILES:
        if name != "default":
            run("hermes", "profile", "create", name, "--no-skills")
        own = home(root, name)
        (own / "SOUL.md").write_text(f"You are {name}, and fond of airships.\n")
        skill = own / "skills" / f"{name}-skill" / "SKILL.md"
        skill.parent.mkdir(parents=True)
        skill.write_text(f"---\nname: {name}-skill\ndescription: Flies.\n---\nFly.\n")
        say("chat", f"a zeppelin for {name}", store=own / "state.db")
        run("hermes", "-p", name, "cron", "create", "every 1d", f"Greet {name}")
    run("hermes", "kanban", "create", "Moor the airship")


def fake_cron() -> None:
    """Keeps the schedule away from this machine's own schedulers."""
    stand_ins = SCRATCH / "bin"
    stand_ins.mkdir()
    for name, script in (("systemctl", "exit 1"), ("crontab", "cat > /dev/null")):
        (stand_ins / name).write_text(f"#!/bin/sh\n{script}\n")
        (stand_ins / name).chmod(0o700)
    os.environ["PATH"] = f"{stand_ins}:{os.environ['PATH']}"


@contextmanager
def rest_server(folder: Path) -> Iterator[str]:
    folder.mkdir()
    words = ["rclone", "serve", "restic", "--addr", "127.0.0.1:0", str(folder)]
    login = ["--user", "me", "--pass", "hunter2"]
    with subprocess.Popen(
        [*words, *login], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            line = next(it for it in server.stderr or [] if "Serving restic" in it)
            address = urllib.parse.urlparse(line.split()[-1].strip("[]"))
            yield f"rest:http://me:hunter2@{address.netloc}/"
        finally:
            server.terminate()


def main() -> None:
    fake_cron()
    old = become(SCRATCH / "old")
    populate(old)
    before = seen(old)
    words = ("airships", "coder-skill", "zeppelin for ops", "Greet family", "Moor")
    expect("Hermes shows the agent", [it in str(before) for it in words], [True] * 5)
    password = SCRATCH / "password.txt"
    password.write_text("open sesame\n")
    with rest_server(SCRATCH / "served") as rest:
        places = {
            "a folder": str(SCRATCH / "disk"),
            "rclone": f"rclone::local:{SCRATCH / 'cloud'}",
            "a REST server": rest,
        }
        for place in places.values():
            statekeep("protect", place, "--password-file", password)
        listed = str(statekeep("snapshot", "list"))
        expect("no listing shows the server's password", "hunter2" in listed, False)
        shutil.rmtree(old.parent)
        for number, (name, place) in enumerate(places.items()):
            new = become(SCRATCH / f"new-{number}")
            statekeep("restore", place, "--password-file", password)
            expect(f"and the same after a restore through {name}", seen(new), before)

    restic = ["restic", "--repo", str(SCRATCH / "cloud"), "-p", str(password)]
    run(*restic, "check", "--read-data")
    new = become(SCRATCH / "by-restic")
    for name in PROFILES:
        run(*restic, "restore", "latest", "--tag", f"profile={name}", "--target", new)
    expect("and after one by restic alone", seen(new), before)


if __name__ == "__main__":
    main()
