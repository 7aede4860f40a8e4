//! What can happen in a home, and random sequences of it.

use fastrand::Rng;
use statekeep_core::health::Damage;

use crate::disk::Fault;

/// The profiles of a scene. The last does not exist at first.
pub(super) const NAMES: [&str; 4] = ["default", "bot", "other", "spare"];
/// How many commands can run at once.
pub(super) const SLOTS: usize = 2;

/// A command, as a user gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Order {
    Check,
    Backup,
    GuardBegin,
    GuardFinish,
    Repair,
    DoctorFix,
    /// The part of `doctor --fix` that pays a guard's debts.
    AddNewer,
    Restore(u8),
    Merge(u8),
    Prune,
    Create,
    RenameTo(&'static str),
    Delete,
    /// Runs an unfinished profile command again.
    Retry,
}

/// Something that an update, a disk or a person does to a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Accident {
    /// It is damaged. If its tables are, the oldest message goes.
    Damage(Damage),
    /// Its tables are damaged, and the newest message goes.
    Torn,
    /// It is overwritten with zeros.
    Zeroed,
    /// It is cut to no bytes, and its WAL stays.
    Emptied,
    /// It is removed.
    Removed,
    /// Its writer dies in mid-transaction.
    HotJournal,
    /// Its oldest snapshot is copied over it.
    RolledBack,
    /// Its newest snapshot is damaged.
    SnapshotRots,
    /// Its user deletes the newest message.
    Pruned,
    /// An update deletes all but the oldest.
    MassDelete,
}

/// One thing that happens. An event that cannot happen in the scene as it is does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A command starts in a free slot, on a profile.
    Start(usize, Order, &'static str),
    /// The command in a slot takes up to this many steps.
    Run(usize, u8),
    /// It takes steps until this fault has hit, after so many disk operations.
    RunInto(usize, Fault, u8),
    /// The power fails inside the command's next few disk operations, and every process ends.
    PowerCut(usize, u8),
    /// Hermes commits a message.
    Append(&'static str),
    /// The agent rewrites its notes.
    Edit(&'static str),
    /// An accident hits a profile's store.
    Accident(Accident, &'static str),
    /// A chat opens a profile's store, creating it if need be.
    ChatOpens(&'static str),
    /// The chat takes an exclusive lock.
    ChatLocks,
    /// The chat writes the first schema if the store is new, and exits.
    ChatExits,
    /// A gateway starts, with or without a control socket.
    GatewayStarts(bool),
    /// It writes its routes back from memory.
    GatewayFlushes,
    /// It exits.
    GatewayStops,
    /// A thread that has a profile's path starts a guarded write, or takes its next step.
    LateWrite(&'static str),
    /// An old Hermes, which has no write guard, makes a dead profile's folder for a cache file.
    UnguardedWrite(&'static str),
    /// Holders become invisible, as on a network mount, or visible again.
    Blind(bool),
    /// The clock jumps to this time.
    Clock(u8),
}

/// The history of a seed.
pub fn history(seed: u64) -> Vec<Event> {
    let rng = &mut Rng::with_seed(seed);
    // Incidents need several things to meet in one profile, so each history has a favourite.
    let favourite = pick(rng, &NAMES[..3]);
    let mut events = Vec::new();
    for _ in 0..rng.usize(4..20) {
        let name = if rng.u8(..4) == 0 { pick(rng, &NAMES) } else { favourite };
        let slot = usize::from(rng.u8(..4) == 0);
        if rng.u8(..10) == 0 {
            // A guarded update: something happens between the two halves.
            events.extend([
                Event::Start(slot, Order::GuardBegin, name),
                Event::Run(slot, u8::MAX),
                Event::Append(name),
                Event::Append(name),
            ]);
            events.extend([
                if rng.u8(..4) == 0 {
                    Event::Accident(Accident::Torn, name)
                } else {
                    surroundings(rng, slot, name)
                },
                Event::Start(slot, Order::GuardFinish, name),
                progress(rng, slot),
            ]);
        } else if rng.bool() {
            events.push(Event::Start(slot, order(rng), name));
            events.push(progress(rng, slot));
        } else {
            events.push(surroundings(rng, slot, name));
        }
    }
    events
}

fn pick<T: Copy>(rng: &mut Rng, from: &[T]) -> T {
    from[rng.usize(..from.len())]
}

fn order(rng: &mut Rng) -> Order {
    use Order::*;
    let (which, to) = (rng.u8(..4), pick(rng, &NAMES[1..]));
    let orders = [
        Check,
        Backup,
        GuardBegin,
        GuardBegin,
        GuardFinish,
        GuardFinish,
        GuardFinish,
        Repair,
        DoctorFix,
        AddNewer,
        Restore(which),
        Restore(which),
        Merge(which),
        Prune,
        Create,
        RenameTo(to),
        RenameTo(to),
        Delete,
        Retry,
    ];
    pick(rng, &orders)
}

fn progress(rng: &mut Rng, slot: usize) -> Event {
    // Short commands have few operations, so faults favour the early ones.
    let horizon = pick(rng, &[8, 24, 56, 90]);
    match rng.u8(..10) {
        0..5 => Event::Run(slot, u8::MAX),
        5..7 => Event::Run(slot, rng.u8(1..56)),
        7..9 => Event::RunInto(
            slot,
            pick(rng, &[Fault::Sharing, Fault::Full, Fault::Io, Fault::Killed]),
            rng.u8(..horizon),
        ),
        _ => Event::PowerCut(slot, rng.u8(..horizon)),
    }
}

fn surroundings(rng: &mut Rng, slot: usize, name: &'static str) -> Event {
    use Accident::*;
    let damage = Damage(pick(rng, &statekeep_core::health::Damage::ALL));
    match rng.u8(..33) {
        0..5 => progress(rng, slot),
        5..10 => Event::Append(name),
        10..13 => Event::Accident(damage, name),
        13..17 => Event::Accident(
            pick(
                rng,
                &[
                    Zeroed,
                    Emptied,
                    Emptied,
                    Removed,
                    HotJournal,
                    RolledBack,
                    RolledBack,
                    SnapshotRots,
                    Pruned,
                    MassDelete,
                    Torn,
                ],
            ),
            name,
        ),
        17..19 => Event::ChatOpens(name),
        19 => Event::ChatLocks,
        20 => Event::ChatExits,
        21 => Event::GatewayStarts(rng.u8(..4) > 0),
        22 => Event::GatewayFlushes,
        23 => Event::GatewayStops,
        24..26 => Event::LateWrite(name),
        26 => Event::Blind(rng.u8(..3) == 0),
        27..29 => Event::UnguardedWrite(name),
        29..32 => Event::Edit(name),
        _ => Event::Clock(rng.u8(..)),
    }
}
