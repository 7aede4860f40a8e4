//! Each profile machine, as a transcript: given these replies, these effects and this ending.

use std::fmt::Debug;

use statekeep_core::profile::*;
use statekeep_core::{Failure, Holders, Machine, Step};

const BUSY: Reply = Reply::Failed(Failure::Busy);
const ABSENT: Sighting = Sighting { folder: Folder::Absent, tombstone: false };
const SHELL: Sighting = Sighting { folder: Folder::Shell, tombstone: false };
const STRAY: Sighting = Sighting { folder: Folder::Stray, tombstone: false };
const LIVE: Sighting = Sighting { folder: Folder::Profile, tombstone: false };
const HIDDEN: Sighting = Sighting { folder: Folder::Profile, tombstone: true };
const DRY: Options = Options { dry_run: true, strict: false };
const WET: Options = Options { dry_run: false, strict: false };

const VACATE: &str = "Lock Survey Record StopGateway Tombstone Release FindHolders";
const SETTLE: &str = "FindGateway(0) RewriteAll(0) FindGateway(0) CheckRoutes(0)";
const FOLLOW: &str = "RecordMoved LiftTargetTombstone NotePreviousName RemoveService Repoint";

fn name(text: &str) -> ProfileName {
    text.parse().unwrap()
}

fn survey(subject: Sighting, target: Sighting, standing: Standing) -> Survey {
    Survey { subject, target, standing, strangers: Holders::None, collisions: false, homes: 1 }
}

/// The effects and the outcome. Each scripted reply is used once; other effects go well.
fn transcript<M>(mut machine: M, survey: Survey, script: &[(&str, Reply)]) -> String
where
    M: Machine<Reply = Reply, Effect: Debug, Outcome: Debug>,
{
    let (mut script, mut told) = (script.to_vec(), String::new());
    while let Step::Do(effect) = machine.step() {
        let effect = format!("{effect:?}").replace("Settle(", "").replace("))", ")");
        let reply = match (
            script.iter().position(|(at, _)| *at == effect),
            effect.split('(').next().unwrap(),
        ) {
            (Some(index), _) => script.remove(index).1,
            (_, "Survey" | "Resurvey") => Reply::Surveyed(survey),
            (_, "FindHolders") => Reply::Held(Holders::None),
            (_, "FindGateway") => Reply::Found(Gateway::Stopped),
            (_, "CheckRoutes") => Reply::RoutesLeft(false),
            (_, "LookBack") => Reply::Seen(ABSENT),
            _ => Reply::Done,
        };
        machine.resume(reply);
        told += &format!("{effect} ");
        assert!(told.len() < 2000, "{told}");
    }
    assert_eq!(script, [], "{told}");
    machine.resume(Reply::Done);
    let Step::Finish(outcome) = machine.step() else { panic!("a reply after the end woke it") };
    format!("{told}= {outcome:?}")
}

#[track_caller]
fn assert_ends(transcript: String, ending: &str) {
    assert!(transcript.ends_with(ending), "{transcript}\ndoes not end with\n{ending}");
}

fn rename(survey: Survey, script: &[(&str, Reply)]) -> String {
    transcript(Retire::rename(&name("a"), &name("b"), WET), survey, script)
}

fn delete(survey: Survey, script: &[(&str, Reply)]) -> String {
    transcript(Retire::delete(&name("a"), WET), survey, script)
}

fn fresh() -> Survey {
    survey(LIVE, ABSENT, Standing::Fresh)
}

#[test]
fn names_that_cannot_work_are_refused_before_any_effect() {
    let rename = |old, new| transcript(Retire::rename(&name(old), &name(new), WET), fresh(), &[]);
    let migrate =
        |old, new| transcript(Identity::migrate(&name(old), &name(new), WET), fresh(), &[]);
    assert_eq!(
        [rename("default", "b"), migrate("default", "b"), migrate("a", "default")],
        ["= Refused(Default)"; 3]
    );
    assert_eq!([rename("a", "a"), migrate("a", "a")], ["= Refused(SameName)"; 2]);
    assert_eq!(rename("a", "main"), "= Refused(Reserved)");
    assert_eq!(transcript(Create::new(&name("main"), WET), fresh(), &[]), "= Refused(Reserved)");
    assert_eq!(
        transcript(Retire::delete(&name("default"), WET), fresh(), &[]),
        "= Refused(Default)"
    );
}

#[test]
fn a_rename_and_a_delete_take_their_steps_in_order() {
    let tidy = "LookBack LiftTombstone Announce Clear = Done";
    assert_eq!(rename(fresh(), &[]), format!("{VACATE} Move {FOLLOW} {SETTLE} {tidy}"));
    assert_eq!(
        rename(
            Survey { collisions: true, ..survey(LIVE, SHELL, Standing::Fresh) },
            &[("Release", BUSY), ("Announce", BUSY)]
        ),
        format!("{VACATE} SweepTarget Move {FOLLOW} {SETTLE} {tidy}")
    );
    for (subject, target) in [(LIVE, ABSENT), (HIDDEN, SHELL), (SHELL, STRAY)] {
        assert_eq!(
            delete(survey(subject, target, Standing::Fresh), &[]),
            format!(
                "{VACATE} Move RecordMoved RemoveService Repoint {SETTLE} Erase LookBack Announce Clear = Done"
            )
        );
    }
}

#[test]
fn what_stands_in_the_way_is_refused_before_any_change() {
    use Standing::*;
    for (survey, refusal) in [
        (survey(LIVE, ABSENT, Blocked), "Blocked"),
        (survey(HIDDEN, ABSENT, Fresh), "NoSubject"),
        (survey(ABSENT, LIVE, Fresh), "NoSubject"),
        (survey(LIVE, STRAY, Fresh), "Taken"),
        (Survey { strangers: Holders::Unknown, ..fresh() }, "InUse"),
    ] {
        assert_eq!(rename(survey, &[]), format!("Lock Survey = Refused({refusal})"));
    }
    assert_eq!(delete(survey(ABSENT, ABSENT, Fresh), &[]), "Lock Survey = Refused(NoSubject)");
    assert_eq!(rename(fresh(), &[("Lock", BUSY)]), "Lock = Failed(Busy)");
    assert_eq!(rename(fresh(), &[("Survey", Reply::Done)]), "Lock Survey = Failed(Error)");

    let look = |survey| {
        transcript(
            Retire::rename(&name("a"), &name("b"), Options { strict: true, ..DRY }),
            survey,
            &[],
        )
    };
    assert_eq!([look(fresh()), look(survey(ABSENT, LIVE, Moved))], ["Survey = Planned"; 2]);
    assert_eq!(look(Survey { collisions: true, ..fresh() }), "Survey = Refused(Collision)");
    assert_eq!(look(survey(LIVE, LIVE, Begun)), "Survey = Refused(Taken)");
}

#[test]
fn a_failure_before_the_move_is_undone() {
    let undo = "LiftTombstone Announce Clear";
    for step in ["Record", "StopGateway", "Tombstone", "FindHolders", "SweepTarget"] {
        let told = rename(survey(LIVE, SHELL, Standing::Fresh), &[(step, BUSY)]);
        assert_ends(told, &format!("{step} {undo} = Failed(Busy)"));
    }
    for holders in [Holders::Some, Holders::Unknown] {
        assert_eq!(
            delete(fresh(), &[("FindHolders", Reply::Held(holders))]),
            format!("{VACATE} {undo} = Refused(InUse)")
        );
    }
    assert_ends(
        rename(fresh(), &[("Move", BUSY)]),
        &format!("Move Resurvey {undo} = Failed(Busy)"),
    );
    assert_ends(
        rename(fresh(), &[("Move", BUSY), ("LiftTombstone", BUSY)]),
        "Announce = Unfinished(Busy)",
    );
    let hidden = survey(HIDDEN, ABSENT, Standing::Fresh);
    assert_ends(delete(hidden, &[("Move", BUSY)]), "Resurvey Announce Clear = Failed(Busy)");
}

#[test]
fn a_move_that_failed_and_yet_happened_goes_on() {
    let moved = Reply::Surveyed(survey(ABSENT, LIVE, Standing::Begun));
    assert_ends(rename(fresh(), &[("Move", BUSY), ("Resurvey", moved)]), "Clear = Done");
}

#[test]
fn a_failure_after_the_move_is_remembered() {
    for step in ["RecordMoved", "LiftTargetTombstone", "Clear"] {
        assert_ends(rename(fresh(), &[(step, BUSY)]), &format!("{step} = Unfinished(Busy)"));
    }
    for step in ["NotePreviousName", "RemoveService", "Repoint", "LookBack", "LiftTombstone"] {
        let told = rename(fresh(), &[(step, BUSY)]);
        assert!(told.contains(SETTLE) && told.ends_with("Announce = Unfinished(Busy)"), "{told}");
    }
    assert_ends(delete(fresh(), &[("Erase", BUSY)]), "Erase LookBack Announce = Unfinished(Busy)");
    assert_ends(
        rename(fresh(), &[("RewriteAll(0)", BUSY)]),
        "LiftTombstone Announce Remember = RowsLeft",
    );
    assert_ends(
        rename(fresh(), &[("RewriteAll(0)", BUSY), ("Remember", BUSY)]),
        "= Unfinished(Busy)",
    );
}

#[test]
fn only_a_shell_is_swept_from_the_old_name() {
    let back = |seen| ("LookBack", Reply::Seen(seen));
    assert_ends(
        rename(fresh(), &[back(SHELL)]),
        "SweepSubject LiftTombstone Announce Clear = Done",
    );
    assert_ends(delete(fresh(), &[back(SHELL)]), "SweepSubject Announce Clear = Done");
    assert_ends(
        rename(fresh(), &[back(SHELL), ("SweepSubject", BUSY)]),
        "SweepSubject Announce = Unfinished(Busy)",
    );
    for seen in [STRAY, HIDDEN] {
        assert_ends(rename(fresh(), &[back(seen)]), "LookBack Announce Clear = Done");
    }
}

#[test]
fn a_second_run_goes_on_from_where_the_folder_is() {
    use Standing::{Begun, Moved};
    assert_eq!(rename(survey(HIDDEN, ABSENT, Begun), &[]), rename(fresh(), &[]));
    assert_eq!(delete(survey(HIDDEN, ABSENT, Begun), &[]), delete(fresh(), &[]));
    for survey in [survey(SHELL, HIDDEN, Begun), survey(HIDDEN, LIVE, Moved)] {
        assert!(rename(survey, &[]).starts_with(&format!("Lock Survey {FOLLOW} {SETTLE}")));
    }
    for survey in [survey(SHELL, STRAY, Begun), survey(ABSENT, ABSENT, Begun)] {
        assert!(delete(survey, &[]).starts_with("Lock Survey RecordMoved RemoveService"));
    }
    let held = |subject| Survey { strangers: Holders::Some, ..survey(subject, ABSENT, Begun) };
    assert_eq!(
        rename(held(HIDDEN), &[]),
        "Lock Survey LiftTombstone Announce Clear = Refused(InUse)"
    );
    assert_eq!(delete(held(HIDDEN), &[]), "Lock Survey = Unfinished(Busy)");
    let failing = [("Tombstone", Reply::Failed(Failure::Error))];
    assert_ends(delete(survey(HIDDEN, ABSENT, Begun), &failing), "Tombstone = Unfinished(Error)");
}

#[test]
fn a_second_run_respects_what_another_tool_did_meanwhile() {
    use Standing::{Begun, Moved};
    assert_eq!(
        rename(survey(ABSENT, ABSENT, Begun), &[]),
        "Lock Survey Clear = Refused(NoSubject)"
    );
    assert_eq!(rename(survey(ABSENT, ABSENT, Moved), &[]), "Lock Survey Clear = Refused(NoTarget)");
    assert_ends(
        rename(survey(HIDDEN, LIVE, Begun), &[]),
        "Survey LiftTombstone Announce Clear = Refused(Taken)",
    );
    assert_ends(rename(survey(LIVE, LIVE, Moved), &[]), "NotePreviousName Announce Clear = Done");
    assert_eq!(
        delete(survey(LIVE, STRAY, Begun), &[("LookBack", Reply::Seen(LIVE))]),
        "Lock Survey RecordMoved Erase LookBack Announce Clear = Done"
    );
}

#[test]
fn a_create_builds_out_of_sight_and_never_over_data() {
    use Standing::*;
    let create = |subject, standing, options, script: &[_]| {
        transcript(Create::new(&name("a"), options), survey(subject, ABSENT, standing), script)
    };
    let finish = "LiftTombstone MakeAlias Announce Clear = Done";
    assert_eq!(
        create(ABSENT, Fresh, WET, &[("Announce", BUSY)]),
        format!("Lock Survey Record Stage Install {finish}")
    );
    assert_eq!(
        create(SHELL, Begun, WET, &[]),
        format!("Lock Survey Record Stage Sweep Install {finish}")
    );
    assert_eq!(create(HIDDEN, Begun, WET, &[]), format!("Lock Survey {finish}"));
    assert_eq!(create(HIDDEN, Fresh, WET, &[]), "Lock Survey = Refused(Taken)");
    assert_eq!(create(STRAY, Begun, WET, &[]), "Lock Survey Clear = Refused(Taken)");
    assert_eq!(create(ABSENT, Blocked, WET, &[]), "Lock Survey = Refused(Blocked)");
    assert_eq!(create(ABSENT, Fresh, DRY, &[]), "Survey = Planned");
    assert_eq!(create(STRAY, Begun, DRY, &[]), "Survey = Refused(Taken)");
    assert_eq!(create(ABSENT, Fresh, WET, &[("Lock", BUSY)]), "Lock = Failed(Busy)");
    for step in ["Record", "Stage", "Sweep", "Install", "LiftTombstone", "MakeAlias", "Clear"] {
        assert_ends(
            create(SHELL, Fresh, WET, &[(step, BUSY)]),
            &format!("{step} = Unfinished(Busy)"),
        );
    }
}

#[test]
fn rows_are_taken_only_from_a_dead_name_for_a_live_one() {
    use Standing::*;
    let migrate = |options, survey, script: &[_]| {
        transcript(Identity::migrate(&name("a"), &name("b"), options), survey, script)
    };
    let ready = survey(SHELL, LIVE, Fresh);
    assert_eq!(migrate(WET, ready, &[]), format!("Lock Survey Record {SETTLE} Clear = Done"));
    assert_eq!(migrate(DRY, ready, &[]), "Survey = Planned");
    assert_eq!(migrate(WET, survey(HIDDEN, LIVE, Fresh), &[]), "Lock Survey = Refused(StillLive)");
    assert_eq!(migrate(WET, survey(ABSENT, HIDDEN, Fresh), &[]), "Lock Survey = Refused(NoTarget)");
    assert_eq!(migrate(WET, survey(ABSENT, LIVE, Blocked), &[]), "Lock Survey = Refused(Blocked)");
    assert_eq!(
        migrate(WET, survey(LIVE, LIVE, Begun), &[]),
        "Lock Survey Clear = Refused(StillLive)"
    );
    assert_eq!(migrate(DRY, survey(LIVE, LIVE, Begun), &[]), "Survey = Refused(StillLive)");
    assert_ends(migrate(WET, ready, &[("Record", BUSY)]), "Record = Failed(Busy)");
    assert_ends(migrate(WET, ready, &[("Clear", BUSY)]), "Clear = Unfinished(Busy)");
}

#[test]
fn routes_are_never_written_behind_a_gateway() {
    let purge = |dead, homes, script: &[_]| {
        let survey = Survey { homes, ..survey(ABSENT, ABSENT, Standing::Fresh) };
        transcript(Identity::purge(&name(dead), WET), survey, script)
            .replace("Lock Survey Record ", "")
    };
    let [stopped, listening, deaf] = [Gateway::Stopped, Gateway::Listening, Gateway::Deaf]
        .map(|it| ("FindGateway(0)", Reply::Found(it)));
    let beside = "RewriteUnowned(0) CheckRoutes(0)";
    assert_eq!(
        purge("a", 1, &[listening]),
        format!("FindGateway(0) AskGateway(0) {beside} Clear = Done")
    );
    assert_eq!(purge("a", 1, &[deaf]), format!("FindGateway(0) {beside} Clear = Done"));
    assert_eq!(purge("main", 1, &[listening]), purge("a", 1, &[deaf]));
    assert_ends(
        purge("a", 1, &[stopped, listening]),
        &format!("AskGateway(0) {beside} Clear = Done"),
    );
    for script in [
        &[listening, ("AskGateway(0)", BUSY)][..],
        &[deaf, ("CheckRoutes(0)", Reply::RoutesLeft(true))],
        &[stopped, deaf],
        &[("FindGateway(0)", BUSY)],
    ] {
        assert_ends(purge("a", 1, script), &format!("{beside} = RowsLeft"));
    }
    let second = SETTLE.replace('0', "1");
    assert_eq!(purge("a", 2, &[]), format!("{SETTLE} {second} Clear = Done"));
    assert_ends(
        purge("a", 2, &[deaf, ("RewriteUnowned(0)", BUSY)]),
        &format!("RewriteUnowned(0) {second} = RowsLeft"),
    );
    assert_ends(purge("a", 1, &[("RewriteAll(0)", Reply::RoutesLeft(false))]), "= RowsLeft");
}

#[test]
fn a_write_needs_a_home_with_no_tombstone() {
    let write = |script: &[_]| transcript(GuardedWrite::default(), fresh(), script);
    let look = |seen| ("Look", Reply::Seen(seen));
    assert_eq!(write(&[look(SHELL)]), "Look WriteBelowHome = Written");
    assert_eq!([write(&[look(HIDDEN)]), write(&[look(ABSENT)])], ["Look = HomeGone"; 2]);
    assert_eq!(
        write(&[look(LIVE), ("WriteBelowHome", BUSY)]),
        "Look WriteBelowHome = Failed(Busy)"
    );
    assert_eq!(write(&[]), "Look = Failed(Error)");
}
