//! Exit statuses and leftovers, when the process is signalled or cannot write.

use crate::harness::{Ran, Sandbox, counts, note};
use arrow_array::Int64Array;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::Arc;

fn pair() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "id,v\n1,x\n2,y\n").write("b.csv", "id,v\n1,x\n2,z\n");
    sandbox
}

fn leftovers(sandbox: &Sandbox) -> usize {
    std::fs::read_dir(sandbox.path("tmp")).unwrap().count()
}

#[test]
fn the_status_is_the_verdict() {
    let sandbox = pair();
    let status = |args| sandbox.diff(args).status;
    assert_eq!(status("a.csv a.csv"), Some(0));
    assert_eq!(status("a.csv b.csv"), Some(1));
    assert_eq!(status("a.csv b.csv --exit-zero"), Some(0));
    assert_eq!(status("a.csv c.csv --exit-zero"), Some(2));
    assert_eq!(status("a.csv b.csv --no-such-option"), Some(2));
}

#[test]
fn a_closed_pipe_keeps_the_verdict_and_a_full_device_does_not() {
    let sandbox = pair();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(sandbox.command(&["diff", "a.csv", "b.csv"]).stdout(writer).status().unwrap().code(), Some(1));
    if let Ok(full) = std::fs::File::options().write(true).open("/dev/full") {
        let ran = Ran::from(sandbox.command(&["diff", "a.csv", "a.csv"]).stdout(full).output().unwrap());
        assert!(ran.error().contains("standard output"));
    }
}

#[test]
fn a_signal_is_exit_2_and_leaves_no_file() {
    for signal in [libc::SIGTERM, libc::SIGINT] {
        let sandbox = pair();
        let mut child = sandbox.command(&["diff", "-", "b.csv", "--json", "-"]).stdin(Stdio::piped()).spawn().unwrap();
        // More than a pipe holds, so the write ends only once the run is reading.
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all("id,v\n".repeat(100_000).as_bytes()).unwrap();
        assert_eq!(leftovers(&sandbox), 1);
        // SAFETY: it signals our own child.
        unsafe { libc::kill(child.id() as i32, signal) };
        let ran = Ran::from(child.wait_with_output().unwrap());
        assert!(ran.error().contains("cancelled"));
        assert_eq!(leftovers(&sandbox), 0);
    }
}

#[test]
fn staging_spills_and_a_full_disk_is_exit_2() {
    let sandbox = Sandbox::new();
    sandbox.parquet("a.parquet", vec![("id", Arc::new(Int64Array::from_iter_values(0..150_000)))], Default::default());
    let args = ["diff", "a.parquet", "a.parquet", "-k", "id", "--memory", "32MiB", "--json", "-"];
    assert_eq!(counts(&sandbox.run(&args).report()), [150_000, 0, 0, 0]);

    let mut command = sandbox.command(&args);
    let limit = libc::rlimit { rlim_cur: 4096, rlim_max: 4096 };
    // SAFETY: setrlimit is safe to call between fork and exec.
    unsafe {
        command.pre_exec(move || {
            (libc::setrlimit(libc::RLIMIT_FSIZE, &limit) == 0).then_some(()).ok_or_else(std::io::Error::last_os_error)
        })
    };
    assert!(Ran::from(command.output().unwrap()).error().contains("TMPDIR"));
    assert_eq!(leftovers(&sandbox), 0);
}

#[test]
fn a_failure_leaves_no_earlier_output_and_never_writes_on_an_input() {
    let sandbox = pair();
    let outputs = ["--json", "r.json", "--html", "r.html", "--manifest", "m"];
    assert_eq!(sandbox.run(&[&["diff", "a.csv", "b.csv"], &outputs[..]].concat()).status, Some(1));
    assert!(sandbox.path("r.html").exists() && sandbox.path("m/_SUCCESS").exists());
    sandbox.run(&[&["diff", "a.csv", "b.csv", "-k", "nope"], &outputs[..]].concat()).error();
    assert!(!sandbox.path("r.html").exists() && std::fs::read_dir(sandbox.path("m")).unwrap().next().is_none());
    assert!(std::fs::read_to_string(sandbox.path("r.json")).unwrap().contains("\"error\""));

    sandbox.write("parts/a.csv", "id,v\n1,x\n").write("mine/notes.txt", "keep");
    for output in ["--json ./b.csv", "--html parts/r.html", "--manifest .", "--manifest mine"] {
        sandbox.run(&[&["diff", "parts", "b.csv"], &output.split(' ').collect::<Vec<_>>()[..]].concat()).error();
    }
    assert_eq!(std::fs::read_to_string(sandbox.path("b.csv")).unwrap(), "id,v\n1,x\n2,z\n");
    assert!(sandbox.path("mine/notes.txt").exists());
}

#[test]
fn warnings_go_to_standard_error_too() {
    let ran = Sandbox::new().write("a.csv", "id,v\n1,x\n1,y\n").diff("a.csv a.csv -k id");
    assert!(ran.stderr.contains(note(&ran.report(), "duplicated_keys")["text"].as_str().unwrap()));
}
