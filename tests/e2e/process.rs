//! Exit statuses and leftovers, when the process is signalled or cannot write.

use crate::harness::{Ran, Sandbox, counts, note};
use arrow_array::Int64Array;
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit};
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
    for signal in [Signal::TERM, Signal::INT] {
        let sandbox = pair();
        let mut child = sandbox.command(&["diff", "-", "b.csv", "--json", "-"]).stdin(Stdio::piped()).spawn().unwrap();
        // More than a pipe holds, so the write ends only once the run is reading.
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all("id,v\n".repeat(100_000).as_bytes()).unwrap();
        assert_eq!(leftovers(&sandbox), 1);
        kill_process(Pid::from_child(&child), signal).unwrap();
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

    assert!(with_file_limit(&sandbox, &args, 4096).error().contains("TMPDIR"));
    assert_eq!(leftovers(&sandbox), 0);
}

/// To the binary, a file that cannot grow is a full disk.
fn with_file_limit(sandbox: &Sandbox, args: &[&str], bytes: u64) -> Ran {
    let (mut command, limit) = (sandbox.command(args), Rlimit { current: Some(bytes), maximum: Some(bytes) });
    // SAFETY: setrlimit is safe to call between fork and exec.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Fsize, limit)?)) };
    command.output().unwrap().into()
}

#[test]
fn a_full_disk_under_the_manifest_is_a_lack_of_resources() {
    let (sandbox, mut random) = (pair(), fastrand::Rng::with_seed(1));
    let rows: String = (0..8_000).map(|id| format!("{id},x{:x}\n", random.u128(..))).collect();
    sandbox.write("a.csv", format!("id,v\n{rows}"));
    for manifest in ["m.parquet", "m"] {
        let args = ["diff", "a.csv", "b.csv", "-k", "id", "--json", "-", "--manifest", manifest];
        let ran = with_file_limit(&sandbox, &args, 4096);
        assert!(ran.error().contains("free some space") && ran.stdout.contains("\"resources\""), "{}", ran.stdout);
    }
}

#[test]
fn what_a_killed_process_left_in_the_manifests_folder_is_cleared() {
    let sandbox = pair();
    sandbox.write("m/manifest-00000.parquet", "old").write("m/.shardiff-aB3xY9", "half a part");
    assert_eq!(counts(&sandbox.diff("a.csv b.csv -k id --manifest m").report()), [1, 1, 0, 0]);
    assert!(sandbox.path("m/_SUCCESS").exists() && !sandbox.path("m/.shardiff-aB3xY9").exists());
    sandbox.write("m/.shardiff-notes.txt", "keep").diff("a.csv b.csv --manifest m").error();
}

#[test]
fn the_summary_of_an_error_is_one_line() {
    let sandbox = pair();
    sandbox.diff("a.csv absent.csv --summary s").error();
    let summary = std::fs::read_to_string(sandbox.path("s")).unwrap();
    assert!(summary.lines().count() == 1 && summary.contains("absent.csv") && summary.contains("hint:"), "{summary}");
}

#[test]
fn a_usage_error_spells_out_what_a_terminal_would_obey() {
    let sandbox = pair();
    for word in ["--x\u{202e}\r\u{7}", "--threads=\u{202e}\u{1b}[2J\nerror: forged", "--schema=\u{202e}", "\u{202e}"] {
        let ran = sandbox.run(&["diff", "a.csv", "b.csv", word]);
        let said = ran.error();
        assert!(said.contains("<U+202E>") && !said.contains("\nerror: forged"), "{said}");
        assert!(said.chars().all(|letter| letter == '\n' || (' '..='~').contains(&letter)), "{said:?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_hangup_cancels_the_run_but_not_under_nohup() {
    // The tests may themselves run under `nohup`.
    for (launcher, status) in [("--default-signal=HUP", 2), ("nohup", 1)] {
        let sandbox = pair();
        let mut command = std::process::Command::new("env");
        command.arg(launcher);
        command.args([env!("CARGO_BIN_EXE_shardiff"), "diff", "-", "b.csv"]).current_dir(sandbox.path(""));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(format!("id,v\n{}", "1,x\n".repeat(30_000)).as_bytes()).unwrap();
        kill_process(Pid::from_child(&child), Signal::HUP).unwrap();
        let _open = (status == 2).then_some(stdin);
        assert_eq!(child.wait().unwrap().code(), Some(status), "{launcher}");
    }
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
fn a_wildcard_stands_for_a_letter_of_any_width() {
    let sandbox = Sandbox::new();
    sandbox.write("t/a.csv", "id\n1\n").write("t/é.csv", "id\n2\n").write("t/中.csv", "id\n3\n");
    for (pattern, missing) in [("t/?.csv", 2), ("t/[aé].csv", 1), ("t/[!é].csv", 1)] {
        assert_eq!(counts(&sandbox.diff(&format!("{pattern} t/a.csv")).report()), [1, 0, missing, 0], "{pattern}");
    }
    assert!(sandbox.run(&["diff", "t/?.csv", "t/a.csv", "--json", "t/é.csv"]).error().contains("lies on the source"));
}

#[test]
fn warnings_go_to_standard_error_too() {
    let ran = Sandbox::new().write("a.csv", "id,v\n1,x\n1,y\n").diff("a.csv a.csv -k id");
    assert!(ran.stderr.contains(note(&ran.report(), "duplicated_keys")["text"].as_str().unwrap()));
}
