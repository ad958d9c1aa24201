#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| litelens::workspace::exercise(text));
