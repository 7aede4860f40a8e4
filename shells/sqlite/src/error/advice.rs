//! What to do next, in a form that a program can act on and a command can word.

use std::fmt;
use std::path::{Path, PathBuf};

use statekeep_core::profile::ProfileName;
use statekeep_core::{Action, Aim};

/// One next step, and what it concerns. It displays as a command that takes that step.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remedy {
    /// What to do.
    pub action: Action,
    /// The profile that it concerns, if that is known.
    pub profile: Option<ProfileName>,
    /// The file that it concerns, if there is one.
    pub path: Option<PathBuf>,
}

impl Remedy {
    /// Aims it at this profile and this file, where it is not aimed yet.
    pub fn aimed_at(self, profile: Option<&ProfileName>, path: Option<&Path>) -> Self {
        if self.profile.is_some() || self.path.is_some() {
            return self;
        }
        Self { profile: profile.cloned(), path: path.map(Path::to_owned), ..self }
    }
}

impl<A: Into<Action>> From<A> for Remedy {
    fn from(action: A) -> Self {
        Self { action: action.into(), profile: None, path: None }
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.action.words(|text| quoted(text));
        match (self.action.aim(), &self.profile, &self.path) {
            (Aim::SameCommand, ..) => f.write_str(&words),
            (Aim::Store | Aim::File, _, Some(path)) => {
                write!(f, "statekeep {words} {}", quoted(path))
            }
            (Aim::Store | Aim::Profile, Some(profile), _) => {
                write!(f, "statekeep -p {profile} {words}")
            }
            (Aim::File, ..) => write!(f, "statekeep {words} FILE"),
            _ => write!(f, "statekeep {words}"),
        }
    }
}

/// A sentence on what to do next, with any number of [`Remedy`]s in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Advice(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Text(String),
    Remedy(Remedy),
}

impl Advice {
    /// `sentence`, with `remedy` in the place of its `{}`.
    pub fn new(sentence: &'static str, remedy: impl Into<Remedy>) -> Self {
        let (before, after) = sentence.split_once("{}").unwrap_or((sentence, ""));
        Self(vec![Part::Text(before.into()), Part::Remedy(remedy.into()), Part::Text(after.into())])
    }

    /// This, and then `more`.
    pub fn and(mut self, more: impl Into<Self>) -> Self {
        self.0.extend(more.into().0);
        self
    }

    /// Its steps, in order.
    pub fn remedies(&self) -> impl Iterator<Item = &Remedy> {
        self.0.iter().filter_map(|part| match part {
            Part::Remedy(remedy) => Some(remedy),
            Part::Text(_) => None,
        })
    }

    /// The sentence, with each step in the words that `word` gives it.
    pub fn worded(&self, word: impl Fn(&Remedy) -> String) -> String {
        let each = self.0.iter().map(|part| match part {
            Part::Text(text) => text.clone(),
            Part::Remedy(remedy) => word(remedy),
        });
        each.collect()
    }

    /// As [`Remedy::aimed_at`], for each step.
    pub fn aimed_at(self, profile: Option<&ProfileName>, path: Option<&Path>) -> Self {
        let aim = |part| match part {
            Part::Remedy(remedy) => Part::Remedy(remedy.aimed_at(profile, path)),
            text => text,
        };
        Self(self.0.into_iter().map(aim).collect())
    }
}

impl From<String> for Advice {
    fn from(text: String) -> Self {
        Self(vec![Part::Text(text)])
    }
}

impl From<&str> for Advice {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Action> for Advice {
    fn from(action: Action) -> Self {
        Self::new("{}", action)
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.worded(Remedy::to_string))
    }
}

/// A path as one word of a shell command.
pub fn quoted(path: impl AsRef<Path>) -> String {
    let text = path.as_ref().to_string_lossy();
    // A word that begins with a dash would be taken for an option.
    let text = if text.starts_with('-') { format!("./{text}") } else { text.into() };
    if text.chars().all(|c| c.is_alphanumeric() || "/._-:".contains(c)) {
        text
    } else if cfg!(windows) {
        format!("\"{text}\"")
    } else {
        format!("'{}'", text.replace('\'', "'\\''"))
    }
}
