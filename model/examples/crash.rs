//! The full sweep of the crash harness, or a part of it. `docs/crash-harness.md` has the variables.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn main() -> anyhow::Result<()> {
    use std::env::var;

    use statekeep_model::crash::{Faults, Sweep, release_binary};

    let mut sweep = Sweep::new(release_binary()?);
    if let Ok(list) = var("CRASH_SCENES") {
        sweep = sweep.only(&list);
    }
    if let Ok(fault) = var("CRASH_FAULT") {
        sweep.faults = match fault.parse() {
            Ok(one) => Faults::One(one),
            Err(_) if fault == "all" => Faults::All,
            Err(_) => Faults::Named(fault),
        };
    }
    if let Ok(count) = var("CRASH_SAMPLE") {
        sweep.sample = Some(count.parse()?);
    }
    if let Ok(seed) = var("CRASH_SEED") {
        sweep.seed = seed.parse()?;
    }
    let report = sweep.run()?;
    print!("{report}");
    anyhow::ensure!(report.failures().is_empty(), "{} faults failed", report.failures().len());
    Ok(())
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
fn main() -> Result<(), &'static str> {
    Err("the crash harness needs Linux on x86-64")
}
