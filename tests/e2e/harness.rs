//! A folder of files, and the binary run in it.

use arrow_array::{ArrayRef, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use serde_json::Value;
use shardiff_common::{Class, Error};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use tempfile::TempDir;

/// What a crash prints. The binary hides a panic's own text, so these are the errors that it makes of one, and then the
/// runtime's last words.
static CRASHES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let caught = |class| Error::catch::<()>(class, || std::panic::resume_unwind(Box::new(()))).unwrap_err().to_string();
    let aborts = ["overflowed its stack", "memory allocation of", "panicked"].map(String::from);
    [Class::Internal, Class::BadInput].map(caught).into_iter().chain(aborts).collect()
});

pub struct Sandbox(TempDir);

pub struct Ran {
    /// None if a signal killed it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(sandbox.path("tmp")).unwrap();
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Makes the file's folders too.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
        self
    }

    pub fn parquet(&self, name: &str, columns: Vec<(&str, ArrayRef)>, properties: WriterProperties) -> &Self {
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
        writer.write(&batch).unwrap();
        self.write(name, writer.into_inner().unwrap())
    }

    /// The binary, with this folder to work in and `tmp` for its temporary files.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_shardiff"));
        command.args(args).current_dir(self.0.path()).env("TMPDIR", self.path("tmp")).env_remove("COLUMNS");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    /// Like [`Sandbox::diff`], but a shell parts the arguments.
    pub fn pasted(&self, args: &str) -> Ran {
        let line = format!("\"$0\" diff {args} --json -");
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &line, env!("CARGO_BIN_EXE_shardiff")])
            .current_dir(self.0.path())
            .env("TMPDIR", self.path("tmp"))
            .output()
            .unwrap()
            .into()
    }

    /// `shardiff diff ARGS --json -`, with the arguments parted at spaces.
    pub fn diff(&self, args: &str) -> Ran {
        self.run(&[&["diff"], &args.split_whitespace().collect::<Vec<_>>()[..], &["--json", "-"]].concat())
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let crashes = CRASHES.iter().find(|words| stderr.contains(*words) || stdout.contains(*words));
        assert!(crashes.is_none(), "the binary crashed: {stderr}");
        Self { status: output.status.code(), stdout, stderr }
    }
}

impl Ran {
    /// The report of a run that gave a verdict.
    #[track_caller]
    pub fn report(&self) -> Value {
        assert!(matches!(self.status, Some(0 | 1)), "{:?}: {}", self.status, self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The message and the hint of a run that exited 2.
    #[track_caller]
    pub fn error(&self) -> &str {
        assert_eq!(self.status, Some(2), "{}{}", self.stdout, self.stderr);
        assert!(!self.stdout.contains("verdict"), "{}", self.stdout);
        &self.stderr
    }
}

/// Matched, changed, missing and extra rows.
pub fn counts(report: &Value) -> [u64; 4] {
    ["match", "changed", "missing", "extra"].map(|status| report["rows"][status].as_u64().unwrap())
}

/// The note with this code.
#[track_caller]
pub fn note<'a>(report: &'a Value, code: &str) -> &'a Value {
    let notes = report["notes"].as_array().unwrap();
    notes.iter().find(|note| note["code"] == code).unwrap_or_else(|| panic!("no `{code}` among {notes:?}"))
}

#[test]
#[should_panic(expected = "the binary crashed")]
fn a_panic_in_the_binary_fails_its_test() {
    let error = Error::catch::<()>(Class::BadInput, || panic!("out of bounds")).unwrap_err().at("a.parquet");
    let stderr = shardiff_report::terminal::error(&error, Default::default()).into_bytes();
    let _ = Ran::from(std::process::Output { status: Default::default(), stdout: Vec::new(), stderr });
}
