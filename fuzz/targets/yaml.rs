//! Runs [`statekeep_fuzz::yaml`] under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| statekeep_fuzz::yaml::check(input));
