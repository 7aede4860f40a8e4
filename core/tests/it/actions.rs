//! How a next step is written on the command line.

use statekeep_core::Action;
use statekeep_core::profile::{Intent, Prefer};

#[test]
fn an_action_quotes_free_text_and_spells_out_its_operation() {
    let words = |action: Action| action.words(|text| format!("'{text}'"));
    let restore = Action::RestoreOnly(vec!["my notes".into(), ".env".into()], "7".into());
    assert_eq!(words(restore), "snapshot restore '7' --only 'my notes' --only '.env'");
    let migrate = Intent::Migrate { old: "a".parse().unwrap(), new: "b".parse().unwrap() };
    assert_eq!(
        words(Action::Change(migrate, Some(Prefer::Renamed))),
        "profile migrate-identity a b --prefer renamed"
    );
}
