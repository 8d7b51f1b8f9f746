//! The logic above the client, on a bucket in memory. `tests/system/test_storage.py` uses real servers.

use super::{Bucket, Stores};
use crate::{Access, Entry, Listing};
use bytes::Bytes;
use object_store::memory::InMemory;
use shardiff_common::Class;
use shardiff_common::input::Role;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

const MIB: u64 = 1 << 20;

fn access() -> Access {
    let mut stores = Stores::new(Role::Staging, &[]);
    stores.buckets.get_mut().insert("s3://b".into(), Arc::new(Bucket::new("s3://b", InMemory::new(), Duration::ZERO)));
    Access::over(Arc::new(stores))
}

fn noise(length: u64) -> Bytes {
    let mut bytes = vec![0; length as usize];
    fastrand::Rng::with_seed(length).fill(&mut bytes);
    bytes.into()
}

fn object(length: u64) -> (Access, Entry, Bytes) {
    let (access, bytes) = (access(), noise(length));
    access.put("s3://b/f", vec![bytes.slice(..7), bytes.slice(7..)]).unwrap();
    let entry = access.head("s3://b/f").unwrap().unwrap();
    (access, entry, bytes)
}

fn part(bytes: &Bytes, range: &Range<u64>) -> Bytes {
    bytes.slice(range.start as usize..range.end as usize)
}

#[test]
fn folders_and_globs_are_listed_without_folder_markers() {
    let access = access();
    for name in ["t/a.csv", "t/[a].csv", "t/d=1/x.csv", "t/d=2/e/y.csv", "t/d=a%20b/z.txt", "t2/other"] {
        access.put(&format!("s3://b/{name}"), vec!["x".into()]).unwrap();
    }
    for empty in ["t", "t/d=1", "t/d=2_$folder$", "t/empty.txt"] {
        access.put(&format!("s3://b/{empty}"), vec![]).unwrap();
    }
    for (pattern, found) in [
        ("t", "[a].csv a.csv d=1/x.csv d=2/e/y.csv d=a%20b/z.txt empty.txt"),
        ("t/d=?/", "d=1/x.csv d=2/e/y.csv"),
        ("t/d=*/*.csv", "d=1/x.csv"),
        ("*/**/y.csv", "t/d=2/e/y.csv"),
        ("t/[a].csv", "a file"),
        ("t/*.json", "s3://b/t/*.json: no file matches"),
        ("u", "s3://b/u: no such file or folder"),
    ] {
        let listed = match access.resolve(&format!("s3://b/{pattern}")) {
            Ok(Listing::Folder { root, files }) => {
                files.iter().map(|file| &file.location[root.len() + 1..]).collect::<Vec<_>>().join(" ")
            }
            Ok(_) => "a file".to_owned(),
            Err(error) => error.to_string(),
        };
        assert_eq!(listed, found, "{pattern}");
    }
    access.remove_all("s3://b/t/").unwrap();
    assert_eq!(access.list("s3://b").unwrap().len(), 2);
}

#[test]
fn any_reads_in_any_memory_give_the_files_bytes() {
    let (access, entry, bytes) = object(3 * MIB);
    let mut random = fastrand::Rng::with_seed(2);
    let mut range = |longest: u64| {
        let start = random.u64(..=entry.size);
        start..entry.size.min(start + random.u64(..longest))
    };
    for round in 0..40 {
        let announced: Vec<_> = (0..round).map(|_| range(MIB / 2)).collect();
        let ahead = access.open(&entry).unwrap().readahead(announced.clone(), round * 100_000);
        for read in announced.into_iter().chain((0..20).map(|_| range(MIB))) {
            assert!(ahead.read(read.clone()).unwrap() == part(&bytes, &read));
        }
    }
}

#[test]
fn columns_read_side_by_side_are_fetched_about_once() {
    let (access, entry, bytes) = object(16 * MIB);
    let columns: Vec<_> = (0..4).map(|column| column * 4 * MIB..(column * 4 + 3) * MIB).collect();
    for (memory, most) in [(64 * MIB, 12 * MIB), (2 * MIB, 15 * MIB), (0, 24 * MIB)] {
        let access = access.fork();
        let ahead = access.open(&entry).unwrap().readahead(columns.clone(), memory as usize);
        for page in (0..3 * MIB).step_by(64 << 10) {
            for start in columns.iter().map(|column| column.start + page) {
                let page = start..start + (64 << 10);
                assert!(ahead.read(page.clone()).unwrap() == part(&bytes, &page));
            }
        }
        let read = access.take_bytes_read();
        assert!((12 * MIB..=most).contains(&read), "{read} bytes in {memory}");
    }
}

#[test]
fn a_stream_fetches_each_byte_once_and_may_pass_its_range() {
    let (access, entry, bytes) = object(5 * MIB);
    let mut read = Vec::new();
    access.open(&entry).unwrap().stream(100..2 * MIB, MIB as usize).read_to_end(&mut read).unwrap();
    assert!(read == bytes[100..]);
    assert_eq!(access.take_bytes_read(), 5 * MIB - 100);
}

#[test]
fn large_objects_go_up_in_parts_and_come_back_whole() {
    let (access, entry, bytes) = object(33 * MIB);
    assert!(access.read(&entry).unwrap() == bytes);
    for (name, commit) in [("s3://b/kept", true), ("s3://b/dropped", false)] {
        let mut output = access.create(name).unwrap();
        bytes[..16 << 20].chunks(1_000_003).for_each(|piece| output.append(piece).unwrap());
        if commit {
            output.commit().unwrap();
        }
    }
    access.check_writable("s3://b/probed").unwrap();
    let [_, kept] = &access.list("s3://b").unwrap()[..] else { panic!("only two objects should be left") };
    let both = access.read_many(&[(kept.clone(), 0..kept.size), (entry.clone(), 5..5), (entry, 5..9)]).unwrap();
    assert!(both == [bytes.slice(..16 << 20), Bytes::new(), bytes.slice(5..9)]);
}

#[test]
fn an_overwritten_or_removed_object_is_changed() {
    let (access, entry, bytes) = object(100);
    assert!(!access.put_new("s3://b/f", vec![bytes.clone()]).unwrap());
    assert_eq!(access.read(&entry).unwrap(), bytes);
    access.put("s3://b/f", vec![noise(101).slice(1..)]).unwrap();
    assert_eq!(access.read(&entry).unwrap_err().class(), Class::InputChanged);
    access.remove("s3://b/f").unwrap();
    assert_eq!(access.read(&entry).unwrap_err().class(), Class::InputChanged);
    assert!(access.put_new("s3://b/f", vec![bytes]).unwrap());
}

#[test]
fn cancelling_ends_a_wait_but_not_the_cleaning_up() {
    let (access, entry, _) = object(100);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| access.remote().cancel.wait::<()>(std::future::pending()));
        access.cancel();
        assert_eq!(waiting.join().unwrap().unwrap_err().class(), Class::Cancelled);
    });
    assert_eq!(access.read(&entry).unwrap_err().class(), Class::Cancelled);
    access.remove_all("s3://b").unwrap();
    assert_eq!(access.fork().head("s3://b/f").unwrap(), None);
}

#[test]
fn cancelling_waits_for_a_write_that_is_under_way_and_begins_no_other() {
    let access = access();
    let cancel = access.remote().cancel;
    let write = async {
        access.cancel();
        tokio::task::yield_now().await;
        Ok("answered")
    };
    assert_eq!(cancel.wait_out("s3://b/f", write), Ok("answered"));
    assert_eq!(access.put("s3://b/f", vec!["x".into()]).unwrap_err().class(), Class::Cancelled);
    assert_eq!(access.fork().head("s3://b/f").unwrap(), None);
}

#[test]
fn settings_for_workers_hold_no_secret() {
    let options = [("region", "r"), ("access_key_id", "a"), ("sas_token", "t"), ("endpoint", "https://me:pw@host")];
    let access = Access::new(Role::Staging, &options.map(|(key, value)| (key.to_owned(), value.to_owned())));
    assert_eq!(access.settings().options, [("region".to_owned(), "r".to_owned())]);
}
