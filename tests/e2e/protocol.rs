//! The committed protobuf code is what the files in `proto/` give. Run with `REGENERATE=1` after changing those.

use std::path::Path;
use tonic_prost_build::Builder;

/// What the journal keeps.
const STORED: [&str; 9] = ["Split", "Guess", "Seam", "Extent", "Piece", "Chunk", "Lane", "Spool", "Receipt"];

/// Each message is generated in the lowest crate that uses it, so that the crate can give it methods.
fn outputs() -> [(&'static str, &'static str, Builder, &'static str); 3] {
    let plain = || tonic_prost_build::configure().emit_rerun_if_changed(false);
    let above_values = || plain().extern_path(".shardiff.error", "::shardiff_values::error");
    let errors = plain().type_attribute("Class", "#[derive(serde::Serialize)]\n#[serde(rename_all = \"snake_case\")]");
    let stored =
        |builder: Builder, name| builder.type_attribute(name, "#[derive(serde::Serialize, serde::Deserialize)]");
    let messages = STORED
        .into_iter()
        .fold(above_values(), stored)
        .type_attribute(".shardiff.Lane", "#[derive(PartialOrd, Ord)]")
        .extern_path(".shardiff.Side", "::shardiff_values::Side")
        .btree_map(".")
        .bytes(".shardiff.NewJob.job")
        .build_client(false)
        .build_server(false);
    let service = above_values().extern_path(".shardiff", "::shardiff_common::wire");
    [
        ("error.proto", "shardiff.error.rs", errors, "values/src/error/generated.rs"),
        ("shardiff.proto", "shardiff.rs", messages, "common/src/generated.rs"),
        ("shardiff.proto", "shardiff.rs", service, "proto/src/generated.rs"),
    ]
}

#[test]
fn the_generated_code_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    for (source, generated, builder, committed) in outputs() {
        let (out, files) = (tempfile::tempdir().unwrap(), protox::compile([source], [root.join("proto")]).unwrap());
        builder.out_dir(out.path()).compile_fds(files).unwrap();
        let fresh = std::fs::read_to_string(out.path().join(generated)).unwrap();
        if std::env::var_os("REGENERATE").is_some() {
            std::fs::write(root.join(committed), &fresh).unwrap();
        }
        assert!(std::fs::read_to_string(root.join(committed)).unwrap() == fresh, "{committed}");
    }
}
