//! Finding the binary to test, or building it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The binary that `CRASH_BINARY` names, or else the workspace's release build.
pub fn release_binary() -> Result<PathBuf> {
    named().unwrap_or_else(|| build(&["--release", "-p", "statekeep-cli"]))
}

/// The binary that `CRASH_BINARY` names, or else the one built beside the running test.
pub fn test_binary() -> Result<PathBuf> {
    named().unwrap_or_else(|| beside_test("statekeep", &["-p", "statekeep-cli"]))
}

/// The example `notes`, as it is built beside the running test.
pub fn notes_binary() -> Result<PathBuf> {
    beside_test("examples/notes", &["-p", "statekeep-sqlite", "--example", "notes"])
}

/// `cargo test --workspace` has just built it. Building it alone would select other features and
/// compile much again, so that is done only if it is missing or older than a source file.
fn beside_test(name: &str, target: &[&str]) -> Result<PathBuf> {
    let test = env::current_exe()?;
    let beside = test.ancestors().nth(2).context("the test is in no folder")?.join(name);
    let shells = if name == "statekeep" { "shells" } else { "shells/sqlite" };
    let sources = ["core", shells].map(|it| Path::new(WORKSPACE).join(it));
    if sources.iter().all(|it| newest(it) < newest(&beside)) { Ok(beside) } else { build(target) }
}

fn named() -> Option<Result<PathBuf>> {
    let path = PathBuf::from(env::var_os("CRASH_BINARY")?);
    Some(path.canonicalize().context("CRASH_BINARY names no file"))
}

/// When the file, or any below the folder but for tests, was last changed.
fn newest(path: &Path) -> Option<SystemTime> {
    let Ok(children) = path.read_dir() else { return path.metadata().ok()?.modified().ok() };
    let sources = children
        .flatten()
        .filter(|child| child.file_name() != "tests" && child.file_name() != "examples");
    sources.filter_map(|child| newest(&child.path())).max()
}

fn build(target: &[&str]) -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--message-format=json"]).args(target);
    let built = cargo.current_dir(WORKSPACE).stderr(Stdio::inherit()).output()?;
    ensure!(built.status.success(), "the binary does not build");
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let program = messages.flatten().find_map(|it| it["executable"].as_str().map(PathBuf::from));
    program.context("Cargo built no binary")
}
