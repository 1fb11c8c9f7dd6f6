#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| hepta::fuzz_support::entry(text));
