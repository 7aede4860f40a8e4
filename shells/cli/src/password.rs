//! A repository's password, as the user gives it. It is never an argument, which others could see.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use statekeep::{Error, ErrorKind, Result};

use crate::signals;
use crate::text::one_line;

const LONGEST: usize = 4096;

pub fn given(file: Option<&Path>) -> Result<Option<String>> {
    match file {
        Some(file) => read(file).map(Some).map_err(|error| error.at(file)),
        None => Ok(std::env::var("STATEKEEP_PASSWORD").ok().filter(|it| !it.is_empty())),
    }
}

/// As restic reads it, so that one file serves both.
fn read(file: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(file)?.take(LONGEST as u64 + 1).read_to_end(&mut bytes)?;
    let text = str::from_utf8(&bytes).map(|text| text.trim_start_matches('\u{feff}').trim());
    let why = match text {
        _ if bytes.len() > LONGEST => "it is longer than any password",
        Ok("") => "it is empty",
        Ok(text) if text.contains('\n') => "it has several lines",
        Ok(text) if !text.contains('\0') => return Ok(text.into()),
        _ => "it is not UTF-8 text",
    };
    Err(Error::new(ErrorKind::Invalid, why).with_hint("save the password alone in it, as UTF-8"))
}

pub fn ask(repository: &str) -> Option<String> {
    let prompt = format!("Password of {}: ", one_line(repository));
    io::stdin()
        .is_terminal()
        .then(|| signals::abruptly(|| rpassword::prompt_password(prompt)).ok())?
}
