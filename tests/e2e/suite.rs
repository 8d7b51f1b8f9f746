//! Suites of folders: pairing, the file, the defaults, and the outputs that are a folder.

use crate::harness::{Ran, Sandbox, counts, note};
use serde_json::{Value, json};
use std::path::Path;

fn suite(sandbox: &Sandbox, args: &str) -> Ran {
    sandbox.run(&[&["suite"], &args.split_whitespace().collect::<Vec<_>>()[..], &["--json", "-"]].concat())
}

fn configured(sandbox: &Sandbox, settings: &str) -> Ran {
    suite(sandbox.write("suite.toml", format!("source = 'old'\ntarget = 'new'\n{settings}")), "--config suite.toml")
}

fn verdicts(report: &Value) -> Value {
    report["tables"].as_object().unwrap().iter().map(|(name, table)| (name.clone(), table["verdict"].clone())).collect()
}

/// A copy of `examples/shop`.
fn shop() -> Sandbox {
    let (sandbox, shop) = (Sandbox::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/shop"));
    let files = ["old", "new"].into_iter().flat_map(|side| std::fs::read_dir(shop.join(side)).unwrap());
    for file in files.map(|file| file.unwrap().path()).chain([shop.join("suite.toml")]) {
        sandbox.write(file.strip_prefix(&shop).unwrap().to_str().unwrap(), std::fs::read(&file).unwrap());
    }
    sandbox
}

fn tables(files: &[(&str, &str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, old, new) in files {
        sandbox.write(&format!("old/{name}"), old).write(&format!("new/{name}"), new);
    }
    sandbox
}

#[test]
fn the_example_names_its_two_faults() {
    let report = suite(&shop(), "--config suite.toml").report();
    assert_eq!(verdicts(&report), json!({"customers": "same", "orders": "different", "stock": "different"}));
    assert_eq!([counts(&report["tables"]["orders"]), counts(&report["tables"]["stock"])], [[5, 1, 0, 0], [2, 0, 1, 0]]);
    assert_eq!(report["skipped"], json!(["tmp_import"]));
    assert!(shop().run(&["suite", "--config", "suite.toml"]).stdout.contains("1 value is not what --expect gives"));
    assert!(shop().run(&["suite", "suite.toml"]).error().contains("--config FILE"));
}

#[test]
fn a_mask_is_never_dropped() {
    let (before, after) = ("id,ssn,mail\n1,hush1,hush2\n", "id,ssn,mail\n1,hush3,hush4\n");
    let sandbox = tables(&[("a.csv", before, after), ("b.csv", "id,SSN,Ssn\n1,hush5,1\n", "id,SSN,Ssn\n1,hush6,1\n")]);
    sandbox.write("masks.toml", "[defaults]\nmask = ['ssn']");
    let ran = sandbox.run(&["suite", "old", "new", "-kid", "--config=masks.toml", "--mask=mail", "--json=-"]);
    assert!(ran.stdout.contains("different") && ran.stderr.contains("table `b`"), "{}", ran.stderr);
    let alone = sandbox.diff("old/a.csv new/a.csv -k id --mask ssn,mail --exclude ssn=hush/**");
    assert!(alone.status == Some(1) && !(ran.stdout + &ran.stderr + &alone.stdout).contains("hush"));
}

#[test]
fn a_table_that_seems_renamed_gets_a_hint() {
    let sandbox = shop();
    let report = suite(sandbox.write("old/orders_old.csv", "id\n"), "old new").report();
    assert_eq!(report["hints"].as_array().unwrap().len(), 1);
    assert_eq!(report["hints"][0]["lines"], json!(["[tables.orders]", r#"target = "orders_v2""#]));
}

#[test]
fn a_table_with_no_key_is_compared_whole_after_the_first_run() {
    let sandbox =
        tables(&[("a.csv", "id\n1\n", "id\n1\n"), ("b.csv", "id\n1\n", "id\n1\n"), ("bare.csv", "n\n1\n", "n\n2\n")]);
    suite(&sandbox, "old new -k id --manifest rows").report();
    for option in ["--keys-from=rows", "--accept=rows", "--settle=1s"] {
        let (ran, name) = (sandbox.run(&["suite", "old", "new", "-kid", option]), option.split_once('=').unwrap().0);
        let noted = ran.stdout.contains(&format!("{name} does not apply to a table with no key (in bare)"));
        assert!(ran.status == Some(1) && noted, "{}", ran.stdout);
        assert_eq!(ran.stdout.contains("rows/NAME.parquet (in a, b)"), name != "--settle");
        assert_eq!(ran.stderr.contains("tables `a`, `b`: no row"), name == "--keys-from");
    }
}

#[test]
fn the_first_releases_file_is_read_also_as_windows_saves_it() {
    let (sandbox, stored) = (shop(), include_str!("stored/suite.toml"));
    for text in [stored.to_owned(), format!("\u{feff}{}", stored.replace('\n', "\r\n"))] {
        let ran = sandbox.write("etc/suite.toml", text).run(&["suite", "--config", "etc/suite.toml"]);
        assert_eq!(ran.status, Some(1), "{}", ran.stderr);
        let report: Value = serde_json::from_slice(&std::fs::read(sandbox.path("etc/report.json")).unwrap()).unwrap();
        assert_eq!(verdicts(&report), json!({"customers": "same", "orders": "different", "stock": "within_threshold"}));
        assert_eq!(counts(&report["tables"]["orders"]), [4, 1, 0, 0]);
        assert_eq!(report["tables"]["stock"]["scope"]["rules"], json!(["--tolerance 0.0000001", "--max-diffs 1"]));
    }
}

#[test]
fn the_published_schema_is_the_binarys() {
    let (printed, file) = (Sandbox::new().run(&["suite", "--file-schema"]).stdout, "docs/suite.schema.json");
    if std::env::var_os("REGENERATE").is_some() {
        std::fs::write(file, &printed).unwrap();
    }
    assert!(
        printed.contains("source-where") && std::fs::read_to_string(file).unwrap() == printed,
        "run with REGENERATE=1"
    );
}

#[test]
fn a_fault_in_the_file_is_named_with_its_line_and_clears_the_outputs() {
    let sandbox = shop();
    for (settings, said) in [
        ("[defaults]\nmax_diffs = 3", "line 4: there is no setting `max_diffs`"),
        ("key = ['id']", "under [defaults]"),
        ("[defaults]\nmax-diffs = 'many'", "line 4: invalid value 'many'"),
        ("[defaults]\nfail-fast = 'yes'", "true or false"),
        ("[defaults]\nformat = 'word'", "line 4: --format cannot be `word`"),
        ("[defaults]\nquery = 'select 1'", "--query does not apply"),
        ("[defaults]\nmask = ['nmae']", "no table has a column `nmae`"),
        ("[tables.stock]\nhtml = 'a.html'", "for the whole suite"),
        ("[tables.orders]\ntarget = 'orders_v3'", "`orders_v2`"),
        ("[tables.orders]\ntarget = 'stock'\n[tables.customers]\ntarget = 'stock'", "the target of another table"),
        ("[tables.orders]\ntarget = 'orders_v2'\n[tables.orders_v2]", "the source's name"),
        ("[tables.public.orders]", "in quotes"),
        ("password = hush", "line 3"),
        ("[tables.stock]\nkey = 'id'\n[tables.stock]", "line 5: `stock` is there already"),
        ("[table.stock]", "the nearest names are `tables`"),
        ("[[tables]]", "[tables.NAME]"),
    ] {
        let ran = configured(&sandbox, settings);
        assert!(ran.error().contains(said) && !ran.stderr.contains("hush"), "{settings}: {}", ran.stderr);
    }
    configured(sandbox.write("page.html", "an earlier verdict"), "[defaults]\nhtml = 'page.html'\nignroe = 1").error();
    assert!(!sandbox.path("page.html").exists());
    assert!(sandbox.run(&["suite", "--config", "suite.toml", "--json", "suite.toml"]).error().contains("suite.toml"));
    assert!(std::fs::read_to_string(sandbox.path("suite.toml")).unwrap().contains("ignroe"));
}

#[test]
fn a_child_is_named_less_its_extensions_and_twins_are_refused() {
    let sandbox = Sandbox::new();
    let names = [
        ("a.CSV", "a/part.csv"),
        ("b.v2.tsv", "b.v2.parquet/0.csv"),
        ("c.zip.csv", "C.zip.txt"),
        ("d.snappy.parquet/0.csv", "d"),
    ];
    for (old, new) in names {
        sandbox.write(&format!("old/{old}"), "id\n1\n").write(&format!("new/{new}"), "id\n1\n");
    }
    assert_eq!(
        verdicts(&suite(&sandbox, "old new").report()),
        json!({"a": "same", "b.v2": "same", "c.zip": "same", "d": "same"})
    );
    let ran = suite(sandbox.write("new/a.jsonl", "{\"id\": 2}"), "old new");
    assert!(ran.error().contains("new/a and new/a.jsonl are both the table `a`"), "{}", ran.stderr);
    assert_eq!(suite(&sandbox, "old new --skip A").report()["skipped"], json!(["a"]));
    assert!(suite(&sandbox, "old/a.CSV new").error().contains("shardiff diff"));
    assert!(suite(sandbox.write("one/_delta_log/0.json", ""), "one new").error().contains("is one table"));
}

#[test]
fn a_default_applies_only_where_it_can_and_says_so() {
    let sandbox = tables(&[
        ("keyed.csv", "id,price,live\n1,1.00,y\n2,5,n\n", "id,price,live\n1,1.01,y\n"),
        ("bare.csv", "price\n1.00\n", "price\n1.01\n"),
        ("half.csv", "id,live\n1,y\n2,n\n", "id\n1\n"),
    ]);
    let defaults = "[defaults]\nkey = 'id'\ntolerance = 'price=0.01'\nwhere = \"live = 'y'\"\nschema = 'common'\nunique-key = true";
    let report = configured(&sandbox, &format!("{defaults}\n[tables.half]\nschema = 'compatible'")).report();
    assert_eq!(verdicts(&report), json!({"bare": "different", "half": "different", "keyed": "same"}));
    assert_eq!(counts(&report["tables"]["half"]), [1, 0, 1, 0]);
    assert!(note(&report["tables"]["half"], "default_passed_over")["text"].as_str().unwrap().contains("`live`"));
    assert_eq!(report["tables"]["bare"]["scope"]["exact"], true);

    let keyed = |own: &str| {
        configured(&sandbox, &format!("only = 'keyed'\n{defaults}\n[tables.keyed]\n{own}")).report()["tables"]["keyed"]
            .clone()
    };
    assert_eq!(counts(&keyed("where = 'id > 0'")), [1, 0, 1, 0]);
    assert_eq!(counts(&keyed("where = ['id > 0']")), [1, 0, 0, 0]);
    assert_eq!(counts(&keyed("key = []")), [0, 0, 1, 1]);
    assert_eq!(keyed("by-position = true")["keys"]["by_position"], true);
    assert_eq!(suite(&sandbox, "old new --only bare --ignore live").report()["skipped"], json!(["half", "keyed"]));
}

#[test]
fn a_masked_field_that_only_late_rows_have_stays_masked() {
    let rows = |secret| {
        (0..60_000).map(|n| format!("{{\"id\": {n}}}\n")).collect::<String>()
            + &format!("{{\"id\": -1, \"pin\": \"{secret}\"}}")
    };
    let sandbox =
        tables(&[("a.jsonl", &rows("wexford"), &rows("wicklow")), ("b.csv", "id,pin\n1,x\n", "id,pin\n1,x\n")]);
    let ran = suite(&sandbox, "old new -k id --mask pin");
    assert_eq!(counts(&ran.report()["tables"]["a"]), [60_000, 1, 0, 0]);
    assert!(!ran.stdout.contains("wexford"));
}

#[test]
fn pasted_hints_accept_their_patterns_and_a_shared_one_is_given_once() {
    let rows = |column: &str, factor: i32| {
        (1..60).fold(format!("id,{column}\n"), |rows, n| format!("{rows}{n},{}\n", n * factor))
    };
    let (price, cents, weight, grams) = (rows("price", 1), rows("price", 100), rows("weight", 1), rows("weight", 1000));
    let sandbox = tables(&[
        ("a.csv", &price, &cents),
        ("b.csv", &price, &cents),
        ("c d.csv", &weight, &grams),
        ("e.csv", &weight, &weight),
    ]);
    let report = suite(&sandbox, "old new -k id").report();
    let lines: Vec<_> = report["hints"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|hint| hint["lines"].as_array().unwrap())
        .map(|line| line.as_str().unwrap())
        .collect();
    assert_eq!(
        lines,
        ["[defaults]", r#"expect = ["price=times:100"]"#, r#"[tables."c d"]"#, r#"expect = ["weight=times:1000"]"#]
    );
    assert_eq!(configured(&sandbox, &lines.join("\n")).report()["verdict"], "same");
}

#[test]
fn a_tables_command_repeats_its_comparison() {
    let sandbox = shop();
    let orders = suite(&sandbox, "--config suite.toml").report()["tables"]["orders"].clone();
    let mut words: Vec<_> =
        orders["provenance"]["options"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
    words.insert(1, "--json=-");
    let again = sandbox.run(&words).report();
    assert_eq!((&again["samples"], &again["scope"]), (&orders["samples"], &orders["scope"]));
}

#[test]
fn the_manifests_folder_is_cleared_only_of_manifests() {
    let sandbox = shop();
    let listed = || std::fs::read_dir(sandbox.path("rows")).unwrap().count();
    suite(&sandbox, "--config suite.toml --manifest rows").report();
    assert_eq!(listed(), 3);
    assert!(suite(&sandbox, "--config suite.toml --manifest rows --accept rows").error().contains("rows"));
    suite(&sandbox, "--config suite.toml --manifest rows --only stock").report();
    assert_eq!(listed(), 1);
    let ids = std::sync::Arc::new(arrow_array::Int64Array::from(vec![1]));
    sandbox.parquet("rows/mine.parquet", vec![("status", ids)], Default::default());
    assert!(suite(&sandbox, "--config suite.toml --manifest rows").error().contains("mine.parquet"));
    assert_eq!(listed(), 2);
}

#[test]
fn init_writes_a_file_that_gives_the_same_answer_and_replaces_none() {
    let (sandbox, typed) = (shop(), "old new -k id --skip tmp_* --ignore _loaded_at --option secret_access_key=hush");
    assert_eq!(suite(&sandbox, &format!("{typed} --init mine.toml")).status, Some(0));
    let written = std::fs::read_to_string(sandbox.path("mine.toml")).unwrap();
    assert!(
        written.contains("source = \"old\"")
            && written.contains("# target = \"orders_v2\"")
            && !written.contains("hush"),
        "{written}"
    );
    let (filed, direct) = (suite(&sandbox, "--config mine.toml").report(), suite(&sandbox, typed).report());
    assert_eq!((verdicts(&filed), &filed["only_in_target"]), (verdicts(&direct), &json!(["orders_v2"])));
    assert!(suite(&sandbox, "old new --init mine.toml").error().contains("exists"));
}
