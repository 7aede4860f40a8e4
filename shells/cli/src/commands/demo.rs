//! `statekeep demo`: four incidents, played on a sample home through this very binary.

use std::fmt::Display;
use std::path::PathBuf;
use std::process;

use clap::Args;
use serde_json::{Value, json};
use statekeep::rusqlite::Connection;
use statekeep::{Error, ErrorKind, Result};
use statekeep_sample::{
    Accident, Layout, append, history, search, write_hermes_snapshot, write_home,
};

use crate::report::{Report, Status};
use crate::terminal::Tone;

#[derive(Debug, Args)]
#[command(after_help = "It never touches your own home.\n\nExample: statekeep demo /tmp/sample")]
pub struct Command {
    /// A new or empty folder to leave the sample home in [default: a temporary one]
    dir: Option<PathBuf>,
}

pub fn run(command: Command) -> Result<Report> {
    let scratch = tempfile::tempdir()?;
    let user = std::path::absolute(command.dir.as_deref().unwrap_or(scratch.path()))?;
    if user.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::new(ErrorKind::Refused, "it is not empty")
            .at(&user)
            .with_hint("name a new folder, or none"));
    }
    let root = user.join(".hermes");
    write_home(&root, Layout::External).map_err(|error| staging(error).at(&root))?;
    let mut stage = Stage {
        store: root.join("state.db"),
        root,
        user,
        report: Report::default(),
        checks: Vec::new(),
    };

    stage.stale_restore()?;
    stage.corruption()?;
    stage.rename_and_delete()?;
    stage.lost_disk()?;

    let Stage { mut report, checks, root, .. } = stage;
    let passed = checks.iter().all(|check| check["held"] == true);
    report.field("passed", passed).field("checks", checks);
    if passed {
        report.toned(Tone::Good, "All four incidents came out right.")
    } else {
        report.status(Status::Failed).toned(Tone::Bad, "Something came out wrong; see above.")
    };
    if command.dir.is_some() {
        report
            .field("home", &root)
            .line(format!("The sample home is at {}; pass it to --home.", root.display()));
    }
    Ok(report)
}

fn staging(error: impl Display) -> Error {
    Error::new(ErrorKind::Io, format!("cannot stage the demo: {error}"))
}

struct Stage {
    user: PathBuf,
    root: PathBuf,
    store: PathBuf,
    report: Report,
    checks: Vec<Value>,
}

impl Stage {
    fn stale_restore(&mut self) -> Result<()> {
        self.title(
            "1. An update meets a busy store, and then puts a months-old snapshot in its place",
        );
        let old =
            write_hermes_snapshot(&self.root, "20260718-132211-pre-update").map_err(staging)?;
        for month in ["August", "September", "October"] {
            append(&self.store, month, &format!("all that was said in {month}"))
                .map_err(staging)?;
        }
        let before = history(&self.store).map_err(staging)?;
        let token = self.command(&["-p", "default", "guard", "begin"])?.1;
        let finish = ["guard", "finish", token.trim(), "--wait", "0"];

        self.tell("Another process locks the store.");
        let holder = Connection::open(&self.store)?;
        holder.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")?;
        let code = self.command(&finish)?.0;
        drop(holder);
        self.check("a busy store is called busy, and left alone", code == 75 && self.has(&before));

        self.tell("The update copies July's snapshot over the store, and Hermes writes on.");
        std::fs::copy(old.join("state.db"), &self.store)?;
        append(&self.store, "November", "where did my autumn go?").map_err(staging)?;
        let after = history(&self.store).map_err(staging)?;
        let code = self.command(&finish)?.0;
        self.check(
            "every message from before and after is there",
            code == 0 && self.has(&before) && self.has(&after),
        );
        Ok(())
    }

    fn corruption(&mut self) -> Result<()> {
        self.title("2. A search index is scrambled, and then the store is cut to nothing");
        let (before, found) =
            (history(&self.store).map_err(staging)?, search(&self.store, "zeppelin").ok());
        Accident::FtsData.apply(&self.store, 1).map_err(staging)?;
        let seen = self.command(&["db", "check"])?.0;
        let code = self.command(&["db", "repair"])?.0;
        let works = search(&self.store, "zeppelin").ok() == found;
        self.check(
            "the index is rebuilt, and no row is lost",
            (seen, code) == (3, 0) && works && self.has(&before),
        );

        let token = self.command(&["-p", "default", "guard", "begin"])?.1;
        self.tell("The update leaves a state.db of 0 bytes.");
        Accident::ZeroByte.apply(&self.store, 1).map_err(staging)?;
        let code = self.command(&["guard", "finish", token.trim()])?.0;
        self.check(
            "this run's snapshot is restored, and not July's",
            code == 0 && self.has(&before),
        );
        Ok(())
    }

    fn rename_and_delete(&mut self) -> Result<()> {
        self.title("3. One profile is renamed, another is deleted, and a late write arrives");
        let (own, neighbours) = (self.sessions_of("mybot")?, self.sessions_of("mybot2")?);
        let code = self.command(&["profile", "rename", "mybot", "assistant"])?.0;
        let now = (
            self.sessions_of("mybot")?,
            self.sessions_of("assistant")?,
            self.sessions_of("mybot2")?,
        );
        self.check(
            "its sessions follow the name, and mybot2's stay",
            code == 0 && own > 0 && now == (0, own, neighbours),
        );

        let code = self.command(&["profile", "delete", "my_bot", "--yes"])?.0;
        self.tell("A thread that still has the old path writes a cache file.");
        let dead = self.root.join("profiles").join("my_bot");
        let refused =
            statekeep::write_guarded(dead.join("cache").join("models.json"), b"{}").is_err();
        self.check("the deleted profile stays deleted", code == 0 && refused && !dead.exists());
        Ok(())
    }

    fn lost_disk(&mut self) -> Result<()> {
        self.title("4. The disk is lost, with the whole home");
        let (disk, persona) = (self.user.join("other-disk"), self.root.join("SOUL.md"));
        let (source, stores) = (
            disk.to_string_lossy(),
            [self.store.clone(), self.root.join("profiles").join("assistant").join("state.db")],
        );
        std::fs::write(&persona, "You are fond of airships.\n")?;
        let made = self.command(&["repo", "init", &source])?.0;
        let saved = self.command(&["backup", "--to", &source])?.0;
        let all =
            || (stores.each_ref().map(|store| history(store).ok()), std::fs::read(&persona).ok());
        let before = all();

        self.tell("Only the repository is left, and the password that its owner wrote down.");
        let note = self.user.join("password.txt");
        let password = self.run(&["repo", "password", &source])?.stdout;
        for folder in [".hermes", ".config", ".local"]
            .map(|name| self.user.join(name))
            .iter()
            .filter(|it| it.exists())
        {
            std::fs::remove_dir_all(folder)?;
        }
        std::fs::write(&note, password)?;
        let code =
            self.command(&["restore", &source, "--password-file", &note.to_string_lossy()])?.0;
        let is_back = all() == before
            && before.0.iter().all(Option::is_some)
            && !self.root.join("profiles").join("my_bot").exists();
        self.check(
            "one command brings back the profiles, their chats and the persona",
            [made, saved, code] == [0; 3] && is_back,
        );
        Ok(())
    }

    /// Runs this binary on the sample home.
    fn run(&self, words: &[&str]) -> Result<process::Output> {
        let mut command = process::Command::new(std::env::current_exe()?);
        command.args(words).env("HERMES_HOME", &self.root).env("NO_COLOR", "1");
        command.env_remove("XDG_CONFIG_HOME").env_remove("STATEKEEP_PASSWORD");
        Ok(command.env("HOME", &self.user).env("USERPROFILE", &self.user).output()?)
    }

    /// Runs it, shows what it printed, and returns its status and stdout.
    fn command(&mut self, words: &[&str]) -> Result<(i32, String)> {
        let output = self.run(words)?;
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        let typed = words.join(" ").replace(&*self.user.to_string_lossy(), "~");
        self.report.toned(Tone::Heading, format!("  $ statekeep {typed}"));
        for line in stdout.lines().chain(String::from_utf8_lossy(&output.stderr).lines()) {
            self.report.line(format!("    {}", line.replace(&*self.user.to_string_lossy(), "~")));
        }
        Ok((output.status.code().unwrap_or(-1), stdout))
    }

    fn has(&self, messages: &[statekeep_sample::Message]) -> bool {
        history(&self.store).is_ok_and(|now| messages.iter().all(|message| now.contains(message)))
    }

    fn sessions_of(&self, profile: &str) -> Result<i64> {
        let sql = "SELECT count(*) FROM sessions WHERE profile_name = ?1 OR instr(session_key, 'agent:' || ?1 || ':') = 1";
        Ok(Connection::open(&self.store)?.query_row(sql, [profile], |row| row.get(0))?)
    }

    fn title(&mut self, title: &str) {
        self.report.toned(Tone::Heading, title);
    }

    fn tell(&mut self, event: &str) {
        self.report.line(format!("  {event}"));
    }

    fn check(&mut self, promise: &str, held: bool) {
        let (tone, word) = if held { (Tone::Good, "right") } else { (Tone::Bad, "WRONG") };
        self.report.toned(tone, format!("  {word}: {promise}")).line("");
        self.checks.push(json!({ "promise": promise, "held": held }));
    }
}
