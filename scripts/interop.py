"""The interop suite. Run it through `scripts/interop`, which gives it a scratch home."""

import importlib
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from history import hermes

ROOT = Path(os.environ["HERMES_HOME"])
STORE = ROOT / "state.db"
STATEKEEP = sys.argv[1]


def run(*words: str | Path, status: int = 0) -> str:
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode != status:
        sys.exit(f"{words} exited {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout


def statekeep(*words: str | Path, status: int = 0) -> Any:
    return json.loads(run(STATEKEEP, "--json", *words, status=status))


def say(session: str, *contents: Any, store: Path = STORE) -> None:
    with hermes(store) as db:
        db.create_session(session, "cli")
        for content in contents:
            db.append_message(session, "user", content)


def finds(word: str, store: Path = STORE) -> int:
    with hermes(store) as db:
        return len(db.search_messages(word, limit=1000))


def sql(statement: str) -> None:
    with closing(sqlite3.connect(STORE, isolation_level=None)) as db:
        db.execute(statement)


def expect(promise: str, found: object, wanted: object) -> None:
    if found != wanted:
        sys.exit(f"FAILED: {promise}: {found!r}, not {wanted!r}")
    print(f"ok: {promise}")


def exported(path: Path) -> dict[str, list[Any]]:
    sessions = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return {s["id"]: [m["content"] for m in s["messages"]] for s in sessions}


def profiles() -> None:
    run("hermes", "profile", "create", "mybot", "--no-skills")
    say("chat", "a zeppelin", store=ROOT / "profiles/mybot/state.db")
    statekeep("profile", "rename", "mybot", "helper")
    statekeep("profile", "create", "ours")
    listed = run("hermes", "profile", "list")
    names = [name in listed for name in ("mybot", "helper", "ours")]
    expect("Hermes lists what we renamed and made", names, [False, True, True])
    store = ROOT / "profiles/helper/state.db"
    expect("and searches the renamed history", finds("zeppelin", store), 1)
    statekeep("profile", "delete", "ours", "--yes")
    expect("but not what we deleted", "ours" in run("hermes", "profile", "list"), False)


def exports() -> None:
    theirs, ours = ROOT.parent / "theirs.jsonl", ROOT.parent / "ours.jsonl"
    run("hermes", "sessions", "export", theirs)
    statekeep("sessions", "export", ours)
    expect("our export says what Hermes's does", exported(ours), exported(theirs))
    added = statekeep("sessions", "import", theirs)["added"]["messages"]
    expect("importing Hermes's export adds nothing twice", added, 0)


def repairs() -> None:
    before = finds("zeppelin")
    sql("UPDATE messages_fts_data SET block = zeroblob(length(block)) WHERE id > 10")
    statekeep("db", "check", status=3)
    statekeep("db", "repair")
    say("after repair", "a zeppelin")
    expect("Hermes writes to an index that we built", finds("zeppelin"), before + 1)

    with STORE.open("r+b") as file:
        file.write(bytes(100))
    statekeep("db", "repair")
    say("after mending", "a zeppelin")
    expect("and to a store whose header we mended", finds("zeppelin"), before + 2)


def updates() -> None:
    old = statekeep("-p", "default", "backup")["snapshots"][0]["path"]
    say("autumn", "a quokka")
    statekeep("guard", "--", "sh", "-c", ': > "$HERMES_HOME/state.db"')
    expect("Hermes reads a store that the guard restored", finds("quokka"), 1)

    token = statekeep("guard", "begin")["token"]
    run("cp", f"{old}/state.db", STORE)
    say("autumn", "another quokka")
    statekeep("guard", "finish", token)
    expect("and one that it merged after a rollback", finds("quokka"), 2)

    backup = importlib.import_module("hermes_cli.backup")
    theirs = backup.create_quick_snapshot(label="theirs")
    say("later", "a third quokka")
    undo = statekeep("snapshot", "restore", theirs, "--yes")["set_aside"]
    expect("we restore Hermes's snapshot", finds("quokka"), 2)
    run(
        "cp",
        "-R",
        ROOT / "backups/statekeep/snapshots" / undo,
        ROOT / "state-snapshots",
    )
    backup.restore_quick_snapshot(undo)
    expect("and Hermes restores ours", finds("quokka"), 3)


def main() -> None:
    ROOT.mkdir()
    say("first", *(f"zeppelin {number} über 东京塔" for number in range(40)))
    say("pictures", [{"type": "text", "text": "an axolotl"}])
    profiles()
    exports()
    repairs()
    updates()
    verdicts = {store["verdict"] for store in statekeep("doctor")["stores"]}
    expect("every store is sound at the end", verdicts, {"ok"})


if __name__ == "__main__":
    main()
