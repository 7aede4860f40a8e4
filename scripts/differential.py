"""The differential test. Run it through `scripts/differential`, which gives it a scratch home.

Hermes plays a random history. One copy of its store is left undisturbed, and one of our commands
runs on the other. Hermes must then load, search and extend each conversation alike in both.
"""

import importlib
import json
import logging
import multiprocessing
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from history import BEHIND_A_NUL, FROM_NOTHING, WORDS, played, seen, sessions_in

ROOT = Path(os.environ["HERMES_HOME"])
STORE = ROOT / "state.db"
EARLY = ROOT.parent / "early.db"
UNDISTURBED = ROOT.parent / "undisturbed" / "state.db"


def statekeep(*words: str | Path) -> Any:
    environment = {k: v for k, v in os.environ.items() if k != "LD_PRELOAD"}
    command = [sys.argv[1], "--json", *words]
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise RuntimeError(f"{words} exited {done.returncode}: {done.stdout}")
    return json.loads(done.stdout)


def apart(work: Callable[..., Any], *arguments: Any) -> Any:
    """Runs Hermes in a child, since some releases keep a store open until they exit."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(work, *arguments).result()


def copy(source: Path, target: Path) -> None:
    """Copies a store that nobody has open, as a careless update would."""
    with closing(sqlite3.connect(source)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    for suffix in ("-wal", "-shm"):
        Path(f"{target}{suffix}").unlink(missing_ok=True)
    shutil.copyfile(source, target)


def sql(statement: str) -> Any:
    with closing(sqlite3.connect(STORE, isolation_level=None)) as db:
        return db.execute(statement).fetchone()


def shows_a_rollback() -> bool:
    """Whether the store's ids are behind the undisturbed one's, or one holds another message."""
    with closing(sqlite3.connect(STORE)) as db:
        db.execute("ATTACH ? AS later", [str(UNDISTURBED)])
        signs = db.execute(
            """SELECT 1 FROM main.sqlite_sequence a JOIN later.sqlite_sequence b USING (name)
               WHERE name = 'messages' AND a.seq < b.seq
               UNION SELECT 1 FROM main.messages a JOIN later.messages b USING (id)
               WHERE a.session_id != b.session_id"""
        )
        return bool(signs.fetchall())


class Trial:
    """One history. The methods in `MISHAPS` are the things that may befall it."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.log: list[str] = []
        self.open: list[str] = []
        self.limits: list[str] = []
        self.words = [*WORDS, BEHIND_A_NUL]
        for folder in (ROOT, UNDISTURBED.parent):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        lengths = random.Random(seed)
        self.play(STORE, "early", lengths.randint(1, 25), self.open)
        copy(STORE, EARLY)
        self.early_snapshot = statekeep("backup")["snapshots"][0]["id"]
        self.play(STORE, "late", lengths.randint(1, 25), self.open)
        # With no newer message at all, nothing would show which store is the later one.
        self.play(STORE, "last", 1, [])
        copy(STORE, UNDISTURBED)

    def play(self, store: Path, part: str, steps: int, sessions: list[str]) -> None:
        log, sessions[:] = apart(played, store, f"{part}{self.seed}", steps, sessions)
        self.log += [f"-- {part}", *log]

    def guard(self) -> None:
        statekeep("guard", "--", "true")

    def reindex(self) -> None:
        statekeep("db", "reindex")

    def scrambled_index(self) -> None:
        sql("UPDATE messages_fts_trigram_data SET block = x'ffff' WHERE id = 10")
        statekeep("db", "repair")

    def dropped_index(self) -> None:
        sql("DROP TABLE messages_fts_trigram")
        statekeep("db", "repair")
        self.words.remove(BEHIND_A_NUL)

    def salvage(self) -> None:
        statekeep("db", "salvage", STORE, "--output", ROOT / "new.db")
        copy(ROOT / "new.db", STORE)

    def rollback(self) -> None:
        token = statekeep("guard", "begin")["token"]
        copy(EARLY, STORE)
        statekeep("guard", "finish", token)

    def rollback_and_new_chats(self) -> None:
        token = statekeep("guard", "begin")["token"]
        copy(EARLY, STORE)
        self.play(STORE, "new", 3, [])
        if not shows_a_rollback():
            # To the guard this is a deletion. So play it again, after a chat that stays.
            self.limits.append("new chats erased the signs of the rollback")
            copy(EARLY, STORE)
            for store in (STORE, UNDISTURBED):
                self.play(store, "sign", 1, [])
            self.play(STORE, "new", 3, [])
        self.play(UNDISTURBED, "new", 3, [])
        statekeep("guard", "finish", token)

    def merge_of_an_ancestor(self) -> None:
        statekeep("snapshot", "restore", self.early_snapshot, "--merge", "--yes")

    def merge_of_a_descendant(self) -> None:
        copy(EARLY, STORE)
        statekeep("sessions", "merge", UNDISTURBED, "--yes")
        again = statekeep("sessions", "merge", UNDISTURBED, "--yes")
        if again["set_aside"]:
            raise RuntimeError(f"a second merge changed the store: {again}")
        self.words.remove(BEHIND_A_NUL)

    def restore(self) -> None:
        snapshot = statekeep("backup")["snapshots"][0]["id"]
        self.play(STORE, "undone", 10, list(self.open))
        statekeep("snapshot", "restore", snapshot, "--yes")

    def is_taken_for_a_loss(self, session: str) -> bool:
        """Whether a chat of which a retry kept nothing has just its old turns back, before the new."""
        late = self.log[self.log.index("-- late") : self.log.index("-- last")]
        if f"retry {session}{FROM_NOTHING}" not in late:
            return False
        old, new, got = (
            apart(seen, store, [session], [])[f"context of {session}"]
            for store in (EARLY, UNDISTURBED, STORE)
        )
        # A retry of the very turn that the earlier store ends with must be recognised.
        prompts = [said for said in old if said[0] == "user"]
        # Later turns may be there still, as undone ones, and then do not come back.
        ways = [old[:count] + new for count in range(1, len(old) + 1)]
        return prompts != new[:1] and got in ways

    def differences(self, is_merged: bool) -> list[str]:
        """A merge brings deleted sessions back, so only the others are compared."""
        found = []
        unknowable = [
            session
            for session in sessions_in(UNDISTURBED)
            if is_merged and self.is_taken_for_a_loss(session)
        ]
        self.limits += [
            f"nothing remained of {it}, so it came back" for it in unknowable
        ]
        self.open = [it for it in self.open if it not in unknowable]
        for when in ("at once", "after going on"):
            sessions = [it for it in sessions_in(UNDISTURBED) if it not in unknowable]
            got, wanted = (
                apart(seen, store, sessions, self.words)
                for store in (STORE, UNDISTURBED)
            )
            for key in sorted({*got, *wanted}):
                # Hermes 0.21 cuts long tool output short in its index, which then fails the
                # strict check. A rebuilt one may be the better of the two.
                # And one that was rolled back has the earlier store's index.
                is_hermess = key == "strict check of messages_fts" and (
                    key not in got or key in apart(seen, EARLY, [], [])
                )
                if got.get(key) != wanted.get(key) and not is_hermess:
                    shown = f"{got.get(key)!s:.600}\n    not {wanted.get(key)!s:.600}"
                    found.append(f"{when}, {key}: {shown}")
            if found or when != "at once":
                break
            for store in (STORE, UNDISTURBED):
                self.play(store, "more", 12, list(self.open))
        return found


MISHAPS: list[Callable[[Trial], None]] = [
    Trial.guard,
    Trial.rollback,
    Trial.merge_of_an_ancestor,
    Trial.reindex,
    Trial.rollback_and_new_chats,
    Trial.merge_of_a_descendant,
    Trial.scrambled_index,
    Trial.salvage,
    Trial.rollback,
    Trial.dropped_index,
    Trial.restore,
]
MERGES = [
    Trial.rollback,
    Trial.rollback_and_new_chats,
    Trial.merge_of_an_ancestor,
    Trial.merge_of_a_descendant,
]


def main() -> None:
    first, count = int(sys.argv[2]), int(sys.argv[3])
    if sys.argv[4:] not in ([], [sqlite3.sqlite_version]):
        sys.exit(f"this Python has SQLite {sqlite3.sqlite_version} built in")
    logging.disable()
    # Once, and not in every child.
    importlib.import_module("hermes_state")
    failed = 0
    for seed in range(first, first + count):
        trial, mishap = Trial(seed), MISHAPS[seed % len(MISHAPS)]
        try:
            mishap(trial)
            differences = trial.differences(mishap in MERGES)
        except (RuntimeError, sqlite3.Error) as error:
            differences = [repr(error)]
        for limit in trial.limits:
            print(f"known limit: seed {seed}, {mishap.__name__}: {limit}")
        if differences:
            failed += 1
            print(f"FAILED: seed {seed}, {mishap.__name__}", *differences, sep="\n  ")
            print("  history:", "; ".join(trial.log))
    print(
        f"SQLite {sqlite3.sqlite_version}: {count - failed} of {count} histories agree"
    )
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
