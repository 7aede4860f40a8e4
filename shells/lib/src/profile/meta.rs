//! `profile.yaml`: a profile's display name, description and previous names.

use std::path::Path;

use crate::error::At;
use crate::journal::Journal;
use crate::sys::fs;
use crate::yaml::{self, Document};
use crate::{Error, ErrorKind, Home, ProfileName, Result, Root};

const FILE: &str = "profile.yaml";
const LONGEST_DISPLAY_NAME: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Meta {
    pub(super) display_name: Option<String>,
    pub(super) description: Option<String>,
    pub(super) previous_names: Vec<ProfileName>,
}

impl Meta {
    pub(super) fn read(dir: &Path) -> Result<Self> {
        let path = dir.join(FILE);
        let text = fs::read_text(&path, yaml::LIMIT)?.unwrap_or_default();
        let document = Document::parse(&text).at(&path)?;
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

impl Root {
    /// Sets what a profile is shown as, or with blank text clears it. Nothing refers to a profile
    /// by this. Returns the name as it is kept.
    pub fn set_display_name(
        &self,
        name: &ProfileName,
        text: &str,
        dry_run: bool,
    ) -> Result<Option<String>> {
        let text = Some(text.trim()).filter(|text| !text.is_empty());
        if text.is_some_and(|text| text.chars().count() > LONGEST_DISPLAY_NAME) {
            let message = format!("a display name has at most {LONGEST_DISPLAY_NAME} characters");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let _lock = (!dry_run).then(|| Journal::lock(self)).transpose()?;
        edit(self.home(name)?.dir(), dry_run, |document| document.set("display_name", text))?;
        Ok(text.map(String::from))
    }
}

fn edit(
    dir: &Path,
    dry_run: bool,
    change: impl FnOnce(&Document<'_>) -> Result<String>,
) -> Result<()> {
    let path = dir.join(FILE);
    let bytes = fs::read(&path, yaml::LIMIT)?.unwrap_or_default();
    let text = fs::decode(&bytes).at(&path)?;
    let new = Document::parse(text).and_then(|document| change(&document)).at(&path)?;
    if dry_run || new == text {
        return Ok(());
    }
    let byte_order_mark = &bytes[..bytes.len() - text.len()];
    fs::write_atomic(&path, &[byte_order_mark, new.as_bytes()].concat())
}
