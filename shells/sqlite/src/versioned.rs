//! The JSON files that we store. Each says which version of its format it has.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use statekeep_core::Stored;

use crate::error::{At, Error, ErrorKind, Result};
use crate::sys::fs;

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
pub fn write<T: Stored + Serialize>(path: &Path, body: &T) -> Result<()> {
    let bytes = text(body).at(path)?.into_bytes();
    if bytes.len() as u64 > fs::JSON_LIMIT {
        let (size, limit) = (bytes.len(), fs::JSON_LIMIT);
        let message = format!("it would have {size} bytes, and no more than {limit} can be read");
        return Err(Error::new(ErrorKind::Invalid, message).at(path));
    }
    fs::write_atomic(path, &bytes)
}

/// What [`write`] writes.
pub fn text<T: Stored + Serialize>(body: &T) -> Result<String> {
    Ok(serde_json::to_string_pretty(&Stamped { format_version: T::VERSION, body })? + "\n")
}

/// Reads what [`write`] wrote; `None` if there is no such file.
pub fn read<T: Stored + DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    fs::read_text(path, fs::JSON_LIMIT)?.map(|text| parse(&text).at(path)).transpose()
}

/// The version is read first, since a newer format may have any shape.
pub fn parse<T: Stored + DeserializeOwned>(text: &str) -> Result<T> {
    let found = serde_json::from_str::<Stamp>(text)?.format_version;
    if found > T::VERSION {
        let message = format!("it has format {found}, and this release reads {}", T::VERSION);
        return Err(Error::new(ErrorKind::TooNew, message));
    }
    Ok(serde_json::from_str(text)?)
}
