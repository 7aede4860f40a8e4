//! Runs [`statekeep_fuzz::fts`] under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| statekeep_fuzz::fts::check(input));
