//! The committed protobuf code is what `shardiff.proto` gives. Run with `REGENERATE=1` after changing that.

use std::path::Path;

#[test]
fn the_generated_code_is_current() {
    let (folder, out) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("proto"), tempfile::tempdir().unwrap());
    let files = protox::compile(["shardiff.proto"], [&folder]).unwrap();
    tonic_prost_build::configure().out_dir(out.path()).emit_rerun_if_changed(false).compile_fds(files).unwrap();
    let fresh = std::fs::read_to_string(out.path().join("shardiff.rs")).unwrap();
    if std::env::var_os("REGENERATE").is_some() {
        std::fs::write(folder.join("src/generated.rs"), &fresh).unwrap();
    }
    assert!(std::fs::read_to_string(folder.join("src/generated.rs")).unwrap() == fresh);
}
