use crate::{Access, Entry, Listing};
use shardiff_common::Class;
use shardiff_common::input::Role;
use std::ffi::OsStr;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

struct Folder(tempfile::TempDir, Access);

impl Folder {
    fn with(files: &[&str]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap(), Access::new(Role::Staging, &[]));
        for name in files {
            folder.1.put(&folder.at(name), vec![name.to_string().into()]).unwrap();
        }
        folder
    }

    fn at(&self, name: &str) -> String {
        format!("{}/{name}", self.0.path().display())
    }

    fn entry(&self, name: &str) -> Entry {
        self.1.head(&self.at(name)).unwrap().unwrap()
    }

    /// The files' paths below the root, or the error.
    fn resolve(&self, pattern: &str) -> String {
        match self.1.resolve(&self.at(pattern)) {
            Ok(Listing::Folder { root, files }) => {
                files.iter().map(|file| &file.location[root.len() + 1..]).collect::<Vec<_>>().join(" ")
            }
            Ok(Listing::File(_)) => "a file".to_owned(),
            Ok(Listing::Pipe) => "a pipe".to_owned(),
            Err(error) => error.to_string().replace(&self.at(""), ""),
        }
    }

    fn mode(&self, name: &str) -> u32 {
        fs::metadata(self.at(name)).unwrap().permissions().mode() & 0o777
    }
}

#[test]
fn globs_match_files_and_folders_but_real_names_come_first() {
    let folder = Folder::with(&["a.csv", "b.csv", "d=1/x.csv", "d=2/e/y.csv", "d=2/z.txt", "[a].csv", "[x]/q.csv"]);
    for (pattern, found) in [
        ("?.csv", "a.csv b.csv"),
        ("d=*", "d=1/x.csv d=2/e/y.csv d=2/z.txt"),
        ("d=*/*.csv", "d=1/x.csv"),
        ("d=2/**/*.csv", "e/y.csv"),
        ("{a.csv,d=1/x.csv}", "a.csv d=1/x.csv"),
        ("[a].csv", "a file"),
        ("[x]/*.csv", "q.csv"),
        ("*.json", "*.json: no file matches"),
        ("absent/*", "absent/*: no file matches"),
    ] {
        assert_eq!(folder.resolve(pattern), found, "{pattern}");
    }
    assert!(folder.resolve("[z").contains("not a valid pattern"));
}

#[test]
fn what_cannot_be_read_is_an_error_unless_it_is_hidden() {
    let folder = Folder::with(&["t/a", "t/.git/b", "t/.hoodie/c", "t/_delta_log/d", "loop/a", "gone/a", "odd/a"]);
    symlink("absent", folder.at("t/.#lock")).unwrap();
    symlink("a", folder.at("t/link")).unwrap();
    assert_eq!(folder.resolve("t"), ".hoodie/c _delta_log/d a link");
    assert_eq!(folder.1.list(&folder.at("t")).unwrap().len(), 5);
    symlink(".", folder.at("loop/self")).unwrap();
    assert_eq!(folder.resolve("loop"), "loop/self links to a folder that holds it");
    symlink("absent", folder.at("gone/b")).unwrap();
    assert_eq!(folder.resolve("gone"), "gone/b links to a file that does not exist");
    assert_eq!(folder.resolve("gone/a*"), "a");
    // Some file systems refuse such a name themselves.
    if fs::write(folder.0.path().join(OsStr::from_bytes(b"odd/\xff")), "").is_ok() {
        assert_eq!(folder.resolve("odd"), "odd/\u{fffd}: the name is not valid UTF-8");
    }
}

#[test]
fn a_file_that_is_no_longer_the_planned_one_is_changed() {
    let folder = Folder::with(&["written", "replaced", "deleted"]);
    let entries = ["written", "replaced", "deleted"].map(|name| folder.entry(name));
    let open = folder.1.open(&entries[0]).unwrap();
    fs::write(folder.at("written"), "other").unwrap();
    folder.1.put(&folder.at("replaced"), vec!["another one".into()]).unwrap();
    folder.1.remove(&folder.at("deleted")).unwrap();
    assert_eq!(open.read(0..2).unwrap_err().class(), Class::InputChanged);
    for entry in &entries {
        assert_eq!(folder.1.read(entry).unwrap_err().class(), Class::InputChanged);
    }
    let unpinned = Entry { etag: None, ..entries[0].clone() };
    assert!(folder.1.read(&unpinned).unwrap_err().to_string().contains("truncated"));
}

#[test]
fn reads_give_what_the_standard_library_gives() {
    let folder = Folder::with(&[]);
    let mut random = fastrand::Rng::with_seed(1);
    fs::write(folder.at("f"), (0..100_000).map(|_| random.u8(..)).collect::<Vec<_>>()).unwrap();
    let (whole, entry) = (fs::read(folder.at("f")).unwrap(), folder.entry("f"));
    let starts = (0..3_000).map(|_| random.u64(..=99_000));
    let ranges: Vec<_> = starts.map(|start| (entry.clone(), start..start + start % 1_000)).collect();
    for ((_, range), bytes) in ranges.iter().zip(folder.1.read_many(&ranges).unwrap()) {
        assert_eq!(bytes, whole[range.start as usize..range.end as usize]);
    }
    let mut rest = Vec::new();
    folder.1.open(&entry).unwrap().stream(10..20, 0).read_to_end(&mut rest).unwrap();
    assert_eq!(rest, whole[10..]);
}

#[test]
fn staged_files_are_private_and_the_first_writer_wins() {
    let folder = Folder::with(&["run/a"]);
    assert_eq!((folder.mode("run"), folder.mode("run/a")), (0o700, 0o600));
    assert!(!folder.1.put_new(&folder.at("run/a"), vec!["other".into()]).unwrap());
    assert!(folder.1.put_new(&folder.at("run/b"), vec![]).unwrap());
    assert_eq!(fs::read(folder.at("run/a")).unwrap(), b"run/a");
}

#[test]
fn an_output_appears_whole_or_not_at_all() {
    let folder = Folder::with(&[]);
    let write = |name: &str| {
        let mut output = folder.1.create(&folder.at(name)).unwrap();
        output.write_all(b"text").unwrap();
        output
    };
    drop(write("dropped"));
    folder.1.check_writable(&folder.at("probed")).unwrap();
    folder.1.check_writable_folder(&folder.at("parts/")).unwrap();
    assert_eq!(fs::read_dir(folder.at("")).unwrap().count(), 0);
    fs::write(folder.at("ordinary"), "").unwrap();
    symlink("target", folder.at("link")).unwrap();
    write("link").commit().unwrap();
    assert_eq!(fs::read(folder.at("target")).unwrap(), b"text");
    assert_eq!(folder.mode("target"), folder.mode("ordinary"));
    for bad in ["absent/file", "", "ordinary/file"] {
        assert_eq!(folder.1.check_writable(&folder.at(bad)).unwrap_err().class(), Class::BadInput, "{bad}");
    }
}

#[test]
fn a_pipe_is_written_to_and_never_replaced() {
    let folder = Folder::with(&[]);
    let pipe = folder.at("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    folder.1.check_writable(&pipe).unwrap();
    folder.1.remove(&pipe).unwrap();
    let mut output = folder.1.create(&pipe).unwrap();
    output.append(b"text").unwrap();
    let reader = std::thread::spawn(move || fs::read(pipe).unwrap());
    output.commit().unwrap();
    assert_eq!(reader.join().unwrap(), b"text");
    assert_eq!(folder.resolve("pipe"), "a pipe");
}
