//! The edits that a program may make to a YAML file.

use statekeep_hermes::yaml::{self, Document};
use statekeep_sqlite::{Error, ErrorKind, Result};

/// The largest YAML file that we read.
pub(crate) const LIMIT: u64 = 4 << 20;

/// The text of a YAML file, as [`edit_yaml_guarded`](crate::edit_yaml_guarded) lends it.
///
/// An edit changes only the bytes of its value, and fails if the layout does not allow that.
#[derive(Debug)]
pub struct Yaml(pub(crate) String);

impl Yaml {
    /// The scalars at `path`, in which `*` stands for every item of a list.
    pub fn get(&self, path: &[&str]) -> Result<Vec<String>> {
        Ok(Document::parse(&self.0).map_err(error)?.texts(path))
    }

    /// Sets a top-level key to a text, or with `None` removes it.
    pub fn set(&mut self, key: &str, text: Option<&str>) -> Result<()> {
        self.edit(|document| document.set(key, text))
    }

    /// Adds a text to the list under a top-level key, making the list if need be.
    pub fn push(&mut self, key: &str, text: &str) -> Result<()> {
        self.edit(|document| document.push(key, text))
    }

    /// Replaces each scalar at `path`, of any depth, for which `change` has a new text.
    pub fn replace(
        &mut self,
        path: &[&str],
        change: impl FnMut(&str) -> Option<String>,
    ) -> Result<()> {
        self.edit(|document| document.rewrite(path, change))
    }

    fn edit(&mut self, edit: impl FnOnce(Document<'_>) -> yaml::Result<String>) -> Result<()> {
        self.0 = Document::parse(&self.0).and_then(edit).map_err(error)?;
        Ok(())
    }
}

pub(crate) fn error(cause: yaml::Error) -> Error {
    let error = match &cause {
        yaml::Error::Uneditable => Error::new(ErrorKind::Refused, &cause)
            .with_hint("write it as plain `key: value` lines, then try again"),
        yaml::Error::Invalid { no_break_space: Some(line), .. } => {
            Error::new(ErrorKind::Invalid, &cause).with_hint(format!(
                "line {line} has a no-break space; type an ordinary one, then try again"
            ))
        }
        _ => Error::new(ErrorKind::Invalid, &cause),
    };
    error.with_source(cause)
}
