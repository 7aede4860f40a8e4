//! One home, while it is being examined.

use std::fmt::Display;
use std::path::Path;

use statekeep_hermes::manifest::Counts;
use statekeep_sqlite::{Advice, Result};

use super::{DoctorOptions, Finding, Severity};
use crate::home::Home;
use crate::recovery::Locker;
use crate::snapshot::Listing;
use crate::snapshot::loss::notes::{self, Note};

pub(super) struct Visit<'a> {
    pub(super) locker: Locker<'a>,
    pub(super) home: &'a Home,
    pub(super) options: &'a DoctorOptions,
    pub(super) listing: Listing,
    /// `None` if the store cannot be read. That has its own finding.
    pub(super) counts: Option<Counts>,
}

impl Visit<'_> {
    pub(super) fn warning(
        &self,
        kind: &'static str,
        path: &Path,
        message: impl Display,
        next: impl Into<Advice>,
    ) -> Finding {
        Finding::new(kind, Severity::Warning, self.home.name(), path, message, next)
    }

    pub(super) fn problem(
        &self,
        kind: &'static str,
        path: &Path,
        message: impl Display,
        next: impl Into<Advice>,
    ) -> Finding {
        Finding::new(kind, Severity::Problem, self.home.name(), path, message, next)
    }

    /// A finding that may be as its user wants it, and that `subject` tells from any other.
    pub(super) fn unless_accepted(
        &self,
        subject: &str,
        finding: impl FnOnce() -> Result<Option<Finding>>,
    ) -> Result<Option<Finding>> {
        if notes::accepted(&notes::all(self.home)?, subject, i64::MIN) > 0 {
            return Ok(None);
        }
        let Some(finding) = finding()? else { return Ok(None) };
        if self.options.accept {
            Note::accepting(subject, 0).write(self.home)?;
        }
        Ok(Some(Finding { fixed: self.options.accept, may_be_meant: true, ..finding }))
    }
}
