//! The JSON files that we store. Each says which version of its format it has.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::At;
use crate::sys::fs;
use crate::{Error, ErrorKind, Result};

/// The version of every format that this release writes.
pub(crate) const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
struct Stamped<'a, T> {
    format_version: u32,
    #[serde(flatten)]
    body: &'a T,
}

#[derive(Deserialize)]
struct Stamp {
    #[serde(default)]
    format_version: u32,
}

/// Writes `body`, which must serialise as an object, atomically and with the version.
pub(crate) fn write<T: Serialize>(path: &Path, body: &T) -> Result<()> {
    let stamped = Stamped { format_version: FORMAT_VERSION, body };
    let mut bytes = serde_json::to_vec_pretty(&stamped).at(path)?;
    bytes.push(b'\n');
    fs::write_atomic(path, &bytes)
}

/// Reads what [`write`] wrote; `None` if there is no such file.
pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    fs::read_text(path, fs::JSON_LIMIT)?.map(|text| parse(&text).at(path)).transpose()
}

/// The version is read first, since a newer format may have any shape.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    let found = serde_json::from_str::<Stamp>(text)?.format_version;
    if found > FORMAT_VERSION {
        let message = format!("it has format {found}, and this release reads {FORMAT_VERSION}");
        return Err(Error::new(ErrorKind::TooNew, message));
    }
    Ok(serde_json::from_str(text)?)
}
