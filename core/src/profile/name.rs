//! A profile's name, validated once.

use alloc::string::String;
use core::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

const DEFAULT: &str = "default";
const RESERVED: [&str; 7] = [DEFAULT, "main", "hermes", "root", "sudo", "test", "tmp"];
const LONGEST: usize = 64;

/// A name that is safe as one path component and as one part of a routing key.
///
/// ```
/// use statekeep_core::profile::ProfileName;
///
/// assert_eq!(" MyBot ".parse::<ProfileName>()?.as_str(), "mybot");
/// assert!("../etc".parse::<ProfileName>().is_err());
/// # Ok::<(), statekeep_core::profile::InvalidName>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ProfileName(String);

/// Text that cannot name a profile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a profile name: use 1 to 64 of a-z, 0-9, _ and -, starting with a letter or digit"
)]
pub struct InvalidName(String);

impl ProfileName {
    /// `default`, the name of the root itself.
    pub fn default_profile() -> Self {
        Self(DEFAULT.into())
    }

    /// Accepts only the exact form, as a folder must spell it. Use [`str::parse`] for typed input.
    pub fn exact(text: &str) -> Result<Self, InvalidName> {
        let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
        let valid = text.len() <= LONGEST
            && text.bytes().next().is_some_and(plain)
            && text.bytes().all(|byte| plain(byte) || byte == b'_' || byte == b'-');
        if valid { Ok(Self(text.into())) } else { Err(InvalidName(text.into())) }
    }

    /// Whether this names the root.
    pub fn is_default(&self) -> bool {
        self.0 == DEFAULT
    }

    /// Whether a profile may be given this name.
    ///
    /// Hermes refuses all of these but `main`, whose routes it confuses with the default profile's.
    pub fn is_available(&self) -> bool {
        !RESERVED.contains(&self.as_str())
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Trims and lower-cases first, as Hermes does.
impl FromStr for ProfileName {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        Self::exact(&text.trim().to_lowercase())
    }
}

impl TryFrom<String> for ProfileName {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, InvalidName> {
        Self::exact(&text)
    }
}

impl fmt::Display for ProfileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
