//! The end of every history: the faults stop, and all work must finish.

use statekeep_core::health::repair::Tolerance;
use statekeep_core::profile::{Ghost, Intent, ProfileName};

use super::event::{Event, NAMES, SLOTS};
use super::explore::Coverage;
use super::guarantees::{Checked, Guarantee, require};
use super::scene::{OpenRun, Scene, name};
use crate::disk::Disk;
use crate::profile::layout as profiles;
use crate::stores::{Command, Ended, layout};

impl Scene {
    /// Stops the faults, ends every process, follows all advice, and checks that nothing is left undone.
    pub fn settle(&mut self, coverage: &mut Coverage) -> Checked {
        use Guarantee::CrashAnywhere;
        (0..SLOTS).for_each(|slot| self.kill(slot));
        for event in [Event::Blind(false), Event::ChatExits, Event::GatewayStops] {
            self.play(event, coverage)?;
        }
        let root = ProfileName::default_profile();
        let mut run = |scene: &mut Self, profile: &ProfileName, command, intent| {
            scene.launch(0, profile, command, intent);
            scene.play(Event::Run(0, u8::MAX), coverage)?;
            require(!scene.is_running(0), CrashAnywhere, "a command does not end")
                .map(|()| scene.last_ended)
        };
        let recovered = run(self, &root, Command::Recover, None)?;
        require(
            recovered == Some(Ended::Done),
            CrashAnywhere,
            "what a killed run left cannot be finished",
        )?;
        for _ in 0..2 {
            for intent in profiles::unfinished(&self.disk) {
                run(self, &root, Command::Recover, Some(intent))?;
            }
        }
        let is_only_rows =
            |intent: &Intent| matches!(intent, Intent::Migrate { .. } | Intent::Purge { .. });
        require(
            profiles::unfinished(&self.disk).iter().all(is_only_rows),
            CrashAnywhere,
            "a profile command stays unfinished",
        )?;

        let is_hidden =
            |text: &&str| profiles::sight(&self.disk, &name(text)).ghost() == Some(Ghost::Hidden);
        require(!NAMES[1..].iter().any(is_hidden), CrashAnywhere, "a tombstone hides a profile")?;

        for OpenRun { profile, ticket, .. } in self.runs.clone() {
            // The snapshot may itself need a repair before newer messages can be added to it.
            let mut is_over = || {
                let ended = run(self, &profile, Command::GuardFinish(ticket), None)?;
                Ok(!matches!(ended, Some(Ended::Guard(outcome)) if outcome.is_worth_retrying()))
            };
            require(is_over()? || is_over()?, CrashAnywhere, "a guard cannot finish")?;
        }
        for home in layout::homes(&self.disk) {
            let store = layout::store(&home);
            let is_well = |disk: &Disk| {
                let verdict = layout::verdict(disk, &store, disk.holders(&store), None);
                verdict.is_fit()
                    && !matches!(verdict, statekeep_core::health::Verdict::Corrupt(damage) if damage.is_derived())
            };
            if !is_well(&self.disk) {
                run(self, &home, Command::Repair(Tolerance::BestEffort), None)?;
                require(is_well(&self.disk), CrashAnywhere, "a repair leaves the store unfit")?;
            }
            if self.disk.peek(&layout::in_home(&home, layout::DEBTS)).is_some() {
                let paid =
                    run(self, &home, Command::AddNewer, None)? == Some(Ended::AddNewer(Ok(())));
                let has_store = self.disk.store(&store).is_some();
                require(paid || !has_store, CrashAnywhere, "a debt cannot be paid")?;
            }
        }
        self.reference.check_at_rest(&self.disk)
    }
}
