//! The edits that a program may make to a YAML file.

use super::Document;
use crate::Result;

/// The text of a YAML file, as [`edit_yaml_guarded`](crate::edit_yaml_guarded) lends it.
///
/// An edit changes only the bytes of its value, and fails if the layout does not allow that.
#[derive(Debug)]
pub struct Yaml(pub(crate) String);

impl Yaml {
    /// The scalars at `path`, in which `*` stands for every item of a list.
    pub fn get(&self, path: &[&str]) -> Result<Vec<String>> {
        Ok(Document::parse(&self.0)?.texts(path))
    }

    /// Sets a top-level key to a text, or with `None` removes it.
    pub fn set(&mut self, key: &str, text: Option<&str>) -> Result<()> {
        self.0 = Document::parse(&self.0)?.set(key, text)?;
        Ok(())
    }

    /// Adds a text to the list under a top-level key, making the list if need be.
    pub fn push(&mut self, key: &str, text: &str) -> Result<()> {
        self.0 = Document::parse(&self.0)?.push(key, text)?;
        Ok(())
    }

    /// Replaces each scalar at `path`, of any depth, for which `change` has a new text.
    pub fn replace(
        &mut self,
        path: &[&str],
        change: impl FnMut(&str) -> Option<String>,
    ) -> Result<()> {
        self.0 = Document::parse(&self.0)?.rewrite(path, change)?;
        Ok(())
    }
}
