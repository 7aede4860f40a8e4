//! `profile.yaml`: a profile's display name, description and previous names.

use std::path::Path;

use statekeep_core::profile::ProfileName;
use statekeep_hermes::yaml::Document;
use statekeep_sqlite::error::At;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Error, ErrorKind, Result};

use super::Home;
use crate::yaml;

const FILE: &str = "profile.yaml";
const LONGEST_DISPLAY_NAME: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Meta {
    pub(crate) display_name: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) previous_names: Vec<ProfileName>,
}

impl Meta {
    pub(crate) fn read(dir: &Path) -> Result<Self> {
        let path = dir.join(FILE);
        let text = fs::read_text(&path, yaml::LIMIT)?.unwrap_or_default();
        let document = Document::parse(&text).map_err(yaml::error).at(&path)?;
        let text = |key| {
            let last = document.texts(&[key]).pop()?;
            Some(last.trim().to_owned()).filter(|text| !text.is_empty())
        };
        let previous = document.texts(&["previous_names", "*"]);
        Ok(Self {
            display_name: text("display_name"),
            description: text("description"),
            previous_names: previous.iter().filter_map(|name| name.parse().ok()).collect(),
        })
    }
}

/// The other names that a home has had, oldest first. Another profile may have one of them now.
pub(crate) fn previous_names(home: &Home) -> Result<Vec<ProfileName>> {
    let mut names = Meta::read(home.dir())?.previous_names;
    names.retain(|name| name != home.name() && !name.is_default());
    Ok(names)
}

pub(crate) fn note_previous_name(dir: &Path, name: &ProfileName) -> Result<()> {
    if Meta::read(dir)?.previous_names.contains(name) {
        return Ok(());
    }
    edit(dir, false, |document| document.push("previous_names", name.as_str()))
}

/// A display name as it is kept; `None` if it is blank.
pub(crate) fn checked_display_name(text: &str) -> Result<Option<&str>> {
    let text = Some(text.trim()).filter(|text| !text.is_empty());
    if text.is_some_and(|text| text.chars().count() > LONGEST_DISPLAY_NAME) {
        let message = format!("a display name has at most {LONGEST_DISPLAY_NAME} characters");
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    Ok(text)
}

pub(crate) fn edit(
    dir: &Path,
    dry_run: bool,
    change: impl FnOnce(&Document<'_>) -> statekeep_hermes::yaml::Result<String>,
) -> Result<()> {
    let path = dir.join(FILE);
    let bytes = fs::read(&path, yaml::LIMIT)?.unwrap_or_default();
    let text = fs::decode(&bytes).at(&path)?;
    let new = Document::parse(text)
        .and_then(|document| change(&document))
        .map_err(yaml::error)
        .at(&path)?;
    if dry_run || new == text {
        return Ok(());
    }
    let byte_order_mark = &bytes[..bytes.len() - text.len()];
    fs::write_atomic(&path, &[byte_order_mark, new.as_bytes()].concat())
}
