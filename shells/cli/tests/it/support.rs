//! A scratch user with a sample home, and the binary run as that user.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use statekeep_sample::{Layout, write_home};
use tempfile::TempDir;

pub struct User {
    _scratch: TempDir,
    /// The user's `HOME`.
    pub dir: PathBuf,
    /// The Hermes root.
    pub root: PathBuf,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl User {
    pub fn new(layout: Layout) -> Self {
        Self::named("user", layout)
    }

    /// A user whose home folder has this name.
    pub fn named(name: &str, layout: Layout) -> Self {
        Self::within(&std::env::temp_dir(), name, layout)
    }

    pub fn within(place: &Path, name: &str, layout: Layout) -> Self {
        let scratch = tempfile::tempdir_in(place).unwrap();
        let dir = dunce::canonicalize(scratch.path()).unwrap().join(name);
        let root = dir.join(".hermes");
        write_home(&root, layout).unwrap();
        Self { _scratch: scratch, dir, root }
    }

    /// A user on a new machine, who has no root.
    pub fn bare() -> Self {
        let user = Self::named("new user", Layout::External);
        fs::remove_dir_all(&user.root).unwrap();
        user
    }

    /// Writes a file below the root.
    pub fn write(&self, file: &str, text: impl AsRef<[u8]>) {
        let path = self.root.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    #[track_caller]
    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.root.join(file)).unwrap()
    }

    /// Makes a repository, and returns where it is and the file that has its password.
    pub fn repository(&self) -> [String; 2] {
        let [place, password] =
            ["disk", "password.txt"].map(|it| self.dir.join(it).display().to_string());
        fs::write(&password, "\u{feff}open sesame\r\n").unwrap();
        self.json(&["repo", "init", &place, "--password-file", &password], 0);
        [place, password]
    }

    /// Backs the default profile up with these options, and returns the snapshot.
    #[track_caller]
    pub fn backup(&self, options: &[&str]) -> Value {
        self.json(&[&["-p", "default", "backup"], options].concat(), 0)["snapshots"][0].take()
    }

    /// Runs a command that was advised.
    #[track_caller]
    pub fn follow(&self, command: &Value) -> Value {
        let words =
            command.as_str().unwrap().split(' ').skip(1).map(|word| word.trim_matches(['\'', '"']));
        self.json(&Vec::from_iter(words.chain(["--yes"])), 0)
    }

    /// What `doctor --deep` finds of this kind.
    pub fn findings(&self, kind: &str) -> Vec<Value> {
        let checkup: Value =
            serde_json::from_str(&self.run(&["--json", "doctor", "--deep"]).stdout).unwrap();
        checkup["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["kind"] == kind)
            .cloned()
            .collect()
    }

    /// Insists on one finding of this kind, runs its advice as it is printed, and insists that it is gone.
    #[track_caller]
    pub fn cure(&self, kind: &str) -> Value {
        let mut found = self.findings(kind);
        assert_eq!(found.len(), 1, "{kind}: {found:?}");
        let words = shlex::split(found[0]["next"].as_str().unwrap()).unwrap();
        match Vec::from_iter(words.iter().map(String::as_str))[..] {
            ["statekeep", "profile", "use", name] => _ = self.json(&["profile", "use", name], 0),
            ["statekeep", ref rest @ ..] => _ = self.json(&[rest, &["--yes"]].concat(), 0),
            ["sqlite3", store, statements] => sql(Path::new(store), statements),
            [program, ref rest @ ..] => {
                assert!(Command::new(program).args(rest).status().unwrap().success())
            }
            [] => panic!("no advice"),
        }
        assert_eq!(self.findings(kind), [] as [Value; 0]);
        found.remove(0)
    }

    /// Adds a conversation of so many messages, which was last active so many days ago.
    pub fn chat(&self, id: &str, messages: u32, days: u32) {
        let time = format!("(unixepoch() - {days} * 86400)");
        sql(&self.store(), &format!(
            "INSERT INTO sessions(id, source, started_at, ended_at) VALUES ('{id}', 'cli', {time} - 9999, {time});
             WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < {messages})
             INSERT INTO messages(session_id, role, content, timestamp) SELECT '{id}', 'user', 'line ' || i || ' of {id}', {time} - {messages} + i FROM n"
        ));
    }

    /// Deletes the conversations whose ids are like this.
    pub fn forget(&self, ids: &str) {
        sql(
            &self.store(),
            &format!(
                "DELETE FROM messages WHERE session_id LIKE '{ids}'; DELETE FROM sessions WHERE id LIKE '{ids}'"
            ),
        );
    }

    #[cfg(unix)]
    pub fn messages(&self) -> i64 {
        value(&self.store(), "SELECT count(*) FROM messages")
    }

    /// The default profile's store.
    pub fn store(&self) -> PathBuf {
        self.root.join("state.db")
    }

    pub fn profile(&self, name: &str) -> PathBuf {
        self.root.join("profiles").join(name)
    }

    /// Adds Hermes's optional CJK index, whose tokenizer is an extension that we lack.
    pub fn plant_cjk_index(&self) {
        sql(
            &self.store(),
            "CREATE VIRTUAL TABLE messages_fts_cjk USING fts5(content, tokenize='ascii');
             CREATE TRIGGER messages_fts_cjk_insert AFTER INSERT ON messages
             BEGIN INSERT INTO messages_fts_cjk(rowid, content) VALUES (new.id, new.content); END;
             PRAGMA writable_schema = ON;
             UPDATE sqlite_master SET sql = replace(sql, 'ascii', 'cjk_unicode61') WHERE name = 'messages_fts_cjk'",
        );
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_statekeep"));
        command.args(args).current_dir(&self.dir).stdin(Stdio::null());
        command.env("HOME", &self.dir).env("USERPROFILE", &self.dir).env("HERMES_HOME", &self.root);
        command.env_remove("XDG_CONFIG_HOME").env_remove("CLICOLOR_FORCE");
        command.env_remove("STATEKEEP_PASSWORD").env_remove("STATEKEEP_HOST");
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args))
    }

    /// Runs with `--json`, and insists on the exit status.
    #[track_caller]
    pub fn json(&self, args: &[&str], code: i32) -> Value {
        let ran = self.run(&[&["--json"], args].concat());
        assert_eq!(ran.code, code, "{args:?}\n{}{}", ran.stdout, ran.stderr);
        serde_json::from_str(&ran.stdout).unwrap()
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

/// This process's id, as a holder is named. Wine's Restart Manager is a stub, and names none.
pub fn our_pid() -> Option<u32> {
    let is_wine = cfg!(windows) && std::env::var_os("WINECONFIGDIR").is_some();
    (!is_wine).then(std::process::id)
}

/// The bytes of every file below `dir`, less the empty files and `-shm` that any reader leaves.
pub fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(contents(&path));
        } else if !path.to_string_lossy().ends_with("-shm") {
            files.extend(
                fs::read(&path).ok().filter(|bytes| !bytes.is_empty()).map(|bytes| (path, bytes)),
            );
        }
    }
    files
}

#[track_caller]
pub fn sql(store: &Path, statements: &str) {
    rusqlite::Connection::open(store).unwrap().execute_batch(statements).unwrap();
}

#[track_caller]
pub fn value<T: rusqlite::types::FromSql>(store: &Path, query: &str) -> T {
    rusqlite::Connection::open(store).unwrap().query_row(query, [], |row| row.get(0)).unwrap()
}

/// Whether a check lists this process. A child of another test has our files too, until it starts its program.
pub fn names_us(health: &serde_json::Value) -> bool {
    let mut holders = health["holders"].as_array().into_iter().flatten();
    our_pid().is_none_or(|pid| holders.any(|holder| holder["pid"] == pid))
}
