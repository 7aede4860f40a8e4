//! What every command needs: the root, the chosen profile, and the person at the terminal.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use statekeep::{Error, ErrorKind, Home, Progress, Result, Root};

use crate::advice::in_this_root;
use crate::args::{Change, Global};
use crate::password;
use crate::report::Report;
use crate::terminal::{self, Meter};

pub struct Context {
    pub global: Global,
    meter: Meter,
    password: Option<String>,
    /// What this command did about the interrupted work of earlier ones.
    recovered: Arc<Mutex<Vec<String>>>,
}

impl Context {
    pub fn new(global: Global) -> Self {
        Self {
            meter: Meter::new(!global.quiet && !global.verbose),
            global,
            password: None,
            recovered: Arc::default(),
        }
    }

    pub fn read_password(&mut self) -> Result<()> {
        self.password = password::given(self.global.password_file.as_deref())?;
        Ok(())
    }

    pub fn progress(&self) -> &Progress {
        self.meter.progress()
    }

    /// The root, after a warning about any profile operation that is unfinished in it.
    pub fn root(&self) -> Result<Root> {
        let root = self.root_without_reminder()?;
        self.remind(&root, None);
        Ok(root)
    }

    /// As [`Self::root`], also where there is none yet.
    pub fn root_or_its_place(&self) -> Result<Root> {
        let root = self.configure(Root::locate(self.global.home.as_deref())?);
        self.remind(&root, None);
        Ok(root)
    }

    /// Warns of each unfinished profile operation, but for one that was just reported.
    pub fn remind(&self, root: &Root, reported: Option<&str>) {
        match root.unfinished_commands() {
            Ok(commands) => (commands.iter().filter(|command| Some(command.as_str()) != reported))
                .for_each(|command| {
                    self.warn(format!("`{}` is unfinished; run it again", in_this_root(command)))
                }),
            Err(error) => self.warn(error),
        }
    }

    pub fn root_without_reminder(&self) -> Result<Root> {
        let root = self.global.home.as_ref().map_or_else(Root::discover, Root::open)?;
        Ok(self.configure(root))
    }

    pub fn configure(&self, root: Root) -> Root {
        let recovered = Arc::clone(&self.recovered);
        let root = self.password.iter().fold(root, Root::with_password);
        root.with_progress(self.progress().clone())
            .with_repositories(statekeep_repo::Restic)
            .on_password_needed(password::ask)
            .assume_stopped(self.global.assume_stopped)
            .on_recovery(move |sentence| {
                terminal::warn(&format!("an earlier command was cut short; {sentence}"));
                recovered.lock().unwrap_or_else(PoisonError::into_inner).push(sentence.into());
            })
    }

    /// The profile that `-p` names, or the active one.
    pub fn home(&self, root: &Root) -> Result<Home> {
        self.global.profile.as_ref().map_or_else(|| root.active_home(), |name| root.home(name))
    }

    /// The profile that `-p` names, or all of them.
    pub fn homes(&self, root: &Root) -> Result<Vec<Home>> {
        let all = root.homes_on_disk()?;
        let Some(name) = &self.global.profile else { return Ok(all) };
        Ok(vec![
            all.into_iter().find(|home| home.name() == name).map_or_else(|| root.home(name), Ok)?,
        ])
    }

    /// Leaves the terminal to another program.
    pub fn clear_progress(&self) {
        self.meter.clear();
    }

    /// Warns at once, on stderr.
    pub fn warn(&self, message: impl std::fmt::Display) {
        self.meter.clear();
        terminal::warn(&message.to_string());
    }

    /// Shows what would be lost, and goes on only with `--yes` or once `answer` is typed.
    pub fn confirm(&self, change: Change, loss: &str, answer: &str) -> Result<()> {
        if change.yes {
            return Ok(());
        }
        let refuse = |why| Error::new(ErrorKind::Refused, format!("{why}; nothing was changed"));
        self.meter.clear();
        terminal::tell(loss);
        if !io::stdin().is_terminal() {
            return Err(refuse("this would lose data, and there is no terminal to ask at")
                .with_hint("pass --yes to go ahead, or --dry-run to look first"));
        }
        if self.meter.ask(&format!("Type {answer} to go ahead: ")).eq_ignore_ascii_case(answer) {
            Ok(())
        } else {
            Err(refuse("not confirmed").with_hint(format!("type {answer}, or pass --yes")))
        }
    }

    pub fn finish(&self, mut report: Report) -> ExitCode {
        self.meter.clear();
        let recovered = self.recovered.lock().unwrap_or_else(PoisonError::into_inner);
        if !recovered.is_empty() {
            report.field("recovered", &*recovered);
        }
        report.print(self.global.json, self.global.quiet)
    }
}
