//! Profile operations beside a damaged store.

use std::fs;

use statekeep_sample::{Accident, Layout, PROFILES};

use crate::support::{User, value};

#[test]
fn a_damaged_store_is_left_unwritten_and_the_job_is_finished_after_its_repair() {
    let old = PROFILES[1];
    let jobs = [
        (
            &["profile", "rename", old, "helper"][..],
            &["profile", "migrate-identity", old, "helper"][..],
        ),
        (&["profile", "delete", old, "--yes"], &["profile", "purge-identity", old, "--yes"]),
    ];
    for (job, remainder) in jobs {
        let user = User::new(Layout::External);
        let routes =
            format!("SELECT count(*) FROM gateway_routing WHERE session_key LIKE '%:{old}:%'");
        assert!(value::<u32>(&user.store(), &routes) > 0);
        Accident::MessagesRoot.apply(&user.store(), 0).unwrap();
        let damaged = fs::read(user.store()).unwrap();

        let change = user.json(job, 0);
        assert_eq!(change["problems"][0]["code"], "corrupt");
        assert!(change["problems"][0]["hint"].as_str().unwrap().contains("statekeep db repair"));
        assert!(change["retry"].as_str().unwrap().contains(remainder[1]));
        assert_ne!(user.run(remainder).code, 0);
        assert!(fs::read(user.store()).unwrap() == damaged);
        let wal = user.root.join("state.db-wal").metadata();
        assert_eq!(wal.map_or(0, |wal| wal.len()), 0);

        user.json(&["db", "repair"], 0);
        user.json(remainder, 0);
        assert_eq!(value::<u32>(&user.store(), &routes), 0);
    }
}
