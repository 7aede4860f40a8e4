//! The operating system: files, locks and processes. Platform differences end here.

pub mod fs;
pub mod holders;
pub mod lock;
pub mod mount;
pub mod owner;
pub(crate) mod parallel;
pub mod paths;

/// A path as one word of a shell command.
pub fn quoted(path: impl AsRef<std::path::Path>) -> String {
    let text = path.as_ref().to_string_lossy();
    match text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        true => text.into(),
        false if cfg!(windows) => format!("\"{text}\""),
        false => format!("'{}'", text.replace('\'', "'\\''")),
    }
}
