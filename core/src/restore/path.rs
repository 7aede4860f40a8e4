//! A path from a manifest, which must not lead out of the home.

use alloc::string::String;

use serde::{Deserialize, Serialize};

/// A relative path, with `/` between its parts, that stays below the folder it is joined to on
/// every platform.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct InsidePath(String);

/// A path that could lead anywhere.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the path {0:?} could lead outside the home")]
pub struct EscapingPath(String);

impl InsidePath {
    /// The path as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for InsidePath {
    type Error = EscapingPath;

    fn try_from(text: String) -> Result<Self, EscapingPath> {
        let is_plain = |part: &str| {
            // Windows drops trailing dots and spaces, and reads `C:x` as a path on another drive.
            !part.trim_end_matches(['.', ' ']).is_empty()
                && !part.contains(['\\', '\0'])
                && part.as_bytes().get(1) != Some(&b':')
        };
        if text.split('/').all(is_plain) { Ok(Self(text)) } else { Err(EscapingPath(text)) }
    }
}

impl core::fmt::Display for InsidePath {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str(&self.0)
    }
}
