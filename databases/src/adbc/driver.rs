//! Finds and loads an ADBC driver: one that is named, one with a manifest, or the library in a Python wheel.

use crate::address::Address;
use crate::settings;
use adbc_core::options::AdbcVersion;
use adbc_core::{LOAD_FLAG_DEFAULT, error::Status};
use adbc_driver_manager::ManagedDriver;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use shardiff_common::{Error, Result};
use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

/// Drivers stay loaded: those written in Go cannot be unloaded.
static LOADED: Mutex<BTreeMap<String, ManagedDriver>> = Mutex::new(BTreeMap::new());

pub fn load(name: &str, address: &Address) -> Result<ManagedDriver> {
    let chosen = address.get("driver");
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(driver) = loaded.get(chosen.unwrap_or(name)) {
        return Ok(driver.clone());
    }
    let entrypoint = address.get("entrypoint").or((name == "duckdb").then_some("duckdb_adbc_init"));
    let driver = match chosen {
        Some(chosen) => open(Path::new(chosen), entrypoint)
            .map_err(|error| Error::input(format!("the driver {chosen} cannot be loaded: {}", error.message)))?,
        None => search(name, entrypoint)?,
    };
    loaded.insert(chosen.unwrap_or(name).into(), driver.clone());
    Ok(driver)
}

fn search(name: &str, entrypoint: Option<&str>) -> Result<ManagedDriver> {
    let names = [name.into(), format!("adbc_driver_{name}").into()];
    let mut failure = None;
    for candidate in names.into_iter().chain(installed(name)) {
        match open(&candidate, entrypoint) {
            Ok(driver) => return Ok(driver),
            Err(error) if candidate.is_absolute() => failure = failure.or(Some((candidate, error.message))),
            Err(_) => {}
        }
    }
    let by_dbc = format!("pip install dbc && dbc install {name}");
    Err(match failure {
        Some((path, reason)) => Error::input(format!("the driver {} cannot be loaded: {reason}", path.display()))
            .hint(format!("install another with `{by_dbc}`")),
        None => Error::input(format!("the ADBC driver for {name} is not installed")).hint(match name {
            "sqlite" | "snowflake" => format!("install it with `pip install adbc-driver-{name}`, or `{by_dbc}`"),
            "duckdb" => format!("install it with `pip install duckdb`, or `{by_dbc}`"),
            _ => format!("install it with `{by_dbc}`"),
        }),
    })
}

fn open(library: &Path, entrypoint: Option<&str>) -> adbc_core::error::Result<ManagedDriver> {
    if library.file_name().is_some_and(|name| name.as_bytes().starts_with(b"_duckdb.")) {
        load_python_library(library);
    }
    let manifests: Vec<_> = prefixes().iter().map(|prefix| prefix.join("etc/adbc/drivers")).collect();
    let load = |version| {
        let entrypoint = entrypoint.map(str::as_bytes);
        ManagedDriver::load_from_name(library, entrypoint, version, LOAD_FLAG_DEFAULT, Some(manifests.clone()))
    };
    load(AdbcVersion::V110)
        .or_else(|error| if error.status == Status::NotImplemented { load(AdbcVersion::V100) } else { Err(error) })
}

/// The folders above the `bin` of each Python that the user may have installed into, nearest first.
fn prefixes() -> Vec<PathBuf> {
    let mut prefixes: Vec<PathBuf> =
        ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(settings::variable).map(Into::into).collect();
    prefixes.extend(std::env::current_exe().ok().and_then(|own| Some(own.ancestors().nth(2)?.into())));
    for folder in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()) {
        if folder.ends_with("shims") && folder.join("python3").exists() {
            prefixes.extend(children(&folder.with_file_name("versions"), ""));
        } else if folder.join("python3").exists() {
            prefixes.extend(folder.parent().map(Into::into));
        }
    }
    prefixes.extend(settings::in_home(".local"));
    prefixes.push("/usr/local".into());
    prefixes.retain(|prefix| prefix.is_absolute());
    prefixes
}

/// What is in a folder and has a name that begins so, last first.
fn children(folder: &Path, start: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .filter(|entry| entry.file_name().as_bytes().starts_with(start.as_bytes()))
        .map(|entry| entry.path())
        .collect();
    found.sort_by(|a, b| b.cmp(a));
    found
}

/// The driver's libraries in conda environments and wheels.
fn installed(name: &str) -> Vec<PathBuf> {
    let library = format!("libadbc_driver_{name}.so");
    let mut folders: Vec<_> = std::env::split_paths(&std::env::var_os("PYTHONPATH").unwrap_or_default()).collect();
    for lib in prefixes().iter().map(|prefix| prefix.join("lib")) {
        let pythons = children(&lib, "python3");
        folders.push(lib);
        folders
            .extend(pythons.iter().flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.join(name))));
    }
    let libraries = folders.iter().filter(|folder| folder.is_absolute()).flat_map(|folder| match name {
        "duckdb" => {
            let own = folder.join(format!("libduckdb{}", std::env::consts::DLL_SUFFIX));
            [vec![own], children(folder, "_duckdb.")].concat()
        }
        _ => vec![folder.join(&library), folder.join(format!("adbc_driver_{name}")).join(&library)],
    });
    libraries.filter(|library| library.is_file()).collect()
}

/// DuckDB's wheel holds the driver inside a Python extension, which links only where Python's symbols are present.
/// No interpreter is started.
fn load_python_library(extension: &Path) {
    let tag = extension.to_string_lossy();
    let Some(minor) = tag.split(".cpython-3").nth(1).and_then(|rest| rest.split('-').next()) else { return };
    let settings = extension.ancestors().nth(4).and_then(|venv| std::fs::read_to_string(venv.join("pyvenv.cfg")).ok());
    let home = settings.iter().flat_map(|text| text.lines()).find_map(|line| line.strip_prefix("home = "));
    let folders = [home.map(|bin| Path::new(bin).with_file_name("lib")), extension.ancestors().nth(3).map(Into::into)];
    let name = format!("libpython3.{minor}{}", if cfg!(target_os = "macos") { ".dylib" } else { ".so.1.0" });
    for library in folders.into_iter().flatten().map(|folder| folder.join(&name)).chain([name.clone().into()]) {
        // SAFETY: libpython runs nothing until an interpreter is started.
        if let Ok(library) = unsafe { Library::open(Some(library), RTLD_NOW | RTLD_GLOBAL) } {
            return std::mem::forget(library);
        }
    }
}
