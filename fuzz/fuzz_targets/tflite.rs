#![no_main]

// With the identifier in place, every input reaches the flatbuffer reader.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut bytes = bytes.to_vec();
    if let Some(identifier) = bytes.get_mut(4..8) {
        identifier.copy_from_slice(b"TFL3");
        litelens::workspace::exercise(&bytes);
    }
});
