//! A notes service on tokio, with tenants, a search index, two migrations and a function of its own.
//!
//! `notes FILE RELEASE REQUEST...` answers its requests all at once, as the release 1 or 2 of the
//! service. With no arguments it takes a tour of the accidents that it survives.

mod service;
mod tour;

use std::path::Path;

use anyhow::{Result, bail};
use statekeep_sqlite::Migrations;
use tokio::task::JoinSet;

use self::service::{FIRST, Notes, SECOND};

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [file, release, requests @ ..] = arguments.as_slice() else { return tour::run() };
    let first = Migrations::new().sql(FIRST);
    let migrations = match release.as_str() {
        "1" => first,
        "2" => first.sql(SECOND),
        "2-killed" => first.step(|db| {
            db.execute_batch(SECOND)?;
            db.cache_flush()?;
            std::process::exit(9)
        }),
        _ => bail!("there is no release {release}"),
    };
    let notes = Notes::open(Path::new(file), &migrations)?;

    // Writes that wait at the same time share one commit.
    let mut answers =
        JoinSet::from_iter(requests.iter().map(|it| notes.clone().answer(it.clone())));
    while let Some(answer) = answers.join_next().await {
        println!("{}", answer??);
    }
    Ok(notes.0.close_async().await?)
}
