//! Stamps the build with a digest of every crate's source and of the locked libraries, so that processes which could
//! read or hash a table differently refuse each other even under one version number.

use std::path::{Path, PathBuf};

fn children(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut children = folder.read_dir()?.map(|child| Ok(child?.path())).collect::<std::io::Result<Vec<_>>>()?;
    children.sort();
    Ok(children)
}

fn digest(sum: u64, path: &PathBuf) -> std::io::Result<u64> {
    if path.is_dir() {
        let is_source = |child: &&PathBuf| child.is_dir() || child.extension().is_some_and(|end| end == "rs");
        return children(path)?.iter().filter(is_source).try_fold(sum, digest);
    }
    // FNV-1a. Line ends depend on the checkout.
    let bytes = std::fs::read(path)?.into_iter().filter(|byte| *byte != b'\r');
    Ok(bytes.fold(sum, |sum, byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)))
}

fn main() -> std::io::Result<()> {
    let mut sources = vec![PathBuf::from("src"), PathBuf::from("Cargo.lock")];
    let crates = children(Path::new("."))?.into_iter().filter(|folder| folder.join("Cargo.toml").is_file());
    sources.extend(crates.map(|folder| folder.join("src")));
    sources.retain(|source| source.exists());
    sources.iter().for_each(|source| println!("cargo::rerun-if-changed={}", source.display()));
    println!("cargo::rustc-env=SOURCE_DIGEST={:016x}", sources.iter().try_fold(0xcbf2_9ce4_8422_2325, digest)?);
    Ok(())
}
