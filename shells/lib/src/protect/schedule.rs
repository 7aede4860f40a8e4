//! Having the system run a command at intervals: systemd, launchd, Task Scheduler or cron.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use statekeep_hermes::schedule::Task;
use statekeep_sqlite::error::At;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Error, ErrorKind, Result};

/// What runs the schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Scheduler {
    /// A timer of the user's systemd.
    Systemd,
    /// A launch agent, on macOS.
    Launchd,
    /// A scheduled task, on Windows.
    TaskScheduler,
    /// A line in the user's crontab.
    Cron,
}

impl Scheduler {
    /// The first that this user has.
    pub(super) fn find() -> Self {
        if cfg!(windows) {
            Self::TaskScheduler
        } else if cfg!(target_os = "macos") {
            Self::Launchd
        } else if run("systemctl", &["--user", "show-environment"], "").is_ok() {
            Self::Systemd
        } else {
            Self::Cron
        }
    }

    /// Doing it again replaces the schedule.
    pub(super) fn install(self, task: &Task, user_home: &Path) -> Result<()> {
        let texts = match self {
            Self::Systemd => vec![task.systemd_service(), task.systemd_timer()],
            Self::Launchd => vec![task.launchd_agent()],
            _ => Vec::new(),
        };
        let files = self.files(&task.name, user_home);
        for (file, text) in files.iter().zip(texts) {
            fs::create_dirs(user_home, fs::parent(file))?;
            fs::write_atomic(file, text.as_bytes())?;
        }
        let (name, timer) = (task.name.as_str(), &format!("{}.timer", task.name));
        match self {
            Self::Systemd => [&["daemon-reload"][..], &["enable", "--now", timer]]
                .into_iter()
                .try_for_each(systemctl),
            Self::Launchd => files.iter().map(|file| file.to_string_lossy()).try_for_each(|file| {
                // It fails if none is loaded.
                let _ = run("launchctl", &["unload", &file], "");
                run("launchctl", &["load", "-w", &file], "")
            }),
            Self::TaskScheduler => {
                let ((unit, count), line) = (task.windows_interval(), task.windows_line());
                run(
                    "schtasks",
                    &["/Create", "/F", "/TN", name, "/SC", unit, "/MO", &count, "/TR", &line],
                    "",
                )
            }
            Self::Cron => edit_crontab(name, Some(task.cron_line())),
        }
    }

    pub(super) fn remove(self, name: &str, user_home: &Path) -> Result<()> {
        let files = self.files(name, user_home);
        match (self, files.first()) {
            (Self::Systemd, Some(file)) if file.exists() => {
                systemctl(&["disable", "--now", &format!("{name}.timer")])?
            }
            // It fails if none is loaded, and without its file none is loaded again.
            (Self::Launchd, Some(file)) => {
                drop(run("launchctl", &["unload", &file.to_string_lossy()], ""))
            }
            (Self::TaskScheduler, _) if run("schtasks", &["/Query", "/TN", name], "").is_ok() => {
                run("schtasks", &["/Delete", "/F", "/TN", name], "")?;
            }
            (Self::Cron, _) => edit_crontab(name, None)?,
            _ => {}
        }
        files.iter().try_for_each(|file| fs::remove_file(file))
    }

    fn files(self, name: &str, user_home: &Path) -> Vec<PathBuf> {
        match self {
            Self::Systemd => Vec::from(
                ["service", "timer"]
                    .map(|end| user_home.join(format!(".config/systemd/user/{name}.{end}"))),
            ),
            Self::Launchd => vec![user_home.join(format!("Library/LaunchAgents/{name}.plist"))],
            _ => Vec::new(),
        }
    }
}

fn systemctl(words: &[&str]) -> Result<()> {
    run("systemctl", &[&["--user"], words].concat(), "")
}

/// Replaces the line that is marked with `name`, and keeps every other byte.
fn edit_crontab(name: &str, line: Option<String>) -> Result<()> {
    let listed = Command::new("crontab")
        .arg("-l")
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .output()
        .at(Path::new("crontab"))?;
    // Its status is the same for a user with no table as for a table that it could not read.
    let complaint = String::from_utf8_lossy(&listed.stderr).to_lowercase();
    let has_none = complaint.trim().is_empty()
        || ["no crontab", "no such file"].iter().any(|it| complaint.contains(it));
    if !listed.status.success() && !has_none {
        return Err(Error::new(
            ErrorKind::Io,
            format!("`crontab -l` failed: {}", complaint.trim()),
        ));
    }
    let mut table = Vec::new();
    for old in listed.stdout.split_inclusive(|byte| *byte == b'\n') {
        if !old.trim_ascii_end().ends_with(format!("# {name}").as_bytes()) {
            table.extend([old.strip_suffix(b"\n").unwrap_or(old), b"\n"].concat());
        }
    }
    table.extend(line.into_iter().flat_map(|line| (line + "\n").into_bytes()));
    run("crontab", &["-"], table)
}

fn run(program: &str, words: &[&str], input: impl AsRef<[u8]>) -> Result<()> {
    let mut command = Command::new(program);
    command.args(words).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let output = command.spawn().and_then(|mut child| {
        child.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(input.as_ref()))?;
        child.wait_with_output()
    });
    let output = output.at(Path::new(program))?;
    if output.status.success() {
        return Ok(());
    }
    let why = String::from_utf8_lossy(&output.stderr);
    Err(Error::new(
        ErrorKind::Io,
        format!("`{program} {}` failed: {}", words.join(" "), why.trim()),
    ))
}
