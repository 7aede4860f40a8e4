//! Prints what a repair makes of each accident, as the Markdown table in `docs/recovery.md`.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::Path;

use statekeep::{Root, Tolerance};
use statekeep_sample::{Accident, Layout, history, write_home};

const SEEDS: u64 = 5;

fn main() -> Result<(), Box<dyn Error>> {
    println!(
        "| Accident | What happened | Cured by | Messages whole, of 240 | Runs reporting loss |"
    );
    println!("|---|---|---|---|---|");
    for accident in Accident::ALL {
        let (mut cures, mut whole, mut lossy) = (BTreeSet::new(), BTreeSet::new(), 0);
        for (layout, seed) in Layout::ALL.into_iter().flat_map(|l| (0..SEEDS).map(move |s| (l, s)))
        {
            let dir = tempfile::tempdir()?;
            write_home(dir.path(), layout)?;
            let store = dir.path().join("state.db");
            let before = messages(&store);
            accident.apply(&store, seed)?;
            let repaired = Root::open(dir.path())?.repair(&store, Tolerance::BestEffort)?;
            cures.insert(repaired.steps.last().copied());
            whole.insert(before.intersection(&messages(&store)).count());
            lossy += u32::from(repaired.rows_lost || repaired.after.is_trouble());
        }
        let name = |rung| serde_json::json!(rung).as_str().unwrap_or("nothing to cure").to_owned();
        let cures = cures.into_iter().map(name).collect::<Vec<_>>().join(", ");
        let ends = whole.first().into_iter().chain(whole.last()).collect::<BTreeSet<_>>();
        let whole = ends.iter().map(ToString::to_string).collect::<Vec<_>>().join(" to ");
        println!(
            "| `{}` | {} | {cures} | {whole} | {lossy} |",
            accident.name(),
            accident.summary()
        );
    }
    Ok(())
}

/// A store that was set aside has none.
fn messages(store: &Path) -> BTreeSet<statekeep_sample::Message> {
    history(store).unwrap_or_default().into_iter().collect()
}
