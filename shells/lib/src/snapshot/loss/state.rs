//! A home or a snapshot, as far as [`compare`] needs it.

use jiff::Timestamp;
use statekeep_core::restore::compare::{self, Conversations, Gone};
use statekeep_core::restore::prune::{File, Holdings};
use statekeep_hermes::entries;
use statekeep_hermes::files::{self, STORE};
use statekeep_hermes::manifest::{Counts, Scope};
use statekeep_sqlite::Result;

use crate::hermes::chats;
use crate::home::{Home, Layout};
use crate::snapshot::{Snapshot, holdings, take};

pub(crate) struct State {
    /// In Unix seconds.
    time: i64,
    /// `None` if its store cannot be read, or is empty: that has a verdict of its own.
    conversations: Option<Conversations>,
    with_text: Option<u64>,
    holdings: Holdings,
    /// Whether it knows only of what a quick snapshot holds.
    is_quick: bool,
}

impl State {
    pub(crate) fn of_snapshot(snapshot: &Snapshot) -> Result<Self> {
        let conversations = match snapshot.held {
            _ if !snapshot.looks_good() => None,
            Some(_) => snapshot.whole()?.into_owned().statekeep.map(|record| record.conversations),
            None => readable(chats::conversations(&snapshot.store()))?,
        };
        let with_text = snapshot.counts.map(|counts| counts.with_text);
        let holdings = holdings::of_snapshot(snapshot, Timestamp::now())?;
        Ok(Self {
            time: snapshot.created,
            conversations,
            with_text,
            holdings,
            is_quick: snapshot.scope == Scope::Quick,
        })
    }

    /// Messages that have lost their text show only with `counts`, which takes reading every row.
    pub(crate) fn of_home(
        home: &Home,
        snapshots: &[Snapshot],
        counts: Option<Counts>,
    ) -> Result<Self> {
        let now = Timestamp::now();
        Ok(Self {
            time: now.as_second(),
            conversations: chats::conversations(&home.store()).ok().flatten(),
            with_text: counts.map(|counts| counts.with_text),
            holdings: holdings::of_live(home, take::known_databases(snapshots.iter()), now)?,
            is_quick: false,
        })
    }

    /// Whether it is known what it has of this file or folder.
    pub(super) fn shows(&self, subject: &str) -> bool {
        let is_unread = |(path, file): (&String, &File)| {
            file.entries.is_none()
                && files::is_within(subject.trim_end_matches('/'), path.trim_end_matches('/'))
        };
        match subject {
            STORE => self.conversations.is_some(),
            _ => {
                (!self.is_quick || files::is_quick(subject))
                    && !self.holdings.files.iter().any(is_unread)
            }
        }
    }

    /// What this state of `home` has and `later` lacks.
    pub(crate) fn gone_in(mut self, later: &Self, layout: &Layout, home: &Home) -> Vec<Gone> {
        self.holdings.files.retain(|path, _| {
            files::bulk(path).is_none() && !entries::is_passing_file(path) && later.shows(path)
        });
        let files = compare::files(&self.holdings, &later.holdings, entries::kind);
        self.messages_gone_in(later, layout, home).into_iter().chain(files).collect()
    }

    fn messages_gone_in(&self, later: &Self, layout: &Layout, home: &Home) -> Option<Gone> {
        let (before, mut now) = (self.conversations.as_ref()?, later.conversations.clone()?);
        let textless =
            self.with_text.zip(later.with_text).map_or(0, |(had, has)| had.saturating_sub(has));
        let expired = chats::expired(home, self.time, later.time);
        let gone = compare::history(STORE, [before, &now], textless, expired.clone())?;
        if !gone.is_large {
            return Some(gone);
        }
        // Hermes moves chats to the profile that they belong to.
        let mut moved = 0;
        for other in layout.homes().ok().into_iter().flatten().filter(|other| other != home) {
            let theirs = chats::conversations(&other.store()).ok().flatten().unwrap_or_default();
            for (id, size) in theirs.into_iter().filter(|(id, _)| before.contains_key(id)) {
                now.entry(id).or_insert_with(|| {
                    moved += size.0;
                    size
                });
            }
        }
        compare::history(STORE, [before, &now], textless.saturating_sub(moved), expired)
    }
}

fn readable<T>(read: Result<Option<T>>) -> Result<Option<T>> {
    match read {
        Err(error) if error.is_about_content() => Ok(None),
        read => read,
    }
}
