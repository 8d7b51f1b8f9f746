//! A workbook's archive, its sheets, and their rows of cells.

use super::cell::Cell;
use crate::batched::{damaged, of_io, truncated};
use crate::files::Seeker;
use calamine::{Reader, SheetType, Xlsx, XlsxError};
use shardiff_common::{Error, Result};
use shardiff_storage::Blob;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use zip::result::ZipError;

/// What a workbook may unpack to: this in all, and beyond [`ANY_RATIO`] no more than [`RATIO`] times its size.
const UNPACKED: u64 = 4 << 30;
const ANY_RATIO: u64 = 32 << 20;
const RATIO: u64 = 100;
/// Excel's own limits.
const ROWS: u32 = 1 << 20;
const COLUMNS: u32 = 1 << 14;

pub struct Book(Xlsx<Seeker>);

fn of_zip(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => of_io(error),
        _ => truncated(),
    }
}

/// The library's own words may quote a cell.
fn of_xlsx(error: XlsxError) -> Error {
    match error {
        XlsxError::Io(error) => of_io(error),
        XlsxError::Zip(error) => of_zip(error),
        XlsxError::FileNotFound(_) => Error::input("it is not an .xlsx workbook").hint("save it as one"),
        XlsxError::Xml(error) => {
            // Storage's error lies within the parser's.
            let io =
                std::error::Error::source(&error).and_then(|source| source.downcast_ref::<std::sync::Arc<io::Error>>());
            let ours = io.and_then(|io| io.get_ref()?.downcast_ref::<Error>());
            ours.cloned().unwrap_or_else(|| damaged("its XML does not parse"))
        }
        _ => damaged("its sheets do not read"),
    }
}

/// Holds the archive to the limits and to its checksums, which the library never reads far enough to meet. Returns what
/// its shared strings will take, if that is within `memory`.
pub fn check(blob: &Blob, memory: usize) -> Result<u64> {
    let mut zip = zip::ZipArchive::new(Seeker::new(blob)).map_err(of_zip)?;
    let unpacked = zip.decompressed_size().unwrap_or(0);
    if unpacked > u128::from(ANY_RATIO.max(blob.entry().size.saturating_mul(RATIO)).min(UNPACKED)) {
        let (most, least) = (UNPACKED >> 30, ANY_RATIO >> 20);
        return Err(Error::input(format!(
            "it unpacks to more than the limit, which is {RATIO} times its size (or {least} MiB), and {most} GiB"
        ))
        .hint("save the sheet as CSV"));
    }
    let (mut strings, mut left) = (0, unpacked as u64);
    for at in 0..zip.len() {
        let mut member = zip.by_index(at).map_err(of_zip)?;
        let size = member.size();
        left = left.checked_sub(size).ok_or_else(|| damaged("its archive does not give its members' sizes"))?;
        if member.name_raw().to_ascii_lowercase().ends_with(b"sharedstrings.xml") {
            strings += size + size / 2;
            if strings > memory as u64 {
                return Err(Error::too_large("its table of strings", strings));
            }
        }
        if io::copy(&mut (&mut member).take(size + 1), &mut io::sink()).map_err(of_io)? != size {
            return Err(damaged("a member is not of the size that its archive says"));
        }
    }
    Ok(strings)
}

impl Book {
    pub fn open(blob: &Blob) -> Result<Self> {
        Xlsx::new(Seeker::new(blob)).map(Self).map_err(of_xlsx)
    }

    /// The sheet that the user named, or else the only one that has cells.
    pub fn choose(&mut self, named: Option<&str>, side: shardiff_common::Side) -> Result<String> {
        let sheets = self.0.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        let mut names: Vec<_> = sheets.map(|sheet| sheet.name.clone()).collect();
        let listed = |names: &[String]| Vec::from_iter(names.iter().map(|name| format!("`{name}`"))).join(", ");
        if let Some(named) = named {
            // No two sheets' names differ only in case.
            let found = names.iter().find(|name| name.to_lowercase() == named.to_lowercase());
            return found.cloned().ok_or_else(|| {
                Error::input(format!("it has no sheet `{named}`")).hint(format!("its sheets are {}", listed(&names)))
            });
        }
        for name in std::mem::take(&mut names) {
            self.each_row(&name, |_, _| {
                names.push(name.clone());
                Ok(false)
            })?;
        }
        match &names[..] {
            [] => Err(Error::input("no sheet has a cell").hint("a table with no rows still has a header")),
            [only] => Ok(only.clone()),
            _ => Err(Error::input(format!("it has several sheets with cells: {}", listed(&names)))
                .hint(format!("name one with --{side}-table"))),
        }
    }

    /// Gives `take` the number of each row that has cells, and those with their columns' numbers, until it says no.
    pub fn each_row(
        &mut self,
        sheet: &str,
        mut take: impl FnMut(u32, &mut Vec<(u32, Cell)>) -> Result<bool>,
    ) -> Result<()> {
        let from_1904 = self.0.has_1904_epoch();
        let mut reader = self.0.worksheet_cells_reader(sheet).map_err(of_xlsx)?;
        let (mut last, mut cells) = (None, Vec::new());
        while let Some(stored) = reader.next_cell_with_formula_metadata().map_err(of_xlsx)? {
            let Some(cell) = Cell::new(stored.value, stored.formula.is_some(), from_1904) else { continue };
            let (row, column) = stored.pos;
            if last >= Some(stored.pos) || row >= ROWS || column >= COLUMNS {
                return Err(damaged(format_args!("a cell of row {} is out of its place", row.saturating_add(1))));
            }
            if let Some((before, _)) = last.replace(stored.pos).filter(|(before, _)| *before < row) {
                if !take(before, &mut cells)? {
                    return Ok(());
                }
                cells.clear();
            }
            cells.push((column, cell));
        }
        last.map_or(Ok(()), |(row, _)| take(row, &mut cells).map(drop))
    }

    /// The rows of each group of merged cells.
    pub fn merged(&mut self, sheet: &str) -> Result<Vec<RangeInclusive<u32>>> {
        let merged = self.0.merge_cells_by_sheet_name(sheet).map_err(of_xlsx)?;
        Ok(merged.iter().map(|cells| cells.start.0..=cells.end.0).collect())
    }
}
