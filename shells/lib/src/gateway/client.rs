//! Asking a gateway to do something.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use statekeep_core::profile::ProfileName;
use statekeep_sqlite::{Error, ErrorKind, Result};

use super::transport;

const ANSWER_LIMIT: u64 = 512 << 10;
const IDENTIFY_PATIENCE: Duration = Duration::from_secs(2);
const VERB_PATIENCE: Duration = Duration::from_secs(8);

/// A gateway that has answered on its control socket.
#[derive(Debug)]
pub(crate) struct Client {
    home: PathBuf,
    /// What it says its process id is.
    pub(crate) pid: Option<u32>,
}

impl Client {
    /// `None` if nobody listens; an error if someone does, and does not say who it is.
    pub(crate) fn connect(home: &Path) -> Result<Option<Self>> {
        use io::ErrorKind::{ConnectionRefused, InvalidInput, NotADirectory, NotFound};
        match exchange(home, "identify", json!({}), IDENTIFY_PATIENCE) {
            Ok(answer) => {
                let pid = answer["result"]["pid"].as_u64().and_then(|pid| pid.try_into().ok());
                Ok(Some(Self { home: home.into(), pid }))
            }
            Err(error) => match error.kind() {
                NotFound | NotADirectory | ConnectionRefused | InvalidInput => Ok(None),
                _ => Err(error.into()),
            },
        }
    }

    pub(crate) fn migrate(&self, old: &ProfileName, new: &ProfileName) -> Result<()> {
        self.insist("migrate-profile-identity", json!({ "old": old, "new": new }))
    }

    pub(crate) fn purge(&self, name: &ProfileName) -> Result<()> {
        self.insist("purge-profile-identity", json!({ "name": name }))
    }

    /// Makes it look at the profiles again. Returns whether it has let go of `name`.
    pub(crate) fn rescan(&self, name: &ProfileName) -> Result<bool> {
        let result = self.call("rescan-profiles", json!({}))?;
        let served = result["served_profiles"].as_array();
        Ok(served.is_some_and(|served| !served.iter().any(|it| it == name.as_str())))
    }

    /// The outer `ok` says only that the verb ran; this one says that it worked.
    fn insist(&self, verb: &str, params: Value) -> Result<()> {
        accepted(verb, &self.call(verb, params)?)
    }

    fn call(&self, verb: &str, params: Value) -> Result<Value> {
        let answer = exchange(&self.home, verb, params, VERB_PATIENCE).map_err(|error| {
            Error::new(ErrorKind::Busy, format!("the live gateway did not answer {verb}: {error}"))
                .with_source(error)
        })?;
        accepted(verb, &answer)?;
        Ok(answer["result"].clone())
    }
}

fn accepted(verb: &str, answer: &Value) -> Result<()> {
    if answer["ok"] == true {
        return Ok(());
    }
    let why = answer["error"].as_str().unwrap_or("it gave no reason");
    Err(Error::new(ErrorKind::Refused, format!("the live gateway refused {verb}: {why}")))
}

fn exchange(home: &Path, verb: &str, params: Value, patience: Duration) -> io::Result<Value> {
    let request = json!({ "verb": verb, "id": 1, "protocol": 1, "params": params });
    let home = home.to_owned();
    transport::within(patience, move || {
        let mut stream = transport::connect(&home)?;
        stream.write_all(format!("{request}\n").as_bytes())?;
        transport::read_line(stream, ANSWER_LIMIT)
    })
}
