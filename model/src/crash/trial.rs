//! One fault, from the moment it strikes to the end of the recovery.
//!
//! The order is: the fault; life, perhaps with a scheduled backup; `doctor --fix`; the same command
//! again. The oracle is asked after each step, as strictly as what the user was told allows.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;

use super::baseline::Baseline;
use super::fault::{Fault, Trouble};
use super::life::{Life, MARK};
use super::memory::Memory;
use super::reading::{Item, Part, Reading};
use super::trace::{Call, Fate};
use super::tree::Tree;
use super::user::{LOSS, Said};
use super::verdict::{Kind, Violation, at, require};
use crate::oracle::Oracle;

/// Findings by which `doctor` says that history is not where it belongs.
const ABOUT_LOSS: [&str; 3] = ["set-aside-history", "lost-history", "rolled-back"];

/// How a trial ended, if it did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    /// An earlier fault left the same disk and told the user as much.
    SeenBefore,
    AsUndisturbed,
    /// Something that an accident took is not back, and the last command says so.
    Reported,
}

pub(super) struct Trial<'a> {
    base: &'a Baseline,
    memory: &'a mut Memory,
    asked: Oracle<Item>,
    unasked: Oracle<Item>,
    tree: Tree,
    now: Reading,
    /// Whether any command has reported trouble or a recovery.
    is_warned: bool,
    /// Whether the command succeeded, and named a part of its own work that it left undone.
    has_caveat: bool,
    /// Whether the user has heard of the loss that even an undisturbed run has.
    knows_of_loss: bool,
    /// What happened, for the report of a failure.
    pub story: Vec<String>,
}

impl<'a> Trial<'a> {
    pub(super) fn new(base: &'a Baseline, memory: &'a mut Memory) -> Self {
        Self {
            base,
            memory,
            asked: base.asked.clone(),
            unasked: base.unasked.clone(),
            tree: Tree::default(),
            now: Reading::default(),
            is_warned: false,
            has_caveat: false,
            knows_of_loss: false,
            story: Vec::new(),
        }
    }

    pub(super) fn run(&mut self, fault: Fault, seed: u64) -> Result<Ending> {
        self.strike(fault)?;
        if !self
            .memory
            .disks
            .insert((self.tree.hash(), [self.is_warned, self.has_caveat, self.knows_of_loss]))
        {
            return Ok(Ending::SeenBefore);
        }
        self.tree.write(&self.base.user.home)?;
        self.base.user.minute.set(self.base.minute + 60);
        let mut hasher = DefaultHasher::new();
        (fault, seed).hash(&mut hasher);
        self.live(Life::new(hasher.finish()))?;
        self.doctor()?;
        self.again()
    }

    fn strike(&mut self, fault: Fault) -> Result<()> {
        let base = self.base;
        let call = base.calls.get(fault.call).map_or("the end".into(), Call::to_string);
        self.story.push(format!("{fault}, before {call}"));
        self.tree = match fault.trouble {
            Trouble::Kill => base.disk.after_kill(fault.call),
            Trouble::PowerCut(seed) => base.disk.after_power_cut(fault.call, seed),
            _ => return self.fail_calls(fault),
        };
        self.look("after the fault")?;
        if fault.call >= base.calls.len() {
            self.knows_of_loss = true;
            return Ok(base.check_success(&self.now)?);
        }
        // Nothing can help a report that is cut off when the work is over and its record gone.
        let is_over = !self.tree.files().any(|(path, _)| is_record(path));
        self.knows_of_loss = is_over && self.asked.check_ok(&self.now.holdings).is_ok();
        Ok(())
    }

    fn fail_calls(&mut self, fault: Fault) -> Result<()> {
        let base = self.base;
        base.tree.write(&base.user.home)?;
        base.user.minute.set(base.minute);
        let mut injector = fault.injector();
        let mut watcher = |call: &Call| {
            let fate = injector(call);
            Ok(if base.twin.is_some_and(|twin| twin.swallows(call)) { Fate::Swallow } else { fate })
        };
        let said = base.user.run_with(&base.job.words, Some(&mut watcher))?;
        self.tree = base.user.tree()?;
        self.hear(&said, "after the fault")?;
        let is_false = said.status == LOSS && !base.has_damage;
        require(!is_false, Kind::FalseAlarm, "a failed call was reported as damage")?;
        self.has_caveat = said.status == 0 && self.is_warned && base.job.may_skip_a_part();
        if said.status == 0 && !self.is_warned {
            base.check_success(&self.now)?;
        } else if said.status == 0 && !self.has_caveat {
            at("after it reported success", self.asked.check_ok(&self.now.holdings))?;
        }
        Ok(())
    }

    fn live(&mut self, life: Life) -> Result<()> {
        self.story.push(format!("{life:?}"));
        let committed = life.write(&self.base.user)?;
        let before = std::mem::take(&mut self.now.holdings.live);
        self.tree = self.base.user.tree()?;
        self.now = self.base.reader.read(&self.tree)?;
        // Only life's own writes are taken as meant: opening a half-done store may do more.
        let is_meant = |item: &&Item| item.text.contains(MARK) || item.part == Part::Damaged;
        let written: Vec<_> = self.now.holdings.live.difference(&before).filter(is_meant).collect();
        for oracle in [&mut self.asked, &mut self.unasked] {
            for item in &written {
                let is_older = |old: &&Item| old.is_beside(item) && old.part == item.part;
                if !matches!(item.part, Part::Row(_)) {
                    before.iter().filter(is_older).for_each(|old| oracle.erased(old));
                }
                oracle.wrote(item);
                if item.part == Part::Damaged {
                    oracle.to_replace(item);
                } else if self.now.is_in_damaged_file(item) {
                    oracle.damaged(item, &self.now.holdings);
                }
                self.base.job.overtaken_by(oracle, item);
            }
        }
        let rows = written.iter().filter(|it| it.is_row_of("messages") || it.is_row_of("tasks"));
        require(rows.count() == committed, Kind::SilentLoss, "a later commit cannot be read")?;
        at("once Hermes has written", self.asked.check_always(&self.now.holdings))?;
        if life.backs_up {
            let before = self.now.holdings.live.clone();
            let said = self.command(&["backup"], "after the scheduled backup")?;
            let is_fine = says_recovered(&said) || before == self.now.holdings.live;
            require(is_fine, Kind::SilentRecovery, "the scheduled backup changed the home")?;
        }
        Ok(())
    }

    fn doctor(&mut self) -> Result<()> {
        self.command(&["doctor", "--fix"], "after doctor --fix")?;
        let now = &self.now.holdings;
        at("after doctor --fix", self.asked.check_at_rest(now))?;
        // If nobody has said a word, the job must be done or not begun.
        if !self.is_warned && self.unasked.check_ok(now).is_err() {
            at("when doctor finds nothing", self.asked.check_ok(now))?;
        }
        Ok(())
    }

    fn again(&mut self) -> Result<Ending> {
        const MOMENT: &str = "after the recovery";
        let base = self.base;
        let mut is_reported = false;
        if let Some(words) = base.job.again(&self.tree) {
            base.job.ask(&mut self.asked, &self.now, [&base.start, &base.end]);
            let said = self.command(&words, MOMENT)?;
            is_reported = said.status == LOSS && base.said.status != LOSS;
        }
        at(MOMENT, self.asked.check_at_rest(&self.now.holdings))?;
        if let Err(breach) = self.asked.check_ok(&self.now.holdings) {
            if self.has_caveat || base.has_damage && (is_reported || self.doctor_sees_loss()?) {
                return Ok(Ending::Reported);
            }
            return Err(Violation::of(&breach, MOMENT).into());
        }
        base.check_shape(&self.now)?;
        let is_known = base.lost.is_empty() || self.knows_of_loss || self.doctor_sees_loss()?;
        require(is_known, Kind::SilentLoss, "the loss that an undisturbed run reports")?;
        Ok(Ending::AsUndisturbed)
    }

    fn doctor_sees_loss(&mut self) -> Result<bool> {
        let said = self.command(&["doctor"], "after a last doctor")?;
        Ok(said.findings().any(|found| ABOUT_LOSS.iter().any(|kind| found["kind"] == *kind)))
    }

    fn command(&mut self, words: &[impl AsRef<str>], moment: &str) -> Result<Said> {
        let words: Vec<_> = words.iter().map(|word| word.as_ref().to_owned()).collect();
        let said;
        (said, self.tree) = self.memory.run(&self.base.user, &self.tree, &words)?;
        self.hear(&said, moment)?;
        Ok(said)
    }

    /// Takes in what a command said and did.
    fn hear(&mut self, said: &Said, moment: &str) -> Result<()> {
        self.story.push(said.to_string());
        const PANIC: i32 = 101;
        require(said.status < PANIC, Kind::BadExit, &format!("a panic or a hang, {moment}"))?;
        self.look(moment)?;
        let is_advice =
            |kind: &serde_json::Value| kind == "no-snapshot" || kind == "stale-snapshot";
        self.is_warned |= said.status != 0
            || says_recovered(said)
            || said.remarks().iter().any(|remark| !self.base.said.remarks().contains(remark))
            || said.findings().any(|found| !is_advice(&found["kind"]));
        // While the store is still damaged, that status speaks of the damage.
        let is_damaged = self.now.holdings.live.iter().any(|item| item.part == Part::Damaged);
        self.knows_of_loss |= said.status == LOSS && !is_damaged;
        Ok(())
    }

    fn look(&mut self, moment: &str) -> Result<()> {
        self.now = self.base.reader.read(&self.tree)?;
        // Rolling back does not bring back the bytes of free pages, so a damaged file can change.
        for item in self.now.holdings.live.iter().filter(|item| item.part == Part::Damaged) {
            if self.base.start.is_in_damaged_file(item) && self.asked.items().all(|it| it != item) {
                self.asked.erased(item);
            }
        }
        self.story.extend(self.now.torn_snapshots.iter().cloned());
        require(self.now.torn_snapshots.is_empty(), Kind::TornSnapshot, moment)?;
        Ok(at(moment, self.asked.check_always(&self.now.holdings))?)
    }
}

fn says_recovered(said: &Said) -> bool {
    said.json["recovered"].as_array().is_some_and(|all| !all.is_empty())
}

fn is_record(path: &str) -> bool {
    let folders = ["journal", "guards", "untold"].map(|it| format!("/.statekeep/{it}/"));
    folders.iter().any(|folder| path.contains(folder)) && path.ends_with(".json")
}
