//! A repository behind a REST server, which may be one that rclone starts for us.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use rustic_backend::rclone::RcloneBackend;
use rustic_backend::rest::RestBackend;
use rustic_core::{BytesList, FileType, Id, RusticError, WriteBackend};
use statekeep::repository::shown;
use statekeep::{Error, ErrorKind, Result, quoted};

use crate::storage::Storage;

#[derive(Debug)]
pub(crate) struct Remote {
    server: Box<dyn WriteBackend>,
    shown: PathBuf,
    hint: String,
}

impl Remote {
    pub(crate) fn connect(location: &Path) -> Result<Self> {
        let (text, shown) = (location.to_string_lossy(), shown(location));
        let options = [("retry", "2"), ("timeout", "5m")];
        let options = BTreeMap::from(options.map(|(name, value)| (name.into(), value.into())));
        let Some(remote) = text.strip_prefix("rclone:") else {
            // The parser's error would repeat the address, and its password.
            let server =
                RestBackend::new(text.trim_start_matches("rest:"), options).map_err(|_| {
                    Error::new(ErrorKind::Invalid, "it is not an address")
                        .at(&shown)
                        .with_hint("write it as rest:https://USER:PASSWORD@HOST/PATH")
                })?;
            let hint = "check the network, the server and the login, then try again".into();
            return Ok(Self { server: Box::new(server), shown, hint });
        };
        let hint = format!(
            "check that rclone is installed, and that `rclone lsd {}` works",
            quoted(remote)
        );
        match RcloneBackend::new(remote, options) {
            Ok(server) => Ok(Self { server: Box::new(server), shown, hint }),
            Err(_) => {
                let error =
                    Error::new(ErrorKind::Busy, "it cannot be reached: rclone did not start");
                Err(error.at(&shown).with_hint(hint))
            }
        }
    }

    fn unreachable(&self, error: &RusticError) -> Error {
        let last = std::iter::successors(error.source(), |cause| (*cause).source()).last();
        let why = last.map(ToString::to_string).unwrap_or_else(|| "no answer".into());
        let why = why.split(" for url").next().unwrap_or_default();
        Error::new(ErrorKind::Busy, format!("it cannot be reached: {why}"))
            .at(&self.shown)
            .with_hint(&self.hint)
    }
}

impl Storage for Remote {
    fn create(&self) -> Result<()> {
        self.server.create().map_err(|error| self.unreachable(&error))
    }

    fn list(&self, kind: FileType) -> Result<Vec<(Id, u32)>> {
        let listed = self.server.list_with_size(kind).map_err(|error| self.unreachable(&error))?;
        // Any refusal passes for a missing config, so another request must tell which it was.
        if kind == FileType::Config
            && listed.is_empty()
            && let Err(error) = self.list(FileType::Key)
            && !error.to_string().contains("404 Not Found")
        {
            return Err(error);
        }
        Ok(listed)
    }

    fn read(&self, kind: FileType, id: &Id, part: Option<Range<u32>>) -> Result<Bytes> {
        match part {
            None => self.server.read_full(kind, id),
            Some(part) => {
                self.server.read_partial(kind, id, false, part.start, part.end - part.start)
            }
        }
        .map_err(|error| self.unreachable(&error))
    }

    fn write(&self, kind: FileType, id: &Id, content: BytesList, _: u64) -> Result<()> {
        self.server.write_bytes(kind, id, false, content).map_err(|error| self.unreachable(&error))
    }

    fn remove(&self, kind: FileType, id: &Id) -> Result<()> {
        self.server.remove(kind, id, false).map_err(|error| self.unreachable(&error))
    }
}
