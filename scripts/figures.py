"""One section of the performance page. Run this through `scripts/figures`, for a scratch home."""

import importlib
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from subprocess import PIPE

ROOT = Path(os.environ["HERMES_HOME"])
STORE = ROOT / "state.db"
MEGABYTES = int(os.environ["MEGABYTES"])
ROUNDS = range(int(os.environ["ROUNDS"]))
PASSWORDS = {"STATEKEEP_PASSWORD": "figures", "RESTIC_PASSWORD": "figures"}


@dataclass
class Run:
    seconds: float
    megabytes: float
    locked: float
    output: str


def is_write_locked() -> bool:
    """Asks the kernel, since a process that opened the store would count as its holder."""
    try:
        inode = os.stat(f"{STORE}-shm").st_ino
    except FileNotFoundError:
        return False
    locks = (line.split() for line in Path("/proc/locks").read_text().splitlines())
    # SQLite's writer locks byte 120 of that file.
    return any(
        "WRITE" in lock
        and lock[-3].endswith(f":{inode}")
        and int(lock[-2]) <= 120 <= int(lock[-1])
        for lock in locks
    )


def run(*command: str | Path) -> Run:
    with tempfile.TemporaryFile("w+") as output:
        started = free = time.perf_counter()
        child = subprocess.Popen(command, stdout=output, env=os.environ | PASSWORDS)
        locked = 0.0
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            if is_write_locked():
                locked = max(locked, time.perf_counter() - free)
            else:
                free = time.perf_counter()
            time.sleep(0.01)
        seconds = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(ended[1])
        output.seek(0)
        assert child.returncode == 0, (command, output.read())
        return Run(seconds, ended[2].ru_maxrss * 1024 / 1e6, locked, output.read())


def ours(command: str) -> Run:
    return run(os.environ["STATEKEEP"], "--quiet", *command.split())


def peer_command(name: str) -> list[str]:
    library = f"LD_PRELOAD={os.environ['SQLITE_LIBRARY']}"
    return ["env", library, sys.executable, "-B", "scripts/peers.py", name, str(STORE)]


def peer(name: str) -> Run:
    done = run(*peer_command(name))
    return replace(done, seconds=float(done.output))


def generated(layout: str, megabytes: int) -> Path:
    shape = [layout, str(megabytes), str(megabytes * 6), "25"]
    return Path(
        run("target/release/examples/store", "target/tmp/stores", *shape).output.strip()
    )


def fresh(store: Path) -> None:
    """A home with only a flushed copy of this store, which stays in the page cache."""
    for entry in Path.home().iterdir():
        if entry.is_dir():
            shutil.rmtree(entry)
    ROOT.mkdir()
    shutil.copyfile(store, STORE)
    os.sync()


def changed(store: Path, change: str) -> Path:
    fresh(store)
    peer(change)
    return STORE.rename(Path.home() / f"{change}.db")


def size(path: Path) -> float:
    return (
        sum(it.stat().st_size for it in [path, *path.rglob("*")] if it.is_file()) / 1e6
    )


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def head(*cells: object) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def figure(values: Iterable[float]) -> str:
    value = median(values)
    return f"{value:.{2 if value < 1 else 1 if value < 100 else 0}f}"


def compare(name: str, cases: Sequence[tuple[str, str, Path]]) -> None:
    head(
        "Command",
        name,
        "Theirs, s",
        "Ours, s",
        "Ratio",
        "Their lock",
        "Our lock",
        "Our memory",
    )
    for command, other, store in cases:
        mine, theirs = [], []
        for _ in ROUNDS:
            fresh(store)
            theirs.append(peer(other))
            fresh(store)
            mine.append(ours(command))
        ratio = median(it.seconds for it in theirs) / median(it.seconds for it in mine)
        times = [figure(it.seconds for it in runs) for runs in (theirs, mine)]
        locks = [figure(it.locked for it in runs) for runs in (theirs, mine)]
        memory = f"{max(it.megabytes for it in mine):.0f} MB"
        row(f"`{command}`", other, *times, f"{ratio:.1f}", *locks, memory)


def against_sqlite() -> None:
    store = generated("external", MEGABYTES)
    print(f"A store of {size(store):.0f} MB")
    cases = [
        ("db check", "integrity-check", store),
        ("db check --deep", "deep-check", store),
        ("db reindex --yes", "rebuild", store),
        ("backup", "checked-backup", store),
    ]
    compare("SQLite", cases)


def hermes_store() -> Path:
    # Hermes adds its own indexes and triggers when it first opens a store.
    return changed(generated("inline", MEGABYTES), "hermes-open")


def against_hermes() -> None:
    store = hermes_store()
    print(f"A store of {size(store):.0f} MB")
    cases = [
        ("db check", "hermes-probe", store),
        ("db reindex --yes", "hermes-rebuild", store),
        ("db repair --yes", "hermes-repair", changed(store, "scramble")),
        ("db compact --yes", "hermes-optimize", changed(store, "prune")),
    ]
    compare("Hermes", cases)


def beside_hermes() -> None:
    store = hermes_store()
    head("Command", "Seconds", "Messages", "The slowest, s")
    for command in ("db check --deep", "backup", "db reindex --yes"):
        seconds, waits = [], []
        for _ in ROUNDS:
            fresh(store)
            with subprocess.Popen(
                peer_command("hermes-append"), stdin=PIPE, stdout=PIPE, text=True
            ) as hermes:
                assert hermes.stdout and hermes.stdout.readline()
                seconds.append(ours(command).seconds)
                # The last line is the time of the whole.
                waits += hermes.communicate()[0].split()[:-1]
            assert hermes.returncode == 0
        slowest = max(map(float, waits))
        row(f"`{command}`", figure(seconds), len(waits), figure([slowest]))


def long_messages() -> None:
    commands = ("db reindex --yes", "db check --deep")
    head("The message", "Layout", *commands)
    for change, layout in (
        ("long-words", "external"),
        ("long-words", "inline"),
        ("long-letter", "external"),
    ):
        fresh(generated(layout, 10))
        peer(change)
        peaks = [figure(ours(it).megabytes for _ in ROUNDS) for it in commands]
        row(change, layout, *(f"{it} MB" for it in peaks))


def hourly() -> None:
    mine, theirs = Path.home() / "ours", Path.home() / "theirs"

    def back_up() -> list[float]:
        before = size(mine), size(theirs)
        done = ours(f"backup --to {mine}")
        copy = peer("backup")
        sent = run("restic", "--repo", theirs, "backup", Path.home() / "copy")
        return [
            *(size(mine) - before[0], size(theirs) - before[1]),
            *(done.seconds, copy.seconds + sent.seconds),
            *(done.megabytes, sent.megabytes),
        ]

    first, hours = [], []
    for _ in ROUNDS:
        fresh(generated("external", MEGABYTES))
        ours(f"repo init {mine}")
        run("restic", "--repo", theirs, "init")
        # As a gateway would have it: open, with its newest commits in the WAL.
        with closing(sqlite3.connect(STORE)) as db:
            db.execute("SELECT count(*) FROM sessions").fetchall()
            first.append(back_up())
            for _ in range(3):
                peer("chat")
                hours.append(back_up())
    head("", "statekeep", "`.backup` and restic")
    for name, runs in (("The first backup", first), ("An hour later", hours)):
        figures = [figure(column) for column in zip(*runs, strict=True)]
        for at, unit in enumerate(("MB stored", "seconds", "MB of memory")):
            row(f"{name}: {unit}", *figures[2 * at : 2 * at + 2])


def by_size() -> None:
    repository = Path.home() / "repository"
    commands = {
        "db check": "",
        "db check --deep": "",
        "backup": "",
        "backup --to": str(repository),
        "db reindex": "--yes",
    }
    sizes: list[float] = []
    runs: dict[str, list[list[Run]]] = {command: [] for command in commands}
    for times in (1, 3, 10):
        store = generated("external", MEGABYTES * times)
        sizes.append(size(store) / 1000)
        rounds = []
        for _ in ROUNDS:
            fresh(store)
            ours(f"repo init {repository}")
            done = []
            for command, arguments in commands.items():
                done.append(ours(f"{command} {arguments}"))
                # So that the store alone fills the page cache.
                shutil.rmtree(
                    ROOT / "backups" / "statekeep" / "snapshots", ignore_errors=True
                )
            rounds.append(done)
        for command, column in zip(commands, zip(*rounds, strict=True), strict=True):
            runs[command].append(list(column))
    seconds = {
        name: [median(it.seconds for it in at) for at in all]
        for name, all in runs.items()
    }
    head(
        "Command", *(f"{it:.1f} GB" for it in sizes), "Last time ÷ first", "Most memory"
    )
    for name, times_taken in seconds.items():
        memory = f"{max(it.megabytes for at in runs[name] for it in at):.0f} MB"
        growth = f"{times_taken[-1] / times_taken[0]:.1f}"
        row(f"`{name}`", *(figure([it]) for it in times_taken), growth, memory)
    draw(sizes, seconds)


def draw(sizes: list[float], seconds: dict[str, list[float]]) -> None:
    plot = importlib.import_module("matplotlib.pyplot")
    plot.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "", "figure.figsize": (7, 4)}
    )
    for name, times in seconds.items():
        plot.plot(sizes, times, marker="o", label=name)
    plot.gca().set(xlabel="Size of the store, GB", ylabel="Seconds", xlim=0, ylim=0)
    plot.legend()
    plot.savefig("docs/sizes.svg", bbox_inches="tight", metadata={"Date": None})


SECTIONS = {
    "sqlite": against_sqlite,
    "hermes": against_hermes,
    "beside": beside_hermes,
    "hourly": hourly,
    "sizes": by_size,
    "long": long_messages,
}

if __name__ == "__main__":
    if sys.argv[1] not in SECTIONS:
        sys.exit(
            f"no section {sys.argv[1]}: choose from {', '.join(SECTIONS)} and benches"
        )
    SECTIONS[sys.argv[1]]()
