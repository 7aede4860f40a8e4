//! Runs [`statekeep_fuzz::pages`] under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| statekeep_fuzz::pages::check(input));
