//! Runs the service as a child, has accidents happen to it, and checks what it answers.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use statekeep_sqlite::rusqlite::Connection;

pub fn run() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let file = &dir.path().join("notes.db");
    let adds = Vec::from_iter((0..100).map(|n| format!("add acme note{n} Green tea, tin {n}")));
    let added = serve(file, "1", &adds)?;
    step("Release 1 takes 100 notes at once", added.matches("added").count() == 100)?;
    let all = serve(file, "1", &["list"])?;

    step("Release 2 is killed in its migration", serve(file, "2-killed", &["list"]).is_err())?;
    step("Release 1 still has every note", serve(file, "1", &["list"])? == all)?;
    step("Release 2 migrates, and has them too", serve(file, "2", &["list"])? == all)?;
    step("Release 1 refuses the newer store", serve(file, "1", &["list"]).is_err())?;

    Connection::open(file)?.execute("UPDATE search_data SET block = x'ffffffffffff'", [])?;
    let found = serve(file, "2", &["search acme tea"])?;
    step("A scrambled search index is rebuilt", found == "found 100\n")?;

    serve(file, "2", &["snapshot"])?;
    std::fs::write(file, "")?;
    step("A file cut to nothing goes back to its snapshot", serve(file, "2", &["list"])? == all)?;

    serve(file, "2", &["rename acme apex"])?;
    let is_renamed = serve(file, "2", &["list"])? == all.replace("acme", "apex");
    step("A tenant is renamed in columns, keys and JSON", is_renamed)
}

fn serve(file: &Path, release: &str, requests: &[impl AsRef<str>]) -> Result<String> {
    let mut service = Command::new(std::env::current_exe()?);
    let ended = service.arg(file).arg(release).args(requests.iter().map(AsRef::as_ref)).output()?;
    ensure!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    Ok(String::from_utf8(ended.stdout)?)
}

fn step(claim: &str, holds: bool) -> Result<()> {
    ensure!(holds, "this is not so: {claim}");
    println!("ok  {claim}");
    Ok(())
}
