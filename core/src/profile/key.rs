//! Routing keys: `agent:<namespace>:<the rest>`.

use alloc::{format, string::String};
use core::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::ProfileName;

/// The string by which a gateway finds the profile and session of a chat.
///
/// ```
/// use statekeep_core::profile::RoutingKey;
///
/// let key: RoutingKey = "agent:mybot:telegram:dm:5".parse()?;
/// assert_eq!(key.moved_to("helper".parse()?).to_string(), "agent:helper:telegram:dm:5");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct RoutingKey {
    profile: ProfileName,
    /// Varies by platform and may hold colons, so it is never looked into.
    rest: String,
}

/// Text that is not a routing key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a routing key: expected agent:<profile>:<chat>")]
pub struct InvalidKey(String);

impl RoutingKey {
    /// What every key of `profile` starts with, and no other key does.
    ///
    /// The default profile writes `main`, so a profile that is called `main` writes `main~`.
    pub fn prefix(profile: &ProfileName) -> String {
        let namespace = match profile.as_str() {
            "default" => "main",
            "main" => "main~",
            name => name,
        };
        format!("agent:{namespace}:")
    }

    /// The profile that the key belongs to.
    pub fn profile(&self) -> &ProfileName {
        &self.profile
    }

    /// The key of the same chat under another profile.
    pub fn moved_to(&self, profile: ProfileName) -> Self {
        Self { profile, rest: self.rest.clone() }
    }
}

impl FromStr for RoutingKey {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        let parse = || {
            let (namespace, rest) = text.strip_prefix("agent:")?.split_once(':')?;
            let name = match namespace {
                "main" => "default",
                "main~" => "main",
                "default" => return None,
                name => name,
            };
            Some(Self { profile: ProfileName::exact(name).ok()?, rest: rest.into() })
        };
        parse().ok_or_else(|| InvalidKey(text.into()))
    }
}

impl TryFrom<String> for RoutingKey {
    type Error = InvalidKey;

    fn try_from(text: String) -> Result<Self, InvalidKey> {
        text.parse()
    }
}

impl From<RoutingKey> for String {
    fn from(key: RoutingKey) -> Self {
        format!("{key}")
    }
}

impl fmt::Display for RoutingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", Self::prefix(&self.profile), self.rest)
    }
}
