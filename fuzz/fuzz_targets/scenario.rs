#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| hepta::fuzz_support::scenario(text));
