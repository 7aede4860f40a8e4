//! What statekeep knows of Hermes Agent, as data and pure functions.
//!
//! Nothing here reads a file, a clock or a database. The `statekeep` crate applies it to real homes,
//! and is the one to depend on.
//!
//! ```
//! use statekeep_hermes::{places::Kind, rekey::Rule};
//!
//! let rule = Rule::new("mybot".parse()?, "helper".parse()?, Vec::new());
//! assert_eq!(rule.value(Kind::Key, "agent:mybot:cli").as_deref(), Some("agent:helper:cli"));
//! assert_eq!(rule.value(Kind::Key, "agent:mybot2:cli"), None);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

pub mod changes;
pub mod control;
pub mod edit;
pub mod entries;
pub mod export;
pub mod files;
pub mod json;
pub mod layouts;
pub mod logins;
pub mod manifest;
pub mod message;
pub mod moved;
pub mod oddities;
pub mod places;
pub mod pruning;
pub mod rekey;
pub mod schedule;
pub mod schema;
pub mod search;
pub mod session;
pub mod settings;
pub mod transcript;
pub mod yaml;
