//! The fuzz targets' properties, without a fuzzer.

#[test]
fn every_seed_and_its_start_keeps_its_targets_properties() {
    for target in statekeep_fuzz::TARGETS {
        for seed in target.inputs() {
            (target.check)(&seed);
            (target.check)(&seed[..seed.len() / 2]);
        }
    }
}
