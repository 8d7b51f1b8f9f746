//! The footer's list of schema elements, made acceptable to the `parquet` crate, which refuses a whole file for one
//! column that an old writer described in its own way.

use super::decode::thrift::{I32, LIST, STRUCT, Thrift};

/// Field ids in a `SchemaElement`.
const CHILDREN: i32 = 5;
const CONVERTED_TYPE: i32 = 6;
const SCALE: i32 = 7;
const PRECISION: i32 = 8;
const LOGICAL_TYPE: i32 = 10;
/// As a converted type, and as a logical one.
const DECIMAL: i32 = 5;
/// Early PyArrow's own converted type for a column of NULLs.
const ALL_NULL: i32 = 24;
/// The logical type for the same.
const UNKNOWN: i32 = 11;

/// Reads past the list, and returns how deep its groups nest.
pub fn depth(thrift: &mut Thrift) -> Option<usize> {
    // For each group that is open, how many of its fields are still to come.
    let (mut open, mut deepest) = (Vec::<usize>::new(), 0);
    for left in (0..thrift.list()?.0).rev() {
        let mut fields = 0;
        thrift.fields(|thrift, id, kind| match (id, kind) {
            (CHILDREN, I32) => thrift.count().map(|count| fields = count),
            (CHILDREN, _) => None,
            _ => thrift.skip(kind),
        })?;
        if fields as u64 > left {
            return None;
        }
        if let Some(to_come) = open.last_mut() {
            *to_come -= 1;
        }
        open.push(fields);
        deepest = deepest.max(open.len());
        while open.pop_if(|to_come| *to_come == 0).is_some() {}
    }
    Some(deepest)
}

/// A footer that has only this list, with each element as the specification would have it.
pub fn mended(list: &[u8]) -> Option<Vec<u8>> {
    let (mut thrift, mut out) = (Thrift(list), Vec::with_capacity(2 * list.len()));
    let count = thrift.list()?.0;
    begin_field(2, LIST, &mut out);
    out.extend(&list[..list.len() - thrift.0.len()]);
    for _ in 0..count {
        element(&mut thrift, &mut out)?;
    }
    Some(out)
}

fn element(thrift: &mut Thrift, out: &mut Vec<u8>) -> Option<()> {
    // The scale and the precision: the element's own, and its logical type's.
    let (mut converted, mut own, mut logical) = (None, [None; 2], [None; 2]);
    thrift.fields(|thrift, id, kind| {
        let before = thrift.0;
        match (id, kind) {
            (CONVERTED_TYPE, I32) => return thrift.int().map(|number| converted = Some(number)),
            (SCALE | PRECISION, I32) => return thrift.int().map(|number| own[(id - SCALE) as usize] = Some(number)),
            (LOGICAL_TYPE, STRUCT) => thrift.fields(|thrift, id, kind| match (id, kind) {
                (DECIMAL, STRUCT) => thrift.fields(|thrift, id, kind| match (id, kind) {
                    (1 | 2, I32) => thrift.int().map(|number| logical[id as usize - 1] = Some(number)),
                    _ => thrift.skip(kind),
                }),
                _ => thrift.skip(kind),
            })?,
            (..=LOGICAL_TYPE, _) => thrift.skip(kind)?,
            _ => return thrift.skip(kind),
        }
        begin_field(id, kind, out);
        out.extend(&before[..before.len() - thrift.0.len()]);
        Some(())
    })?;
    if converted.take_if(|number| *number == ALL_NULL).is_some() {
        begin_field(LOGICAL_TYPE, STRUCT, out);
        begin_field(UNKNOWN, STRUCT, out);
        out.extend([0, 0]);
    }
    let scale = own[0].or(logical[0]).or((converted == Some(DECIMAL)).then_some(0));
    for (id, number) in [(CONVERTED_TYPE, converted), (SCALE, scale), (PRECISION, own[1].or(logical[1]))] {
        if let Some(number) = number {
            begin_field(id, I32, out);
            write_int(number, out);
        }
    }
    out.push(0);
    Some(())
}

/// In the long form, which lets fields come in any order.
fn begin_field(id: i32, kind: u8, out: &mut Vec<u8>) {
    out.push(kind);
    write_int(id, out);
}

fn write_int(number: i32, out: &mut Vec<u8>) {
    let mut rest = (number << 1 ^ number >> 31) as u32;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}
