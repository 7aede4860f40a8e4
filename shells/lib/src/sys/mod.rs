//! The operating system: files, locks and processes. Platform differences end here.

pub(crate) mod fs;
pub(crate) mod holders;
pub(crate) mod lock;
pub(crate) mod mount;
pub(crate) mod owner;

/// A path as one word of a shell command.
pub(crate) fn quoted(path: impl AsRef<std::path::Path>) -> String {
    let text = path.as_ref().to_string_lossy();
    match text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        true => text.into(),
        false if cfg!(windows) => format!("\"{text}\""),
        false => format!("'{}'", text.replace('\'', "'\\''")),
    }
}
