"""Random histories, played by Hermes's own code, and what Hermes then sees of them."""

import importlib
import inspect
import random
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

WORDS = ["zeppelin", "quokka", "axolotl", "über", "东京塔", "ok"]
# Only an SQLite that reads on past a NUL indexes this.
BEHIND_A_NUL = "富士山"
# Marks in the log a retry of a chat's only turn, which keeps nothing.
FROM_NOTHING = " from nothing"


@contextmanager
def hermes(store: Path) -> Iterator[Any]:
    """A store, opened by Hermes's own code."""
    with closing(importlib.import_module("hermes_state").SessionDB(store)) as db:
        yield db


class Player:
    """Does what a user and an agent do. Each step uses the way that this release has."""

    def __init__(self, db: Any, seed: str, kept_days: int) -> None:
        self.db = db
        self.seed = seed
        self.kept_days = kept_days
        self.random = random.Random(seed)
        self.log: list[str] = []

    def play(self, steps: int, sessions: list[str]) -> None:
        """Takes so many steps in `sessions`, which it keeps up to date."""
        often = [*[self.chat] * 6, self.retry, self.undo]
        others = [self.image, self.tool, self.compact, self.edit, self.retry, self.undo]
        rare = [self.pin, self.name, self.goal, self.end]
        for _ in range(steps):
            luck = self.random.random()
            if not sessions or luck < 0.1:
                sessions.append(self.begin())
                continue
            session = self.random.choice(sessions)
            if luck < 0.12:
                self.log.append(f"delete {session}")
                self.db.delete_session(session)
            elif luck < 0.13:
                self.log.append("prune")
                self.db.prune_sessions(older_than_days=self.kept_days)
            elif luck < 0.16:
                self.db.end_session(session, "compression")
                sessions[sessions.index(session)] = self.begin(session)
            else:
                step = self.random.choice(often + others + rare)
                self.log.append(f"{step.__name__} {session}")
                step(session)
            sessions[:] = filter(self.db.get_session, sessions)

    def begin(self, parent: str | None = None) -> str:
        session = f"{self.seed}-{len(self.log)}"
        self.log.append(f"begin {session} after {parent}")
        self.db.create_session(session, "cli", parent_session_id=parent)
        self.chat(session)
        return session

    def text(self) -> str:
        return " ".join(self.random.choices(WORDS, k=self.random.randint(1, 4)))

    def turn(self, session: str, prompt: Any) -> None:
        self.db.reopen_session(session)
        self.db.append_message(session, "user", prompt)
        self.db.append_message(session, "assistant", self.text())

    def chat(self, session: str) -> None:
        self.turn(session, self.text())

    def image(self, session: str) -> None:
        image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}
        self.turn(session, [{"type": "text", "text": self.text()}, image])

    def tool(self, session: str) -> None:
        name = f"call-{self.seed}-{len(self.log)}"
        call = {"id": name, "function": {"name": "terminal", "arguments": "{}"}}
        output = f"{self.text()}\0\0{BEHIND_A_NUL} " * self.random.choice([1, 900])
        self.db.append_message(session, "user", self.text())
        self.db.append_message(session, "assistant", "", tool_calls=[call])
        self.db.append_message(
            session, "tool", output, tool_name="terminal", tool_call_id=name
        )
        self.db.append_message(session, "assistant", self.text())

    def split(self, session: str) -> tuple[list[Any], list[Any]]:
        """The conversation before its last prompt, and from there on."""
        said = self.db.get_messages_as_conversation(session)
        last = max(at for at, one in enumerate(said) if one["role"] == "user")
        return said[:last], said[last:]

    def last_prompt(self, session: str) -> int:
        rows = self.db.get_messages(session)
        return int(max(row["id"] for row in rows if row["role"] == "user"))

    def compact(self, session: str) -> None:
        summary = [
            {"role": "user", "content": f"summary {len(self.log)} {self.text()}"},
            {"role": "assistant", "content": "noted"},
        ]
        compact = getattr(self.db, "archive_and_compact", self.db.replace_messages)
        compact(session, summary + self.split(session)[1])

    def undo(self, session: str) -> None:
        before, _ = self.split(session)
        if before and hasattr(self.db, "rewind_to_message"):
            self.db.rewind_to_message(session, self.last_prompt(session))
        elif before:
            self.db.replace_messages(session, before)

    def retry(self, session: str) -> None:
        before, last = self.split(session)
        known = inspect.signature(self.db.replace_messages).parameters
        way = self.random.choice(["active_only", "archive_dropped", "all"])
        if not before:
            self.log[-1] += FROM_NOTHING
        self.db.replace_messages(
            session, before, **({way: True} if way in known else {})
        )
        self.turn(session, last[0]["content"])

    def edit(self, session: str) -> None:
        text = f"edited {len(self.log)} {self.text()}"
        if hasattr(self.db, "set_user_message_content"):
            self.db.set_user_message_content(session, self.last_prompt(session), text)
        elif before := self.split(session)[0]:
            self.db.replace_messages(session, before)
            self.turn(session, text)

    def pin(self, session: str) -> None:
        setter = self.random.choice(["set_session_pinned", "set_session_archived"])
        if hasattr(self.db, setter):
            getattr(self.db, setter)(session, True)

    def name(self, session: str) -> None:
        self.db.set_session_title(session, f"Title {self.seed} {len(self.log)}")

    def goal(self, session: str) -> None:
        self.db.set_meta(f"goal:{session}", f'{{"goal": "{self.text()}"}}')
        if hasattr(self.db, "update_session_tool_names"):
            self.db.update_session_tool_names(session, [self.text()])

    def end(self, session: str) -> None:
        self.db.end_session(session, "cli_close")


def played(
    store: Path, seed: str, steps: int, sessions: list[str], kept_days: int = 0
) -> tuple[list[str], list[str]]:
    """Plays a history. Returns its log, and the sessions that can go on."""
    with hermes(store) as db:
        player = Player(db, seed, kept_days)
        player.play(steps, sessions)
    return player.log, sessions


def sessions_in(store: Path) -> list[str]:
    with closing(sqlite3.connect(store)) as db:
        return [row[0] for row in db.execute("SELECT id FROM sessions ORDER BY id")]


def seen(store: Path, sessions: list[str], words: list[str]) -> dict[str, Any]:
    """What Hermes loads and finds of these sessions, and what its SQLite says of the store."""
    view: dict[str, Any] = {}
    with hermes(store) as db:
        for session in sessions:
            row = db.get_session(session) or {}
            for key in ("pinned", "archived", "title", "end_reason", "tool_names"):
                view[f"{key} of {session}"] = row.get(key)
            view[f"goal of {session}"] = db.get_meta(f"goal:{session}")
            view[f"context of {session}"] = [
                [one.get(key) for key in ("role", "content", "tool_calls")]
                for one in db.get_messages_as_conversation(session)
            ]
        for word in words:
            hits = db.search_messages(word, limit=10_000)
            places = [(hit["session_id"], hit["role"]) for hit in hits]
            view[f"hits for {word}"] = sorted(it for it in places if it[0] in sessions)
    with closing(sqlite3.connect(store, isolation_level=None)) as raw:
        view["integrity"] = raw.execute("PRAGMA integrity_check").fetchall()
        for index in ("messages_fts", "messages_fts_trigram"):
            try:
                raw.execute(
                    f"INSERT INTO {index}({index}, rank) VALUES ('integrity-check', 1)"
                )
            except sqlite3.DatabaseError as error:
                view[f"strict check of {index}"] = str(error)
    return view
