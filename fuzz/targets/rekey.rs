//! Runs [`statekeep_fuzz::rekey`] under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| statekeep_fuzz::rekey::check(input));
