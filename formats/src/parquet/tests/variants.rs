//! Shredded Variants, read back whole.

use super::stored::*;
use super::*;
use parquet_variant::{Variant, VariantBuilder};

const NO_KEYS: &[u8] = &[1, 0, 0];

fn file(typed_value: &str, leaves: Vec<Stored>) -> Vec<u8> {
    let fields =
        format!("optional group v (VARIANT) {{ required binary metadata; optional binary value; {typed_value} }}");
    write(&fields, leaves)
}

fn read(typed_value: &str, leaves: Vec<Stored>) -> Result<Vec<String>> {
    Ok(Fixture::of(&file(typed_value, leaves)).scan_all()?.remove(0))
}

/// The metadata and value of an object of small numbers, whose dictionary begins with `keys`.
fn object(keys: &[&str], members: &[(&str, i8)]) -> (Vec<u8>, Vec<u8>) {
    let mut builder = VariantBuilder::new().with_field_names(keys.iter().copied());
    let mut object = builder.new_object();
    members.iter().for_each(|(key, number)| object.insert(key, Variant::Int8(*number)));
    object.finish();
    builder.finish()
}

const FIELDS: &str = "optional group typed_value {
    required group z { optional binary value; optional int64 typed_value; }
    required group b { optional binary value; optional binary typed_value (STRING); } }";

fn long() -> String {
    "x".repeat(300)
}

pub fn objects() -> Vec<u8> {
    let ((full, residual), (bare, _)) = (object(&["z", "b"], &[("m", 2), ("a", 1)]), object(&["b"], &[]));
    // The rows: both kinds of field; a key that the metadata lacks; no fields; no object; Variant null; SQL NULL.
    let leaves = vec![
        bytes(&[&full, &bare, NO_KEYS, NO_KEYS, NO_KEYS]).levels(&[1, 1, 1, 1, 1, 0], &[]),
        bytes(&[&residual, &[3 << 2, 5]]).levels(&[2, 1, 1, 2, 1, 0], &[]),
        bytes(&[&[0]]).levels(&[2, 3, 2, 1, 1, 0], &[]),
        ints(&[9]).levels(&[3, 2, 2, 1, 1, 0], &[]),
        bytes(&[]).levels(&[2, 2, 2, 1, 1, 0], &[]),
        bytes(&[b"s", long().as_bytes()]).levels(&[3, 3, 2, 1, 1, 0], &[]),
    ];
    file(FIELDS, leaves)
}

#[test]
fn shredded_and_residual_fields_make_one_object() {
    let second = format!(r#"{{"b":"{}","z":null}}"#, long());
    assert_eq!(
        Fixture::of(&objects()).scan_all().unwrap()[0],
        [r#"{"a":1,"b":"s","m":2,"z":9}"#, &second, "{}", "5", "null", "null"]
    );
}

#[test]
fn arrays_read_alike_in_every_layout() {
    let element = "optional binary value; optional int32 typed_value (DECIMAL(9,1));";
    for layout in [format!("list {{ required group element {{ {element} }} }}"), format!("array {{ {element} }}")] {
        // Enough elements for the wide form of the header.
        let repetitions: Vec<_> = (0..302).map(|at| i16::from(at > 0)).collect();
        let leaves = vec![
            bytes(&[NO_KEYS]).levels(&[1], &[]),
            bytes(&[]).levels(&[1], &[]),
            bytes(&[&[1 << 2]]).levels(&[&[4][..], &[3; 301]].concat(), &repetitions),
            ints(&[15; 300]).levels(&[&[3, 3][..], &[4; 300]].concat(), &repetitions),
        ];
        let cells = read(&format!("optional group typed_value (LIST) {{ repeated group {layout} }}"), leaves).unwrap();
        assert_eq!(cells, [format!("[true,null{}]", ",1.5".repeat(300))]);
    }
}

#[test]
fn a_shredded_scalar_is_what_a_column_of_its_type_would_be() {
    type Make = fn() -> Stored;
    let cases: [(&str, Make); 9] = [
        ("int32 typed_value (INT_8)", || ints(&[-3])),
        ("int64 typed_value (UINT_64)", || ints(&[-1])),
        ("int32 typed_value (DATE)", || ints(&[-1])),
        ("int64 typed_value (TIME(MICROS,false))", || ints(&[1])),
        ("int64 typed_value (TIMESTAMP(NANOS,true))", || ints(&[-1])),
        ("int64 typed_value (TIMESTAMP(MILLIS,false))", || ints(&[-1])),
        ("fixed_len_byte_array(16) typed_value (UUID)", || bytes(&[&[7; 16]])),
        ("fixed_len_byte_array(8) typed_value (DECIMAL(18,2))", || bytes(&[&[0xff; 8]])),
        ("binary typed_value", || bytes(&[&[0xff]])),
    ];
    for (field, value) in cases {
        let plain = Fixture::of(&write(&format!("required {field};"), vec![value()])).scan_all().unwrap();
        let leaves = vec![bytes(&[NO_KEYS]).levels(&[1], &[]), bytes(&[]).levels(&[1], &[]), value().levels(&[2], &[])];
        assert_eq!(read(&format!("optional {field};"), leaves).unwrap(), plain[0]);
    }
}

#[test]
fn a_variant_that_says_two_things_is_an_error() {
    let (metadata, residual) = object(&["b"], &[("z", 1)]);
    let one = |value: &[u8], level| bytes(&[value]).levels(&[level], &[]);
    let none = || bytes(&[]).levels(&[2], &[]);
    let with =
        |residual| vec![one(&metadata, 1), one(residual, 2), none(), ints(&[9]).levels(&[3], &[]), none(), none()];
    assert!(read(FIELDS, with(&residual)).unwrap_err().to_string().contains("a field both in its value and"));
    assert!(read(FIELDS, with(&[0])).unwrap_err().to_string().contains("is not an object"));
    let both = vec![one(NO_KEYS, 1), one(&[0], 2), ints(&[9]).levels(&[2], &[])];
    assert!(
        read("optional int32 typed_value;", both).unwrap_err().to_string().contains("both a value and a typed value")
    );
}

#[test]
fn a_variant_within_a_list_is_known_by_sparks_schema() {
    let fields = "repeated group v { required binary value; required binary metadata; }";
    let leaves = || [bytes(&[&[1 << 2], &[0]]), bytes(&[NO_KEYS; 2])].map(|leaf| leaf.levels(&[1, 1], &[0, 1])).into();
    let spark = [("org.apache.spark.sql.parquet.row.metadata", r#"{"type":"array","elementType":"variant"}"#)];
    assert_eq!(Fixture::of(&write_with(fields, leaves(), &spark)).scan_all().unwrap(), [["[true,null]"]]);
    let unmarked = Fixture::of(&write(fields, leaves()));
    assert_eq!(unmarked.table.description().columns[0].ty.to_string(), "list<struct<value: binary, metadata: binary>>");
}

#[test]
fn footers_mark_departures_from_the_specification() {
    let fields = "required group v (VARIANT) = 4 { required binary metadata; optional group typed_value (LIST) {
        repeated group array { optional fixed_len_byte_array(8) typed_value (DECIMAL(18,2)); } } }";
    let file = write(fields, vec![bytes(&[NO_KEYS]), bytes(&[&[0; 8]]).levels(&[3], &[0])]);
    let footers = Fixture::new(&[("a.parquet", &file), ("b.parquet", &file)]).unwrap().table.footers().unwrap();
    assert_eq!((footers.len(), footers[0].file.as_str(), footers[0].files), (1, "a.parquet", 2));
    let [metadata, leaf] = &footers[0].leaves[..] else { panic!() };
    assert_eq!((metadata.path.as_str(), metadata.departures.len()), ("v.metadata", 0));
    assert_eq!((leaf.physical.as_str(), leaf.logical.as_deref()), ("FIXED_LEN_BYTE_ARRAY(8)", Some("DECIMAL(18,2)")));
    assert_eq!((leaf.field_id, leaf.codec.as_str()), (Some(4), "UNCOMPRESSED"));
    assert_eq!(leaf.layout, ["shredded Variant", "2-level list"]);
    assert_eq!(leaf.departures, ["a shredded array must be a 3-level list", "a shredded decimal(18) must be INT64"]);
}
