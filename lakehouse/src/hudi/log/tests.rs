use super::*;
use crate::batches::each_batch;
use crate::declared::{Declared, int};
use shardiff_common::input::Role;
use shardiff_common::{Class, Side};

const ROW: &str = r#"{"type":"record","name":"r","fields":[{"name":"id","type":["null","long"]},
    {"name":"tags","type":{"type":"array","items":"string"}},
    {"name":"amount","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}}]}"#;

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn block(kind: u32, key: u32, text: &str, content: &[u8]) -> Vec<u8> {
    let mut body = [1, kind, 2, INSTANT].map(u32::to_be_bytes).concat();
    body.extend([sized(b"1"), key.to_be_bytes().into(), sized(text.as_bytes())].concat());
    body.extend([&(content.len() as u64).to_be_bytes(), content, &[0; 4]].concat());
    let length = body.len() as u64;
    [MAGIC, &(length + 8).to_be_bytes(), &body, &(length + 14).to_be_bytes()].concat()
}

/// Two records, in a block that counts `count`.
fn updates(count: u32) -> Vec<u8> {
    let record = sized(b"\x02\x0e\x02\x02t\x00\x02\x7b");
    block(3, SCHEMA, ROW, &[&[3, count].map(u32::to_be_bytes).concat()[..], &record, &record].concat())
}

fn deletes() -> Vec<u8> {
    block(1, SCHEMA, ROW, &[&3u32.to_be_bytes()[..], &sized(b"\x02\x02\x027\x00\x06\x0a\x00")].concat())
}

/// How many records and deletes a log holds.
fn count(log: &[u8], file: &std::path::Path) -> Result<usize> {
    std::fs::write(file, log).unwrap();
    let access = Access::new(Role::Side(Side::Source), &[]);
    let entry = access.head(file.to_str().unwrap())?.unwrap();
    let logs = Logs { has_base: false, files: vec![LogFile { entry, committed: 100, writes: BTreeMap::new() }] };
    let commits = serde_json::from_str(r#"{"completed": ["1"], "pending": [], "start": ""}"#).unwrap();
    let amount = Type::Decimal { precision: 9, scale: 2 };
    let columns = [("id", int(64)), ("tags", Type::List(Type::String.into())), ("amount", amount)];
    let table = columns.map(|(name, ty)| Declared::new(name, ty).column());
    let (columns, largest, mut found) = (Columns { table: &table, constants: &[] }, 1 << 20, 0);
    let request = Request { columns: &[], together: 0, places: None, window_bytes: None, memory: largest, largest };
    let mut add = |count| {
        found += count;
        Ok(())
    };
    for block in logs.blocks(&access, &commits, largest)? {
        if block.kind == Kind::Deletes {
            block.each_delete(largest, |_, _| add(1))?;
        } else {
            let records = block.records(largest)?;
            let read = |request: &Request, sink: &mut dyn Sink| records.read(columns, None, request, sink);
            each_batch(table.len(), &request, read, |places, _| add(places.len()))?;
        }
    }
    Ok(found)
}

#[test]
fn a_block_that_miscounts_its_records_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_eq!([0, 1, 2, 3].map(|counted| count(&updates(counted), file.path()).ok()), [None, None, Some(2), None]);
}

#[test]
fn fuzz_hudi_logs() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let logs = [updates(2), deletes(), [updates(2), block(0, COMMAND, "0", b""), deletes()].concat()];
    assert_eq!(logs.each_ref().map(|log| count(log, file.path()).unwrap()), [2, 1, 3]);
    shardiff_fuzz::run(&logs, 5000, |log| {
        if let Err(error) = count(log, file.path()) {
            assert!(matches!(error.class(), Class::BadInput | Class::Resources), "{error}");
        }
    });
}
