use super::*;
use shardiff_common::Side;
use shardiff_common::input::{Input, Role};

const PARQUET: &[u8] = b"PAR1\x15\x04\x15\x10";

pub fn open(opening: Opening) -> Result<Box<dyn Table>> {
    super::open(opening, opening.access.resolve(&opening.input.location)?)
}

/// Lists a folder of these files, and gives its typed format.
fn look(files: &[(&str, &[u8])]) -> Result<(Vec<Part>, Option<Format>)> {
    let folder = tempfile::tempdir().unwrap();
    let access = Access::new(Role::Side(Side::Source), &[]);
    let location = folder.path().to_str().unwrap().to_owned();
    for (name, bytes) in files {
        access.put(&shardiff_storage::join(&location, name), vec![bytes.to_vec().into()]).unwrap();
    }
    let input = Input { location, ..Input::default() };
    let opening = Opening {
        side: Side::Source,
        input: &input,
        access: &access,
        other_names: None,
        found_columns: &[],
        pipes: None,
        threads: 1,
        memory: 1 << 30,
    };
    let parts = parts(&opening, access.resolve(&input.location)?)?;
    let format = typed_format(&opening, &parts)?;
    Ok((parts, format))
}

#[test]
fn hidden_names_are_skipped_and_folders_give_columns() {
    let names = ["_SUCCESS", ".a.crc", "_tmp/a", ".x=1/a", "_b=1/c=New%20York/a", "c=__HIVE_DEFAULT_PARTITION__/d=1"];
    let (parts, _) = look(&names.map(|name| (name, &b"a\n"[..]))).unwrap();
    let text = |text: &str| text.to_owned();
    assert_eq!(parts.len(), 2);
    assert_eq!(parts[0].partition, [(text("_b"), Some(text("1"))), (text("c"), Some(text("New York")))]);
    assert_eq!(parts[1].partition, [(text("c"), None)]);
}

#[test]
fn the_format_is_known_by_content() {
    let format = |name, head| look(&[(name, head)]).unwrap().1;
    assert_eq!(format("a.csv", PARQUET), Some(Format::Parquet));
    assert_eq!(format("a", b"PAR1,PAR2\n1,2\n"), None);
    assert_eq!(format("a", b"ORCID,name\n1,a\n"), None);
    assert_eq!(format("a.avro", b"ORC\x0a\x03"), Some(Format::Orc));
    assert_eq!(format("a", b"Obj\x01"), Some(Format::Avro));
    assert_eq!(format("a", b"PK\x03\x04xl/"), Some(Format::Xlsx));
    assert_eq!(format("a.orc", b"damaged"), Some(Format::Orc));
}

#[test]
fn only_a_text_part_may_have_zero_bytes() {
    assert!(look(&[("a.csv", b""), ("b.csv", b"a\n")]).is_ok());
    assert!(look(&[("a.csv", b"")]).unwrap_err().to_string().contains("zero bytes"));
    assert!(look(&[("a", PARQUET), ("b", b"")]).unwrap_err().to_string().contains("b is truncated"));
    assert!(look(&[("_SUCCESS", b"")]).unwrap_err().to_string().contains("no data files"));
}

#[test]
fn a_table_format_is_never_loose_files() {
    let format = |name: &str| {
        let files = vec![Entry { location: format!("t/{name}"), size: 1, etag: None }];
        folder::table_format(&Listing::Folder { root: "t".into(), files }, None)
    };
    assert_eq!(format("_delta_log/0.json"), Ok(Some(Format::Delta)));
    assert_eq!(format(".hoodie/hoodie.properties"), Ok(Some(Format::Hudi)));
    assert_eq!(format("metadata/v1.metadata.json"), Ok(Some(Format::Iceberg)));
    assert_eq!(format("metadata/a.csv"), Ok(None));
    assert!(format("old/_delta_log/0.json").unwrap_err().to_string().contains("t/old is a table"));
}
