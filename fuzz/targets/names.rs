//! Runs [`statekeep_fuzz::names`] under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| statekeep_fuzz::names::check(input));
