//! The little scripts in `~/.local/bin` that run `hermes -p <name>`.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use statekeep_core::profile::{ProfileName, is_plain_alias};
use statekeep_hermes::edit::splice;
use statekeep_sqlite::Result;
use statekeep_sqlite::error::At;
use statekeep_sqlite::error::advice::quoted;
use statekeep_sqlite::sys::fs;

use crate::home::Layout;

/// Anything larger is a program, not an alias.
const LIMIT: u64 = 8192;
const EXTENSION: &str = if cfg!(windows) { ".bat" } else { "" };

#[derive(Debug)]
pub(crate) struct Alias {
    pub(crate) path: PathBuf,
    pub(crate) profile: ProfileName,
    text: String,
}

/// Every alias of the user's that may mean one of this root's profiles.
pub(crate) fn all(layout: &Layout) -> Result<Vec<Alias>> {
    let Some(user_home) = layout.user_home() else { return Ok(Vec::new()) };
    let parse = |path: PathBuf, bytes| {
        let text = String::from_utf8(bytes).ok()?;
        let profile = text[mentions(&text).next()?].parse().ok()?;
        layout.user_home_for(&profile).map(|_| Alias { path, profile, text })
    };
    let mut aliases = Vec::new();
    for path in fs::list(&bin(user_home))? {
        aliases.extend(fs::read_if_ours(&path, LIMIT)?.and_then(|bytes| parse(path, bytes)));
    }
    Ok(aliases)
}

pub(crate) fn of(layout: &Layout, name: &ProfileName) -> Result<Vec<Alias>> {
    Ok(all(layout)?.into_iter().filter(|alias| alias.profile == *name).collect())
}

/// Makes the alias named after a profile. `None` if that would hide or replace another command.
pub(crate) fn create(layout: &Layout, name: &ProfileName) -> Result<Option<PathBuf>> {
    let Some(user_home) = layout.user_home_for(name) else { return Ok(None) };
    let path = bin(user_home).join(format!("{name}{EXTENSION}"));
    if !is_free(&path, name)? {
        return Ok(of(layout, name)?
            .into_iter()
            .map(|alias| alias.path)
            .find(|ours| *ours == path));
    }
    let script = match on_path("hermes").as_deref().and_then(Path::to_str) {
        _ if cfg!(windows) => format!("@echo off\r\nhermes -p {name} %*\r\n"),
        // The program's own name stays outside the quotes: `hermes -p` is what marks an alias.
        found => {
            let folder = found.and_then(|program| program.strip_suffix("hermes")).map(quoted);
            format!("#!/bin/sh\nexec {}hermes -p {name} \"$@\"\n", folder.unwrap_or_default())
        }
    };
    fs::create_dirs(user_home, fs::parent(&path))?;
    fs::replace_with(&path, |file| {
        #[cfg(unix)]
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        Ok(file.write_all(script.as_bytes())?)
    })
    .at(&path)?;
    Ok(Some(path))
}

impl Alias {
    /// Points it at `new`. One that was named after its profile takes the new name, if that is
    /// free. Returns where it is now.
    pub(crate) fn repoint(&self, new: &ProfileName) -> Result<PathBuf> {
        let mut path = self.path.clone();
        let renamed = path.with_file_name(format!("{new}{EXTENSION}"));
        // Moved first: once its text has changed, a run after a crash no longer finds it.
        if fs::name(&path) == Some(&format!("{}{EXTENSION}", self.profile))
            && is_free(&renamed, new)?
        {
            fs::rename(&path, &renamed)?;
            path = renamed;
        }
        let ours = mentions(&self.text)
            .filter(|word| self.text[word.clone()].parse().as_ref() == Ok(&self.profile));
        let text = splice(&self.text, ours.map(|word| (word, new.to_string())).collect());
        fs::write_atomic(&path, text.as_bytes())?;
        Ok(path)
    }

    /// Such a script may mean another root's profile.
    pub(crate) fn chooses_its_root(&self) -> bool {
        self.text.contains("HERMES_HOME")
    }

    pub(crate) fn is_plain(&self) -> bool {
        is_plain_alias(&self.text, &self.profile)
    }
}

/// Where the word after each `hermes -p` is.
fn mentions(text: &str) -> impl Iterator<Item = Range<usize>> {
    ["hermes -p ", "hermes' -p "].into_iter().flat_map(|marker| text.match_indices(marker)).map(
        |(at, marker)| {
            let start = at + marker.len();
            start
                ..text[start..]
                    .find(char::is_whitespace)
                    .map_or(text.len(), |length| start + length)
        },
    )
}

fn bin(user_home: &Path) -> PathBuf {
    user_home.join(".local").join("bin")
}

fn is_free(path: &Path, name: &ProfileName) -> Result<bool> {
    Ok(!fs::exists(path)? && on_path(name.as_str()).is_none())
}

fn on_path(program: &str) -> Option<PathBuf> {
    let file = format!("{program}{}", std::env::consts::EXE_SUFFIX);
    let folders = std::env::var_os("PATH")?;
    std::env::split_paths(&folders)
        .map(|dir| dir.join(&file))
        .find(|it| it.is_absolute() && it.is_file())
}
