//! Stamps the build with a digest of the rules and wire types, so that processes built from different sources refuse
//! each other even under one version number.

use std::path::Path;

fn digest(path: &Path, sum: u64) -> std::io::Result<u64> {
    if path.is_dir() {
        let mut children = path.read_dir()?.map(|child| Ok(child?.path())).collect::<std::io::Result<Vec<_>>>()?;
        children.retain(|child| child.is_dir() || child.extension().is_some_and(|extension| extension == "rs"));
        children.sort();
        return children.iter().try_fold(sum, |sum, child| digest(child, sum));
    }
    // FNV-1a. Line ends depend on the checkout.
    let bytes = std::fs::read(path)?.into_iter().filter(|byte| *byte != b'\r');
    Ok(bytes.fold(sum, |sum, byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)))
}

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-env=SOURCE_DIGEST={:016x}", digest(Path::new("src"), 0xcbf2_9ce4_8422_2325)?);
    Ok(())
}
