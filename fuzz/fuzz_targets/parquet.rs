#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    graphmill_import::fuzzing::parquet(bytes);
});
