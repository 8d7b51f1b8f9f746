//! The interface that lakehouse tables use.

use super::stored::*;
use super::*;
use crate::parquet::{Column, Columns, File, Find, Piece};
use arrow_array::Int64Array;
use roaring::RoaringTreemap;
use shardiff_values::types::{Field, Unit};
use shardiff_values::value::Value;
use std::sync::Arc;

const LONG: Type = Type::Int { bits: 64, signed: true };

fn column(name: &str, ty: Type, find: Find) -> Column {
    Column { find, ..Column::named(&Field::new(name, ty)) }
}

fn read(file: Vec<u8>, columns: &[Column]) -> Result<Vec<String>> {
    let arrays = File::in_memory("block", file.into())?.read_all(columns)?;
    Ok(arrays.iter().zip(columns).map(|(array, column)| show(&column.ty, array).join(" ")).collect())
}

#[test]
fn columns_and_fields_are_found_by_id_or_name_and_default_otherwise() {
    let fields = "required int32 a = 1; required int32 Plain; optional group s = 2 { required int32 x = 3; }";
    let file = write(fields, vec![ints(&[1, 2]), ints(&[3, 4]), ints(&[5]).levels(&[1, 0], &[])]);
    let by_id = |id, name: &str| Find::Id(id, vec![name.into()]);
    let added = Column { absent: Value::int(9), ..column("x", LONG, by_id(4, "x")) };
    let nested = |parts: Vec<Column>| {
        let ty = Type::Struct(parts.iter().map(|part| Field::new(&part.name, part.ty.clone())).collect());
        Column { parts, ..column("t", ty, by_id(2, "t")) }
    };
    let columns = [
        column("renamed", LONG, by_id(1, "renamed")),
        column("a", LONG, by_id(7, "a")),
        column("mapped", LONG, by_id(8, "Plain")),
        column("plain", LONG, Find::AnyCase("plain".into())),
        nested(vec![added.clone(), column("y", LONG, by_id(3, "y"))]),
        nested(vec![added]),
    ];
    assert_eq!(
        read(file, &columns).unwrap(),
        ["1 2", "null null", "3 4", "3 4", r#"{"x":9,"y":5} null"#, r#"{"x":9} null"#]
    );
}

#[test]
fn the_tables_schema_decides_the_type_and_nothing_is_rounded() {
    let as_type = |field: &str, leaves, ty| read(write(field, leaves), &[column("a", ty, Find::Name("a".into()))]);
    let decimal = Type::Decimal { precision: 20, scale: 3 };
    assert_eq!(as_type("required int32 a (DECIMAL(5,1));", vec![ints(&[15])], decimal).unwrap(), ["1.500"]);
    let group = "required group a { required binary value; required binary metadata; }";
    assert_eq!(as_type(group, vec![bytes(&[&[1 << 2]]), bytes(&[&[1, 0, 0]])], Type::Variant).unwrap(), ["true"]);
    let micros = |nanos| {
        as_type(
            "required int96 a;",
            vec![int96(&[(2_440_588, nanos)])],
            Type::Timestamp { unit: Unit::Micro, utc: false },
        )
    };
    assert!(micros(1000).unwrap()[0].ends_with("00:00:00.000001"));
    assert!(micros(1001).unwrap_err().to_string().contains("does not fit"));
    assert!(
        as_type(group, vec![bytes(&[b""]), bytes(&[b""])], LONG)
            .unwrap_err()
            .to_string()
            .contains("int64 in the table")
    );
}

#[test]
fn deleted_rows_are_counted_and_keep_their_places() {
    let properties = properties()
        .set_max_row_group_row_count(Some(1000))
        .set_write_batch_size(100)
        .set_data_page_row_count_limit(100);
    let file = encode(vec![("n", Arc::new(Int64Array::from_iter_values(0..5000)))], properties);
    let file = File::in_memory("block", file.into()).unwrap();
    let table = [Column::named(&file.fields()[0]), column("part", LONG, Find::Nowhere)];
    let deleted: RoaringTreemap = (0..900).step_by(7).chain(1999..3001).chain([4499, 4500]).collect();
    let (columns, mut cells) = (Columns { table: &table, constants: &[(1, Value::int(8))] }, Cells::new(vec![LONG; 2]));
    let request = Request { memory: 64 * 300, ..scan(&[0, 1]) };
    let summary = file.read(&Piece::new(500..4500), columns, Some(&deleted), &request, &mut cells).unwrap();

    let live: Vec<_> = (500..4500).filter(|row| !deleted.contains(*row)).collect();
    assert_eq!(summary.deleted, 4000 - live.len() as u64);
    assert_eq!(cells.places, live.iter().map(|row| row - 500).collect::<Vec<_>>());
    assert_eq!(cells.columns, [live.iter().map(u64::to_string).collect(), vec!["8".to_owned(); live.len()]]);
    assert!(file.read(&Piece::new(0..5001), columns, None, &request, &mut cells).is_err());
}
