//! How `--memory` is divided. Every share is here, with its reason; none of them changes an answer.
//!
//! ```text
//! process ─┬─ the program, the coordinator and the allocator's slack
//!          ├─ staged objects (embedded only)
//!          └─ slots, one for each task that runs ── a stage's buffers ── its reader's buffers
//! ```
//!
//! A buffer that lives as long as its task takes a [`Reservation`] from the slot's [`Pool`], so a stage whose shares
//! came to more than the whole would fail at once, on any input.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub const MIB: usize = 1 << 20;
/// A window has a row for every so many bytes of its reader's memory, of which the sink keeps half.
pub const ROW_BYTES: usize = 64;

/// A numerator and a denominator.
#[derive(Clone, Copy, Debug)]
pub struct Share(pub usize, pub usize);

impl Share {
    pub const fn of(self, memory: usize) -> usize {
        memory / self.1 * self.0
    }
}

/// Bytes that buffers share. Clones are the same pool.
#[derive(Clone, Debug)]
pub struct Pool(Arc<AtomicUsize>);

/// Bytes of a [`Pool`], which go back to it when this is dropped.
#[derive(Debug)]
pub struct Reservation {
    pool: Pool,
    bytes: usize,
}

impl Pool {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(bytes.into()))
    }

    /// None if so many are not free.
    pub fn reserve(&self, bytes: usize) -> Option<Reservation> {
        let taken = self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |free| free.checked_sub(bytes));
        taken.ok().map(|_| Reservation { pool: self.clone(), bytes })
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.pool.0.fetch_add(self.bytes, Ordering::Relaxed);
    }
}

/// Of the process's memory.
pub mod process {
    use super::{MIB, Share};

    /// The least budget that is a promise.
    pub const LEAST_KEPT: usize = 64 * MIB;
    /// Up to this budget there is no room for what the allocator keeps, so it gives freed memory back at once.
    pub const NO_SLACK: usize = 128 * MIB;
    /// So it does under a larger budget, once the process holds this much of it.
    pub const SLACK_UNTIL: Share = Share(3, 4);
    /// The code, the coordinator and the connections, with a MiB more for each thread.
    pub const PROGRAM: usize = 40 * MIB;
    /// The most that is set aside for that, so that the smallest budget leaves something.
    pub const PROGRAM_AT_MOST: Share = Share(1, 2);
    /// Of the rest. The allocator keeps freed memory for a while.
    pub const USABLE: Share = Share(17, 20);
    /// Of the usable memory of a process that also keeps staged objects, which take what the tasks leave.
    pub const TASKS: Share = Share(3, 4);
    /// What an embedded thread's tasks can put to use. Beyond it staged objects gain more.
    pub const LOCAL_THREAD: usize = 160 * MIB;
    pub const REMOTE_THREAD: usize = 256 * MIB;
    /// Without `--memory`, of a container's limit. It is also charged for the dirty pages of its spill files.
    pub const OF_CONTAINER: Share = Share(3, 4);
    /// Without `--memory`, of the machine's. A laptop has other work.
    pub const OF_MACHINE: Share = Share(1, 2);
    /// The coordinator's index of staged chunks, when it is embedded.
    pub const INDEX: Share = Share(1, 16);
    /// One row or page, when the coordinator looks at rows itself. No task of that job runs meanwhile.
    pub const PEEK: Share = Share(1, 2);
    /// DuckDB's, while it compares two of its tables. No task of that job runs meanwhile.
    pub const SIEVE: Share = Share(1, 4);
    /// The list of the rows that a database leaves to be streamed. The splits and their tasks hold it again.
    pub const KEPT_ROWS: Share = Share(1, 16);
    /// Sample rows. The report, and then each output, holds them again.
    pub const SAMPLES: Share = Share(1, 10);
}

/// Of the process's memory, for what follows the number of files and of columns.
pub mod plan {
    use super::{MIB, Share};

    /// It comes out of the program's share and the allocator's slack, and then of what staged objects leave unused.
    pub const SHARE: Share = Share(1, 2);
    /// No budget refuses a plan of this size.
    pub const ALWAYS: usize = 32 * MIB;
    /// Measured: a file's listing, its split, its line of provenance and their copies.
    pub const FILE: usize = 2 << 10;
    /// Measured, for each side: a column's schema, rule, cursor and tallies.
    pub const COLUMN: usize = 6 << 10;
}

/// Of the process's memory, for a suite's tables that are at work together.
pub mod suite {
    use super::{MIB, Share};

    /// One more table is planned at a time for every so many bytes: planning takes a window of its first rows.
    pub const LANE: usize = 48 * MIB;
    /// The stored bytes of the tables that run side by side, whose staged objects should stay in memory.
    pub const SMALL_TABLES: Share = Share(1, 4);
}

/// Of one task's slot.
pub mod slot {
    use super::{MIB, Share};

    /// With less than this a task's buffers get so small that fewer threads are quicker.
    pub const LEAST: usize = 24 * MIB;
    /// A slot that only overlaps waiting is worth having if it can get this much.
    pub const LEAST_SPARE: usize = 28 * MIB;
    /// One outsize row or page, of the slot that the process's ceiling would give. A task that meets a larger one runs
    /// again by itself, with all slots as one.
    pub const OUTSIZE: Share = Share(1, 2);
    /// For each side: an object of new wants, and its copy in group order.
    pub const NEW_WANTS: Share = Share(1, 10);
    /// Staged chunks on their way in.
    pub const CHUNKS: Share = Share(1, 8);
    /// The rows that a task keeps for samples, of the slot that the ceiling would give.
    pub const SAMPLES: Share = Share(1, 4);
}

/// Of a scan's slot.
pub mod scan {
    use super::Share;

    /// A reader keeps its windows so small that their sums take half as much again.
    pub const READER: Share = Share(1, 3);
    /// An object of records and its copy in bucket order. Large, because every match task reads from each object.
    pub const RECORDS: Share = Share(1, 2);
    /// A split that is spooled gives half of that to its spool: a window, and the object that collects them.
    pub const RECORDS_BESIDE_SPOOL: Share = Share(1, 4);
    pub const SPOOL_WINDOW: Share = Share(1, 32);
    pub const SPOOL_OBJECT: Share = Share(1, 8);
}

/// For a job that makes a fingerprint, or that has one for a side.
pub mod fingerprint {
    use super::{MIB, Share};

    /// Of the process's memory. The coordinator holds each side's sums, a task's on their way in, their difference, and
    /// the rows that it lists.
    pub const ONE_COPY: Share = Share(1, 16);
    /// No budget refuses a fingerprint of this size, which the usual capacity stays within.
    pub const ALWAYS: usize = 2 * MIB;
    /// Of a scan's slot, beside its reader and its spool: the sums, a window of whole rows, and an object of records.
    pub const SUMS: Share = Share(1, 6);
    pub const WINDOW: Share = Share(1, 16);
    pub const RECORDS: Share = Share(1, 4);
}

/// Of a walk's slot, beside [`scan::READER`].
pub mod walk {
    use super::Share;

    /// The source's records, which wait for the target's. Those that do not fit are staged.
    pub const HELD: Share = Share(1, 4);
    /// The keys of equal pairs, and their copy in bucket order.
    pub const MET: Share = Share(1, 8);
    /// For each side's other records, which are few.
    pub const RECORDS: Share = Share(1, 16);
}

/// Of a text reader's memory.
pub mod text {
    use super::Share;

    /// What is fetched from an object store before it is needed.
    pub const READAHEAD: Share = Share(1, 2);
    /// A window's views.
    pub const WINDOW: Share = Share(1, 2);
    /// A decompressor's window, of the process's memory, when planning reads a file to its end.
    pub const PLANNED_WINDOW: Share = Share(1, 4);
}

/// Of what a reader of ORC, Avro, Arrow or a workbook is given. A stripe, a block or a batch may be outsize.
pub mod batched {
    use super::Share;

    pub const READAHEAD: Share = Share(1, 4);
    /// The cells that are decoded at a time, which converting and picking rows may each copy.
    pub const BATCH: Share = Share(1, 8);
    /// Of the process's memory, for a workbook's shared strings while it is planned. Both sides may be workbooks.
    pub const STRINGS: Share = Share(1, 4);
}

/// Of a match's slot.
pub mod matching {
    use super::Share;

    /// The buckets that are read together.
    pub const READ: Share = Share(1, 3);
    /// The largest bucket that is matched in memory, which takes up to three more copies of it.
    pub const BUCKET: Share = Share(1, 9);
    /// For each side of a bucket that is sorted on disk. Sorting one side takes as much again.
    pub const SORT: Share = Share(1, 5);
    /// For each side's records, when rows pair by position.
    pub const STREAM: Share = Share(1, 6);
}

/// For lists of keys, and of known differences.
pub mod listed {
    use super::Share;

    /// Of the process's memory, while the coordinator reads a list: its reader, and an object of entries.
    pub const READER: Share = Share(1, 12);
    pub const OBJECT: Share = Share(1, 16);
    /// Of a match's slot: each of the up to five sorts that it has open for a list of keys, and the differing rows that
    /// wait for the known ones.
    pub const SORT: Share = Share(1, 14);
    /// Of a match's slot: the bits that turn away most records whose keys are not listed.
    pub const SIEVE: Share = Share(1, 16);
    /// Of a slot: new entries, and their copy in bucket order.
    pub const NEW_ENTRIES: Share = Share(1, 32);
}

/// Of the slot of a task that reads rows again: sample, fetch and compare.
pub mod reread {
    use super::Share;

    pub const READER: Share = Share(1, 4);
    /// A window's cells, which are held twice while they are joined.
    pub const WINDOW: Share = Share(1, 10);
    /// One outsize row, of [`super::slot::OUTSIZE`]. It is copied on its way to be compared and shown.
    pub const OUTSIZE_ROW: Share = Share(1, 3);
    /// The task's wants in order. Sorting takes as much again, before any row is read.
    pub const WANTS: Share = Share(1, 12);
    /// The wants of one read.
    pub const SLICE: Share = Share(1, 16);
    /// The target's cells before they are staged. Ordering and encoding them takes three more copies.
    pub const CELLS: Share = Share(1, 16);
    /// The target's cells that a compare task holds.
    pub const PARTNERS: Share = Share(1, 3);
    /// A manifest takes most of that, for the two below and for the many sizes of buffer that Parquet's writer frees.
    pub const PARTNERS_BESIDE_MANIFEST: Share = Share(1, 8);
    /// One part of the manifest, which is copied once when it is finished.
    pub const MANIFEST_PART: Share = Share(1, 16);
    /// The statements of `--repair`. Growing and joining them takes three times as much.
    pub const STATEMENTS: Share = Share(1, 64);
    /// The cells that are written at a time. On its way into Parquet each is copied several times, on both sides.
    pub const MANIFEST_BATCH: Share = Share(1, 160);
}

/// Of a Parquet reader's memory. The fixed sizes are a part of [`process::PROGRAM`].
pub mod parquet {
    use super::{MIB, Share};

    /// What is fetched from an object store before it is needed.
    pub const AHEAD: Share = Share(1, 4);
    /// The pages and dictionaries that are kept from one window to the next.
    pub const PAGES: Share = Share(1, 2);
    /// A row group's offset indexes. Without them it is read by its pages' headers.
    pub const INDEXES: Share = Share(1, 4);
    /// The footers that a process keeps: those of about 1,500 small files.
    pub const FOOTERS: usize = 4 * MIB;
    /// A larger footer is read a part at a time, and a row group's part again whenever it is needed.
    pub const FOOTER_PART: usize = MIB;
    /// Column indexes on their way in, while a plan is pruned.
    pub const PAGE_STATISTICS: usize = 4 * MIB;
    /// For a small file of a table's metadata, which is read whole.
    pub const WHOLE_FILE: usize = 64 * MIB;
}

/// Of the memory of a reader of a lakehouse table.
pub mod deletes {
    use super::Share;

    /// Reading a delete file, or the columns that deletes go by.
    pub const READER: Share = Share(1, 4);
    /// The keys of equality deletes that are applied at a time.
    pub const KEYS: Share = Share(1, 4);
    /// The delete files that were read lately, which all of a process's tasks share.
    pub const CACHE: Share = Share(1, 4);
    /// What is left for reading rows beside the bitmap of those that are deleted.
    pub const BESIDE_BITMAP: Share = Share(3, 4);
    /// The versions of the keys in Hudi's logs that are settled at a time.
    pub const VERSIONS: Share = Share(1, 2);
    /// Stored Avro records in a batch. Decoded, they take many times as much.
    pub const AVRO: Share = Share(1, 64);
    /// One stored Avro record, of what an outsize row may take.
    pub const AVRO_RECORD: Share = Share(1, 4);
}

/// Of what a database's reader may hold.
pub mod database {
    use super::Share;

    /// A window, which is held as it came, as cells, and while the next one comes.
    pub const WINDOW: Share = Share(1, 4);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reservation_is_returned_when_it_is_dropped() {
        let pool = Pool::new(10);
        let held = pool.reserve(7).unwrap();
        assert!(pool.reserve(4).is_none() && pool.reserve(3).is_some());
        drop(held);
        assert_eq!(pool.reserve(10).map(|all| all.bytes()), Some(10));
    }
}
