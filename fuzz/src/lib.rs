//! Properties that must hold of any input, one module for each fuzz target.
//!
//! Each has `check`, which panics if a property is broken, and `seeds`. An input that once broke
//! a property goes into `findings/TARGET/`. `cargo test` runs those and the seeds.

#![allow(clippy::unwrap_used, reason = "a failed step is a finding")]

use std::fs;
use std::path::Path;

/// One fuzz target.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// Its name.
    pub name: &'static str,
    /// Asserts its properties of one input.
    pub check: fn(&[u8]),
    /// Makes the inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

impl Target {
    /// Its seeds, and the inputs that once broke it.
    pub fn inputs(&self) -> Vec<Vec<u8>> {
        let findings = Path::new(env!("CARGO_MANIFEST_DIR")).join("findings").join(self.name);
        let files = fs::read_dir(findings).into_iter().flatten();
        let found = files.map(|file| fs::read(file.unwrap().path()).unwrap());
        (self.seeds)().into_iter().chain(found).collect()
    }
}

pub mod declarations;
pub mod documents;
pub mod fts;
pub mod machines;
pub mod names;
pub mod pages;
pub mod rekey;
pub mod yaml;

macro_rules! targets {
    ($($name:ident),*) => {
        &[$(Target { name: stringify!($name), check: $name::check, seeds: $name::seeds }),*]
    };
}

/// Every target.
pub const TARGETS: &[Target] =
    targets![declarations, documents, fts, machines, names, pages, rekey, yaml];

fn texts(seeds: &[&str]) -> Vec<Vec<u8>> {
    seeds.iter().map(|seed| seed.as_bytes().into()).collect()
}
