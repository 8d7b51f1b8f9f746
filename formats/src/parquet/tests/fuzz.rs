//! Randomly damaged files. The reader turns a panic into an internal error, on which these tests fail.

use super::decoding::{random_columns, random_properties};
use super::planning::Filter;
use super::*;
use crate::parquet::{Column, Columns, File};
use bytes::Bytes;
use parquet::basic::Compression;
use shardiff_common::Class;
use shardiff_values::prune::Bounds;

/// Plans, scans and fetches.
fn read(file: Vec<u8>) -> Result<()> {
    let file = File::in_memory("a", Bytes::from(file))?;
    file.physical();
    let table: Vec<_> = file.fields().iter().map(Column::named).collect();
    let (columns, all) = (Columns { table: &table, constants: &[] }, Vec::from_iter(0..table.len()));
    let filter = Filter(0, |bounds: Bounds| !bounds.all_null);
    let filter = Some(&filter as &dyn Prune).filter(|_| !all.is_empty());
    let request = Request { memory: 1 << 20, largest: 4 << 20, ..scan(&all) };
    // A few bytes can soundly stand for billions of rows.
    let pieces = file.cut(columns, &Need { columns: &all, filter, splits: 1, split_bytes: 1 << 20 })?.pieces;
    for piece in pieces.iter().filter(|piece| piece.rows.end < 10_000) {
        let last = [piece.rows.end - piece.rows.start - 1];
        for places in [Some(&last[..]), None] {
            let mut cells = Cells::new(table.iter().map(|column| column.ty.clone()).collect());
            file.read(piece, columns, None, &Request { places, ..request }, &mut cells)?;
        }
    }
    Ok(())
}

/// Damages only the `part` of each file.
fn fuzz(files: &[Vec<u8>], tries: u64, part: impl Fn(&[u8]) -> std::ops::Range<usize>) {
    // A seed's first byte is its file's number.
    let seeds: Vec<_> = (0u8..).zip(files).map(|(number, file)| [&[number], &file[part(file)]].concat()).collect();
    files.iter().for_each(|file| read(file.clone()).unwrap());
    let mut refused = 0;
    shardiff_fuzz::run(&seeds, tries, |seed| {
        let Some((number, damaged)) = seed.split_first() else { return };
        let mut file = files[usize::from(*number) % files.len()].clone();
        let (range, length) = (part(&file), file.len());
        if range.end == length - 8 {
            file[length - 8..length - 4].copy_from_slice(&(damaged.len() as u32).to_le_bytes());
        }
        file.splice(range, damaged.iter().copied());
        if let Err(error) = read(file) {
            assert!(matches!(error.class(), Class::BadInput | Class::Resources), "{error}");
            refused += 1;
        }
    });
    assert!(refused > 0);
}

fn footer(file: &[u8]) -> std::ops::Range<usize> {
    let end = file.len() - 8;
    end - u32::from_le_bytes(*file[end..].first_chunk().unwrap()) as usize..end
}

/// Each kind of column alone, in several encodings. Most are not compressed, so that damage reaches the values.
fn files() -> Vec<Vec<u8>> {
    let each = (0..14).flat_map(|round| {
        let rng = &mut fastrand::Rng::with_seed(round as u64);
        let properties = random_properties(rng, round).set_write_batch_size(10).set_data_page_row_count_limit(20);
        let properties = if round < 7 { properties.set_compression(Compression::UNCOMPRESSED) } else { properties };
        random_columns(rng, 40).into_iter().map(move |column| encode(vec![column], properties.clone()))
    });
    each.collect()
}

#[test]
fn fuzz_parquet_pages() {
    fuzz(&files(), 8000, |file| 4..footer(file).start);
}

#[test]
fn fuzz_parquet_thrift() {
    fuzz(&files(), 8000, footer);
}

#[test]
fn fuzz_shredded_variants() {
    fuzz(&[super::variants::objects()], 5000, |file| 4..footer(file).start);
}
