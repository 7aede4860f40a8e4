//! A scratch user, and the binary run as that user.

use std::cell::Cell;
use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde_json::Value;
use tempfile::TempDir;

use super::trace::{self, Setting, Watcher};
use super::tree::Tree;

/// The Hermes root, below the user's home.
pub(super) const ROOT: &str = ".hermes";

/// That of every repository.
pub(super) const PASSWORD: &str = "open sesame";

/// The exit status for damage or loss that was not made good.
pub(super) const LOSS: i32 = 3;

pub(super) struct User {
    binary: PathBuf,
    scratch: TempDir,
    /// `HOME`. All in it is watched and judged.
    pub home: PathBuf,
    born: Duration,
    /// The pretend clock, in minutes since `born`. Each command moves it on by one.
    pub minute: Cell<u64>,
}

/// What a command told the user.
#[derive(Clone, Debug)]
pub(super) struct Said {
    pub command: String,
    pub status: i32,
    pub json: Value,
    pub stderr: String,
}

impl User {
    pub(super) fn new(binary: &Path) -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("statekeep-crash-");
        let scratch = builder.tempdir_in("/dev/shm").or_else(|_| builder.tempdir())?;
        let home = scratch.path().canonicalize()?.join("user");
        fs::create_dir(&home)?;
        let born = Duration::from_secs(SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
        Ok(Self { binary: binary.into(), scratch, home, born, minute: Cell::new(0) })
    }

    /// A folder that the binary does not look at.
    pub(super) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub(super) fn root(&self) -> PathBuf {
        self.home.join(ROOT)
    }

    /// The pretend time since 1970.
    pub(super) fn date(&self) -> Duration {
        self.born + Duration::from_secs(60 * self.minute.get())
    }

    pub(super) fn tree(&self) -> Result<Tree> {
        Ok(Tree::read(&self.home)?)
    }

    pub(super) fn run(&self, words: &[impl AsRef<str>]) -> Result<Said> {
        self.run_with(words, None)
    }

    pub(super) fn run_with(
        &self,
        words: &[impl AsRef<str>],
        watcher: Option<Watcher<'_>>,
    ) -> Result<Said> {
        let words: Vec<_> = words.iter().map(AsRef::as_ref).collect();
        let (stdout, stderr) = (self.scratch().join("stdout"), self.scratch().join("stderr"));
        let mut command = Command::new(&self.binary);
        command.arg("--json").args(&words).current_dir(&self.home).env_clear();
        // With nothing on the path, no service manager of the real user can be reached.
        command.env("HOME", &self.home).env("HERMES_HOME", self.root()).env("PATH", "/nonexistent");
        command.env("STATEKEEP_PASSWORD", PASSWORD);
        command.stdin(Stdio::null()).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        let seed = self.minute.get();
        let setting =
            Setting { home: &self.home, scratch: self.scratch(), date: self.date(), seed };
        let status = trace::run(command, &setting, watcher)?;
        self.minute.set(seed + 1);
        Ok(Said {
            command: words.join(" "),
            status,
            json: serde_json::from_slice(&fs::read(stdout)?).unwrap_or_default(),
            stderr: String::from_utf8_lossy(&fs::read(stderr)?).into(),
        })
    }
}

impl Said {
    /// Its warnings, its notes, and its reasons for leaving something.
    pub(super) fn remarks(&self) -> Vec<&str> {
        let lists = ["notes", "problems", "warnings"].map(|field| self.json[field].as_array());
        let listed = lists.into_iter().flatten().flatten().filter_map(Value::as_str);
        let spared = self.json["spared"].as_array().into_iter().flatten();
        let reasons = spared.filter_map(|snapshot| snapshot["reason"].as_str());
        self.stderr.lines().chain(listed).chain(reasons).collect()
    }

    pub(super) fn findings(&self) -> impl Iterator<Item = &Value> {
        self.json["findings"].as_array().into_iter().flatten()
    }
}

impl fmt::Display for Said {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json: String = self.json.to_string().chars().take(900).collect();
        write!(f, "`{}` exits {}: {json} {}", self.command, self.status, self.stderr.trim())
    }
}
