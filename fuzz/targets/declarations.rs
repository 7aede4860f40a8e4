//! Runs [`statekeep_fuzz::declarations`] under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| statekeep_fuzz::declarations::check(input));
