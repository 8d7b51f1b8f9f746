//! The statements of `--repair`, staged as the rows go by. An object's parts are its deletes, updates and inserts, and
//! a NUL follows each statement.

use crate::attempt::Attempt;
use arrow_array::ArrayRef;
use shardiff_common::memory::reread::STATEMENTS;
use shardiff_common::staged::{Lane, Piece, Want};
use shardiff_common::{Result, Side, Sides};
use shardiff_databases::Statements;

/// The coordinator holds one while it copies it.
const OBJECT_BYTES: usize = 4 << 20;

/// It does nothing if no script was asked for.
pub struct Repair<'a> {
    attempt: &'a Attempt<'a>,
    /// None until there is a row.
    statements: Option<Statements<'a>>,
    parts: [Vec<u8>; 3],
    objects: Vec<Piece>,
}

impl<'a> Repair<'a> {
    pub fn new(attempt: &'a Attempt) -> Self {
        Self { attempt, statements: None, parts: Default::default(), objects: Vec::new() }
    }

    /// Takes the rows that have no partner. With such rows, `cells` are all the job's columns.
    pub fn lone(&mut self, side: Side, wants: &[Want], cells: &[ArrayRef]) -> Result<()> {
        wants.iter().enumerate().filter(|(_, want)| want.is_lone()).try_for_each(|(row, want)| match side {
            Side::Target => self.add(0, want, |statements| statements.delete(cells, row)),
            Side::Source => self.add(2, want, |statements| statements.insert(cells, row)),
        })
    }

    /// Takes the pairs that changed. `cells` are all the job's columns, `changed` has the changed rows of each that is
    /// not a key, and `wants` are the source's.
    pub fn changed(&mut self, wants: &[Want], cells: Sides<&[ArrayRef]>, changed: &[Vec<u32>]) -> Result<()> {
        let keys = self.attempt.job.keys();
        for (row, want) in wants.iter().enumerate().filter(|_| self.attempt.job.repair) {
            let differs = |column: usize| changed[column - keys].binary_search(&(row as u32)).is_ok();
            if self.attempt.job.values().any(differs) {
                self.add(1, want, |statements| statements.update(cells.source, cells.target, row, differs))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, part: usize, want: &Want, write: impl FnOnce(&Statements) -> Result<String>) -> Result<()> {
        if !self.attempt.job.repair || want.is_accepted() {
            return Ok(());
        }
        let statements = match &mut self.statements {
            Some(statements) => statements,
            none => none.insert(Statements::new(self.attempt.job)?),
        };
        self.parts[part].extend(write(statements)?.bytes().chain([0]));
        if self.parts.iter().map(Vec::len).sum::<usize>() >= self.attempt.share(STATEMENTS).min(OBJECT_BYTES) {
            self.flush()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let (mut object, mut ends) = (Vec::new(), Vec::new());
        for (part, statements) in (0..).zip(std::mem::take(&mut self.parts)) {
            object.extend(statements);
            ends.push((part, object.len()));
        }
        if !object.is_empty() {
            self.objects.push(self.attempt.stage(Lane::REPAIR, object, &ends)?);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Piece>> {
        self.flush()?;
        Ok(self.objects)
    }
}
