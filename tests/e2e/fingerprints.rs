//! A fingerprint gives the answers of the table that it stands for, or exit 2.

use crate::harness::{Ran, Sandbox, counts, note};
use arrow_array::{ArrayRef, Decimal128Array, Float32Array, Float64Array, Int64Array, StringArray};
use serde_json::{Value, json};
use std::sync::Arc;

const SECRET: &str = "SHARDIFF_FINGERPRINT_SECRET";
const BEFORE: &str = "id,item,price\n1,nail,0.5\n2,screw,0.25\n3,bolt,1\n4,nut,\n";
const AFTER: &str = "price,id,item\n0.50,1,nail\n0.75,2,screw\n,4,nut\n2,5,hinge\n";

impl Sandbox {
    fn words(&self, line: &str) -> Ran {
        self.run(&line.split_whitespace().collect::<Vec<_>>())
    }

    /// `shardiff fingerprint ARGS`, which must succeed.
    #[track_caller]
    fn fingerprint(&self, args: &str) -> Value {
        self.words(&format!("fingerprint {args} --json -")).report()
    }
}

fn pair() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", BEFORE).write("b.csv", AFTER);
    sandbox
}

#[test]
fn any_tables_get_the_counts_and_the_rows_of_a_plain_diff() {
    let (mut random, sandbox) = (fastrand::Rng::with_seed(19), Sandbox::new());
    for round in 0..12 {
        for name in ["a", "b"] {
            let mut row = |_| format!("{},{}\n", random.choice(["", "1", "2", "3", "4", "5"]).unwrap(), random.u8(..2));
            let rows: String = (0..round * 2).map(&mut row).collect();
            sandbox.write(&format!("{name}.csv"), format!("id,v\n{rows}"));
            sandbox
                .fingerprint(&format!("{name}.csv -o {name}.fp --capacity 50 {}", ["-k id", "-k id", ""][round % 3]));
        }
        let plain = sandbox.diff(&format!("a.csv b.csv {}", ["-k id", "-k id", ""][round % 3])).report();
        for (sides, shown) in [("a.fp b.csv", "extra"), ("a.csv b.fp", "missing"), ("a.fp b.fp", "")] {
            let report = sandbox.diff(&format!("{sides} --buckets 3")).report();
            assert_eq!((&report["verdict"], &report["rows"]), (&plain["verdict"], &plain["rows"]), "{sides}");
            assert_eq!(report["samples"][shown], plain["samples"][shown], "{sides}");
            assert!(shown.is_empty() || report["keys"] == plain["keys"], "{sides}: {}", report["keys"]);
        }
    }
}

#[test]
fn the_way_back_gives_the_owner_its_rows() {
    let sandbox = pair();
    let made = sandbox.fingerprint("a.csv -o a.fp -k id");
    let there = sandbox.diff("a.fp b.csv").report();
    assert_eq!(
        there["provenance"]["inputs"]["source"]["snapshot"],
        format!("sha256:{}", made["sha256"].as_str().unwrap())
    );
    assert_eq!(there["samples"]["changed"][0]["cells"]["price"], json!({"target": "0.75"}));
    let hint = there["hints"][0]["text"].as_str().unwrap();
    let commands: Vec<_> = hint.split('`').filter_map(|part| part.strip_prefix("shardiff ")).collect();
    assert_eq!(sandbox.words(&commands[0].replace("TABLE", "b.csv")).status, Some(0), "{hint}");
    let back = sandbox.words(&(commands[1].replace("TABLE", "a.csv") + " --json - --manifest m.parquet")).report();
    assert_eq!(back["samples"]["missing"][0]["cells"]["item"], json!({"source": "bolt"}));
    note(&back, "manifest_partial");
    sandbox.write("statuses.csv", "status\nchanged\nmissing\n");
    assert_eq!(sandbox.diff("statuses.csv m.parquet --columns status").report()["verdict"], "same");
}

#[test]
fn every_output_tells_a_hashed_cell_from_a_null_and_the_capacity_from_a_stop() {
    let sandbox = pair();
    sandbox.write("b.csv", BEFORE.replace("0.", "9."));
    for (capacity, said) in [(2, "hashed"), (1, "capacity")] {
        sandbox.fingerprint(&format!("a.csv -o a.fp -k id --capacity {capacity}"));
        let shown = sandbox.words("diff a.fp b.csv --html page --markdown notes --junit cases").stdout;
        let files = ["page", "notes", "cases"].map(|name| std::fs::read_to_string(sandbox.path(name)).unwrap());
        for text in files.iter().chain([&shown]) {
            assert!(text.contains(said) && text.contains("The changes are in") && !text.contains("stopped"), "{text}");
        }
    }
    let masked = sandbox.words("diff a.fp b.csv --mask price --json -");
    assert!(!masked.stdout.contains("9.25") && masked.report()["complete"] == false);
}

#[test]
fn options_are_carried_whichever_side_has_the_fingerprint() {
    let sandbox = pair();
    sandbox.write("c.csv", "No,thing,price,batch\n1,NAIL,7,x\n2,Screw,7,x\n9,rivet,7,x\n");
    sandbox.fingerprint("a.csv -o a.fp -k id --where id<3 --columns item --normalize item=lower");
    for args in ["a.fp c.csv --map id=no --map item=thing", "c.csv a.fp --map no=id --map thing=item --where no<3"] {
        let report = sandbox.diff(args).report();
        assert_eq!((&report["verdict"], counts(&report)), (&json!("same"), [2, 0, 0, 0]), "{args}");
        assert_eq!(report["scope"]["columns_left_out"], json!(["batch", "price"]));
        assert_eq!(report["scope"]["rules"], json!(["--normalize item=lower"]));
        assert!(report["scope"]["filters"].as_array().unwrap().contains(&json!("--where 'id<3'")));
    }
}

#[test]
fn what_would_have_changed_the_hashes_is_refused_by_name() {
    let sandbox = pair();
    sandbox.write("less.csv", "id,item\n1,nail\n").fingerprint("a.csv -o a.fp -k id");
    for option in [
        "--key item",
        "--ignore price",
        "--columns item",
        "--normalize trim",
        "--where id>1",
        "--source-where id>1",
        "--source-timezone Asia/Tokyo",
        "--source-type price=string",
        "--max-diffs 0",
        "--expect price=times:2",
        "--by-position",
        "--tolerance 1 -k id",
        "--source-table other",
        "--source-query other",
        "--source-version 3",
        "--repair fix.sql -k id",
    ] {
        let ran = sandbox.diff(&format!("a.fp b.csv {option}"));
        assert!(ran.error().contains(option.split(' ').next().unwrap()), "{option}: {}", ran.stderr);
    }
    for option in ["--ignore price", "--normalize trim", "--where id>1"] {
        sandbox.fingerprint(&format!("a.csv -o other.fp -k id {option}"));
        for sides in ["a.fp other.fp", "other.fp a.fp"] {
            assert!(sandbox.diff(sides).error().contains(option.split(' ').next().unwrap()), "{sides} {option}");
        }
    }
    assert!(sandbox.diff("less.csv a.fp").error().contains("`price`"));
    // As a list it has no rows, and would leave nothing to compare.
    assert!(sandbox.diff("a.csv b.csv -k id --keys-from a.fp").error().contains("is a fingerprint"));
    assert!(sandbox.words("fingerprint a.fp -o b.fp").error().contains("already"));
    assert!(sandbox.words("fingerprint a.csv -o a.csv").error().contains("lies on"));
    sandbox.words("fingerprint a.csv -o a.fp -k absent").error();
    assert!(!sandbox.path("a.fp").exists());
}

#[test]
fn text_that_the_partner_would_read_otherwise_names_the_type_that_settles_it() {
    let sandbox = Sandbox::new();
    let cases: [(&str, ArrayRef, &str, &str); 4] = [
        ("1.50", Arc::new(StringArray::from(vec!["1.5"])), "string", "different"),
        ("0.1", Arc::new(Float32Array::from(vec![0.1])), "number", "same"),
        ("\"\"", Arc::new(Int64Array::from(vec![None])), "number", "same"),
        ("25/12/1970", Arc::new(arrow_array::Date32Array::from(vec![358])), "date", "same"),
    ];
    for (text, cells, ty, verdict) in cases {
        let columns = vec![("id", Arc::new(Int64Array::from(vec![7])) as ArrayRef), ("v", cells)];
        sandbox.write("a.csv", format!("id,v\n7,{text}\n")).parquet("b.parquet", columns, Default::default());
        sandbox.fingerprint("a.csv -o a.fp -k id");
        assert!(sandbox.diff("a.fp b.parquet").error().contains(&format!("--type v={ty}")), "{text}");
        sandbox.fingerprint(&format!("a.csv -o a.fp -k id --type v={ty}"));
        assert_eq!(sandbox.diff("a.fp b.parquet").report()["verdict"], verdict, "{text}");
    }
}

#[test]
fn a_float32_meets_doubles_by_its_value_and_decimals_by_its_digits() {
    let sandbox = Sandbox::new();
    let write = |name, cells: ArrayRef| sandbox.parquet(name, vec![("v", cells)], Default::default());
    write("a.parquet", Arc::new(Float32Array::from(vec![0.1])));
    write("tenth.parquet", Arc::new(Float64Array::from(vec![0.1])));
    write("widened.parquet", Arc::new(Float64Array::from(vec![f64::from(0.1f32)])));
    write("decimal.parquet", Arc::new(Decimal128Array::from(vec![10]).with_precision_and_scale(9, 2).unwrap()));
    sandbox.fingerprint("a.parquet -o a.fp");
    for (name, verdict) in [("tenth", "different"), ("widened", "same"), ("decimal", "same")] {
        assert_eq!(sandbox.diff(&format!("a.fp {name}.parquet")).report()["verdict"], verdict, "{name}");
    }
    sandbox.fingerprint("decimal.parquet -o b.fp");
    assert!(sandbox.diff("a.fp b.fp").error().contains("`v`"));
}

#[test]
fn a_table_without_names_takes_the_other_sides() {
    let sandbox = pair();
    sandbox.write("bare.csv", BEFORE.split_once('\n').unwrap().1).write("none.json", "[]");
    note(&sandbox.fingerprint("bare.csv -o bare.fp"), "header_doubtful");
    sandbox.fingerprint("bare.csv --no-header -k c1 -o bare.fp");
    assert_eq!(sandbox.diff("bare.fp a.csv").report()["verdict"], "same");
    for key in ["", "-k id"] {
        sandbox.fingerprint(&format!("none.json {key} -o none.fp"));
        let report = sandbox.diff("none.fp a.csv").report();
        assert_eq!((counts(&report), &report["schema"]["different"]), ([0, 0, 0, 4], &json!(false)));
        assert_eq!(sandbox.diff("none.json none.fp").report()["verdict"], "same");
    }
}

#[test]
fn a_secret_changes_every_hash_and_the_wrong_one_is_an_error() {
    let sandbox = pair();
    let under = |secret, line: &str| -> Ran {
        sandbox.command(&line.split(' ').collect::<Vec<_>>()).env(SECRET, secret).output().unwrap().into()
    };
    sandbox.fingerprint("a.csv -k id -o plain.fp");
    for name in ["a", "b"] {
        under("hush", &format!("fingerprint {name}.csv -k id -o {name}.fp --json -")).report();
    }
    let [plain, secret] = ["plain.fp", "a.fp"].map(|name| std::fs::read(sandbox.path(name)).unwrap());
    let sums = |file: &[u8]| {
        file.rchunks_exact(8).take(1 << 17).filter(|word| word[7] > 0).map(<[u8]>::to_vec).collect::<Vec<_>>()
    };
    assert!(sums(&plain).len() > 40 && sums(&plain).iter().all(|word| !sums(&secret).contains(word)));
    assert_eq!(counts(&under("hush", "diff a.fp b.csv --json -").report()), [2, 1, 1, 1]);
    assert_eq!(counts(&sandbox.diff("a.fp b.fp").report()), [2, 1, 1, 1]);
    assert_eq!(under("hush", "diff plain.fp a.csv").status, Some(0));
    let empty = under("", "fingerprint a.csv -o c.fp");
    for ran in [under("other", "diff a.fp a.csv"), sandbox.diff("a.fp a.csv"), sandbox.diff("a.fp plain.fp"), empty] {
        assert!(ran.error().contains(SECRET), "{}", ran.stderr);
    }
}

#[test]
fn a_damaged_fingerprint_is_never_read_as_a_table() {
    let sandbox = pair();
    sandbox.fingerprint("a.csv -o a.fp --capacity 1");
    let file = std::fs::read(sandbox.path("a.fp")).unwrap();
    let flipped = (0..24).chain([100, file.len() / 2, file.len() - 1]).map(|at| {
        let mut file = file.clone();
        file[at] ^= 0x80 >> (at % 8);
        file
    });
    let as_text = file.iter().copied().filter(|byte| *byte != b'\r').collect();
    let cut = [1, 5, 15, 16, 40, file.len() - 1].map(|length| file[..length].to_vec());
    for damaged in flipped.chain(cut).chain([as_text, file[1..].to_vec(), [&file[..], b"\n"].concat()]) {
        sandbox.write("bad.csv", damaged);
        let ran = sandbox.diff("bad.csv bad.csv --format csv");
        assert!(ran.error().contains("bad.csv: the fingerprint is damaged"), "{}", ran.stderr);
    }
}

#[test]
fn a_suites_side_is_a_folder_of_them_whole_or_not_at_all() {
    let sandbox = Sandbox::new();
    sandbox.write("old/orders.csv", BEFORE).write("old/a%20b.v2.csv", "n\n1\n").write("old/tmp.csv", "n\n1\n");
    sandbox.write("new/orders.csv", AFTER).write("new/a%20b.v2.json", r#"{"n": 1, "loaded": 5}"#);
    let file =
        "source = 'old'\ntarget = 'new'\nskip = ['tmp']\n[defaults]\nignore = ['loaded']\n[tables.orders]\nkey = 'id'";
    let made = sandbox.write("suite.toml", file).fingerprint("--config suite.toml -o prints");
    assert_eq!((&made["rows"], &made["tables"]["orders"]["rows"]), (&json!(5), &json!(4)));
    let report = sandbox.words("suite prints new --config suite.toml --json -").report();
    assert_eq!(counts(&report["tables"]["orders"]), [2, 1, 1, 1]);
    assert_eq!(report["tables"]["a%20b.v2"]["verdict"], "same");
    sandbox.fingerprint("old --suite -k id -o prints");
    assert_eq!(sandbox.words("suite old prints --json -").report()["verdict"], "same");

    sandbox.write("rules.toml", "source = 'old'\n[defaults]\ntolerance = ['1']");
    note(&sandbox.fingerprint("--config rules.toml -o prints"), "rule_not_carried");

    assert!(sandbox.words("fingerprint old --suite -o new").error().contains("no suite wrote there"));
    sandbox.write("old/tmp.csv", format!("a,b\n{}1,2,3\n", "1,2\n".repeat(100_000)));
    assert!(sandbox.words("fingerprint old --suite -o prints").error().contains("table `tmp`"));
    assert_eq!(std::fs::read_dir(sandbox.path("prints")).unwrap().count(), 0);
}

/// Never make these again: a release that fails here has broken its users' files. The tables have a column of each type,
/// and text of each sort.
#[test]
fn fingerprints_of_the_first_version_still_stand_for_their_tables() {
    let kept = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1");
    let reading = ["--type", "at=timestamp:%d.%m.%Y %H:%M", "--timezone", "at=Europe/Berlin"];
    for (table, options) in
        [("typed.parquet", &[][..]), ("text.csv", &[]), ("text.jsonl", &[]), ("options.parquet", &reading)]
    {
        let sides = ["diff", &format!("{kept}/{table}.fp"), &format!("{kept}/{table}"), "--json", "-"];
        let ran: Ran = Sandbox::new().command(&sides).args(options).env(SECRET, "kept").output().unwrap().into();
        let report = ran.report();
        assert_eq!((&report["verdict"], counts(&report)), (&json!("same"), [3, 0, 0, 0]), "{table}");
    }
}
