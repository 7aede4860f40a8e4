"""The doctor must not cry wolf. Run this through `scripts/interop`, which gives it a scratch home.

Hermes lives a seeded week of ordinary days, with a snapshot after each, and nothing may be found.
Then it prunes all old chats at once, and that must be.
"""

import importlib
import logging
import os
import random
import shutil
import sqlite3
import sys
import time
from contextlib import closing

from differential import ROOT, STORE, apart, statekeep
from history import played

DAY = 86_400
CONFIG = "sessions:\n  auto_prune: true\n  retention_days: 90\n"


def age(seconds: float, sessions: str) -> None:
    """Moves the sessions whose ids are like this into the past."""
    with closing(sqlite3.connect(STORE, isolation_level=None)) as db:
        for table, key in (("sessions", "id"), ("messages", "session_id")):
            names = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
            times = {"timestamp", "started_at", "ended_at", "last_activity_at"}
            for name in times.intersection(names):
                change = f"UPDATE {table} SET {name} = {name} - ? WHERE {key} LIKE ?"
                db.execute(change, [seconds, sessions])


def old_chats(seed: int) -> None:
    """Chats of which a few come of age on each of the next days."""
    db = importlib.import_module("hermes_state").SessionDB(STORE)
    rng = random.Random(seed)
    for number in range(40):
        session = f"old{number}"
        db.create_session(session, "cli")
        # Under 500 in all: a message that `age` has moved is one that no snapshot has.
        for line in range(rng.choice([2, 4, 8, 16])):
            db.append_message(session, ("user", "assistant")[line % 2], f"line {line}")
        db.end_session(session, "cli_close")
        age(rng.uniform(75, 89.9) * DAY, session)
    db.close()


def chores(seed: str) -> None:
    """Edits the memories, and may delete a chat."""
    rng = random.Random(seed)
    memory = importlib.import_module("tools.memory_tool").MemoryStore()
    memory.load_from_disk()
    for number in range(rng.randint(1, 4)):
        fact, known = f"Fact {number} of {seed}.", list(memory.memory_entries)
        if len(known) < 3 or rng.random() < 0.4:
            memory.add("memory", fact)
        elif number < 2 and rng.random() < 0.5:
            memory.remove("memory", rng.choice(known))
        else:
            memory.replace("memory", rng.choice(known), fact)
    db = importlib.import_module("hermes_state").SessionDB(STORE)
    db.delete_session(f"old{rng.randrange(60)}")
    db.close()


def prune(days: int) -> int:
    db = importlib.import_module("hermes_state").SessionDB(STORE)
    done = db.maybe_auto_prune_and_vacuum(retention_days=days, min_interval_hours=0)
    db.close()
    return int(done["pruned"])


def week(seed: int) -> int:
    """Returns how many chats were pruned in it."""
    shutil.rmtree(ROOT, ignore_errors=True)
    ROOT.mkdir()
    (ROOT / "config.yaml").write_text(CONFIG)
    apart(old_chats, seed)
    statekeep("backup")
    sessions: list[str] = []
    pruned = 0
    for day in range(7):
        token = statekeep("guard", "begin")["token"] if day % 3 == 2 else None
        age(DAY, "old%")
        _, sessions = apart(played, STORE, f"day{day}of{seed}", 8, sessions, 90)
        apart(chores, f"day {day} of {seed}")
        pruned += apart(prune, 90)
        # Each of these fails on a finding of loss.
        findings = (
            statekeep("guard", "finish", token)["profiles"][0]["mended"]
            if token
            else []
        )
        # A history may archive a chat and go on with it, which does hide it.
        found = statekeep("doctor", "--deep")["findings"]
        findings += [it for it in found if it["kind"] != "hidden-chat"]
        findings += statekeep("backup").get("losses", [])
        statekeep("status")
        if findings:
            raise RuntimeError(f"day {day}: {findings}")
    return pruned


def main() -> None:
    logging.disable()
    count, pruned, began = int(os.environ["WEEKS"]), 0, time.monotonic()
    for module in ("hermes_state", "tools.memory_tool"):
        importlib.import_module(module)
    for seed in range(count):
        try:
            pruned += week(seed)
        except RuntimeError as error:
            sys.exit(f"FAILED: seed {seed}: {error}")
    apart(prune, 30)
    if not statekeep("backup").get("losses"):
        sys.exit("FAILED: the loss of all old chats went unseen")
    seconds = time.monotonic() - began
    print(f"{count} weeks, {pruned} chats pruned, and no finding ({seconds:.0f} s)")


if __name__ == "__main__":
    main()
