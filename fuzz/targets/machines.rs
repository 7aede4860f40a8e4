//! Runs [`statekeep_fuzz::machines`] under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| statekeep_fuzz::machines::check(input));
