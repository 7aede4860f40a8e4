"""What SQLite and Hermes do in place of our commands, and the changes that a store needs first.

`peers.py NAME STORE` prints the seconds that the work took, without start-up and imports.
"""

import importlib
import random
import select
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

INDEXES = ("messages_fts", "messages_fts_trigram")
LONG = 200_000_000
START = "INSERT INTO sessions(id, source, started_at) VALUES (?, 'cli', ?)"
SAY = "INSERT INTO messages(session_id, role, content, timestamp) VALUES (?, ?, ?, ?)"


def sql(store: Path, script: str) -> None:
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        db.executescript(script)


def on_indexes(command: str, rank: str = "NULL") -> str:
    return "".join(
        f"INSERT INTO {it}({it}, rank) VALUES ('{command}', {rank});" for it in INDEXES
    )


def integrity_check(store: Path) -> None:
    with closing(sqlite3.connect(store)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def backup(store: Path) -> Path:
    copy = Path.home() / "copy" / store.name
    copy.parent.mkdir(exist_ok=True)
    copy.unlink(missing_ok=True)
    with (
        closing(sqlite3.connect(store)) as db,
        closing(sqlite3.connect(copy)) as target,
    ):
        db.backup(target)
    return copy


def deep_check(store: Path) -> None:
    integrity_check(store)
    sql(store, on_indexes("integrity-check", rank="1"))


def session_db(store: Path, *methods: str) -> None:
    with closing(hermes.SessionDB(store)) as db:
        for method in methods:
            assert getattr(db, method)()


def hermes_open(store: Path) -> None:
    # A generated store has too few of this table's columns for Hermes to add the rest.
    sql(store, "DROP TABLE async_delegations")
    session_db(store)


def hermes_probe(store: Path) -> None:
    assert hermes._db_opens_cleanly(store) is None


def hermes_repair(store: Path) -> None:
    assert hermes.repair_state_db_schema(store)["repaired"]


def hermes_append(store: Path) -> None:
    """Up to ten messages a second, until the input ends. Prints the seconds that each took."""
    sent = 0
    with closing(hermes.SessionDB(store)) as db:
        db.create_session("beside", "cli")
        while not select.select([sys.stdin], [], [], 0.1)[0]:
            started = time.perf_counter()
            db.append_message("beside", "user", f"meanwhile42 {sent}")
            print(time.perf_counter() - started, flush=True)
            sent += 1
    with closing(sqlite3.connect(store)) as plain:
        for index in INDEXES:
            found = f"SELECT count(*) FROM {index}('meanwhile42')"
            assert plain.execute(found).fetchone() == (sent,)


def some_words(db: sqlite3.Connection, seed: int) -> list[str]:
    sample = "SELECT group_concat(content, ' ') FROM messages WHERE id % 100 = ?"
    return list(db.execute(sample, [seed % 100]).fetchone()[0].split())


def long_message(store: Path, letter: str | None = None) -> None:
    """A message of 200 MB: that letter repeated, or else words that the store has."""
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        words = random.Random(0).choices(some_words(db, 0), k=LONG // 4)
        text = letter * LONG if letter else " ".join(words)[:LONG]
        db.execute(START, ["long", time.time()])
        db.execute(SAY, ["long", "user", text, time.time()])


def hour_of_chat(store: Path) -> None:
    """Two sessions and 40 messages, each in its own transaction, of words that the store has."""
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        (last,) = db.execute("SELECT max(id) FROM messages").fetchone()
        rng, now = random.Random(last), time.time()
        words = some_words(db, last)
        for session in (f"first_{last}", f"second_{last}"):
            db.execute(START, [session, now])
            for role, count in [
                ("user", 30),
                ("assistant", 100),
                ("tool", 4000),
                ("assistant", 300),
            ] * 5:
                db.execute(
                    SAY, [session, role, " ".join(rng.choices(words, k=count)), now]
                )


SCRAMBLE = """
    UPDATE messages_fts_data SET block = randomblob(length(block)) WHERE id > 10 AND id % 4 = 1"""
PRUNE = """
    DELETE FROM messages WHERE session_id IN (SELECT id FROM sessions WHERE rowid % 2 = 0)"""

WORK: dict[str, Callable[[Path], object]] = {
    "scramble": lambda store: sql(store, SCRAMBLE),
    "prune": lambda store: sql(store, PRUNE),
    "chat": hour_of_chat,
    "long-words": long_message,
    "long-letter": lambda store: long_message(store, "a"),
    "hermes-open": hermes_open,
    "hermes-append": hermes_append,
    "integrity-check": integrity_check,
    "deep-check": deep_check,
    "rebuild": lambda store: sql(store, on_indexes("rebuild")),
    "backup": backup,
    "checked-backup": lambda store: integrity_check(backup(store)),
    "hermes-probe": hermes_probe,
    "hermes-rebuild": lambda store: session_db(store, "rebuild_fts"),
    "hermes-repair": hermes_repair,
    "hermes-optimize": lambda store: session_db(store, "vacuum"),
}

if __name__ == "__main__":
    name, path = sys.argv[1:]
    if name.startswith("hermes-"):
        hermes = importlib.import_module("hermes_state")
    started = time.perf_counter()
    WORK[name](Path(path))
    print(time.perf_counter() - started)
