//! `--repair`: putting a script together from the statements that were staged.

use crate::pipeline::Findings;
use crate::plan::{Plan, some_of};
use shardiff_common::report::{self, Note, Report, grouped};
use shardiff_common::staged;
use shardiff_common::{Error, Result, Side};
use shardiff_databases::Statements;
use shardiff_storage::{Access, Exchange, redact};

/// Of statements, at a time.
const HELD: usize = 4 << 20;

/// A script's second line.
pub(crate) const SIGNATURE: &str =
    "shardiff wrote it. A statement changes a row only if the row is still as it was seen.";

/// Where a script goes.
pub struct Repair {
    pub access: Access,
    pub location: String,
}

/// What the script cannot know, given that it changes rows in these ways.
fn caveats(plan: &Plan, counts: &report::Repair) -> Vec<Note> {
    let (job, mut caveats) = (&plan.job, Vec::new());
    if counts.insert > 0 && !plan.scope.columns_left_out.is_empty() {
        let text = format!(
            "the rows that the repair inserts get no value for what was not compared: {}",
            some_of(&plan.scope.columns_left_out)
        );
        caveats.push(Note::warning("repair_partial", None, text));
    }
    let reads_only_keys = Side::BOTH.into_iter().all(|side| {
        let mut read = job.filters[side].iter().flat_map(|filter| &filter.columns);
        read.all(|column| job.columns[..job.keys()].iter().any(|pair| pair.at[side] == column.at))
    });
    let expressions = job.filters.as_ref().map(|filter| filter.as_ref().map(|filter| &filter.expr));
    if counts.insert + counts.delete > 0 && !(reads_only_keys && expressions.source == expressions.target) {
        let text = "a row that passes the filter on one side only looks missing or extra: the repair deletes it even if \
                    the source has its key, and does not insert it if the target has";
        caveats.push(Note::warning("repair_filtered", None, text));
    } else if counts.delete > 0 && plan.source_in_part {
        let text = "the repair also deletes the rows that the source has, but that its query or options left out";
        caveats.push(Note::warning("repair_filtered", None, text));
    }
    if counts.delete > 0 {
        let text = "the deletes set off any cascades and triggers of the target, which may remove rows that were equal: \
                    compare all rows afterwards";
        caveats.push(Note::new("cascades", None, text));
    }
    caveats
}

impl Repair {
    /// Deletes come first and inserts last, so that a unique value is given up before it is taken.
    pub(crate) fn write(
        &self,
        plan: &Plan,
        exchange: &Exchange,
        findings: &Findings,
        report: &mut Report,
    ) -> Result<()> {
        // Under `--settle` the report counts the first read, and the findings are the last one's.
        let duplicated = |side: Side| report.keys.duplicated[side].max(findings.tally.sides[side].duplicated_keys);
        if let Some(side) = Side::BOTH.into_iter().find(|&side| duplicated(side) > 0) {
            return Err(Error::input(format!(
                "--repair cannot tell rows apart, because the {side} has duplicated keys ({})",
                grouped(duplicated(side))
            ))
            .hint("add columns to --key until it is unique; a run without --repair shows those keys"));
        }
        let each = |part: u32, take: &mut dyn FnMut(&[u8]) -> Result<()>| {
            exchange.each_chunk(&staged::parts(&findings.repair, part..part + 1), HELD, |chunk| {
                chunk.split(|&byte| byte == 0).filter(|statement| !statement.is_empty()).try_for_each(&mut *take)
            })
        };
        let mut counts = [0; 3];
        for (part, count) in (0..).zip(&mut counts) {
            each(part, &mut |_| {
                *count += 1;
                Ok(())
            })?;
        }
        let (tally, [delete, update, insert]) = (&findings.tally, counts);
        let differing = tally.changed + tally.sides.source.lone + tally.sides.target.lone - tally.accepted;
        if delete + update + insert != differing {
            return Err(Error::internal(format!("the repair has {counts:?} statements for {differing} rows")));
        }
        let repair = report::Repair { path: redact(&self.location), delete, update, insert };
        let (counted, caveats) =
            (format!("deletes {delete}, updates {update} and inserts {insert} rows"), caveats(plan, &repair));
        let table = plan.scope.tables.target.as_deref().unwrap_or_default();
        let mut head = comment(&format!("This script {counted} of {table}, in one transaction."));
        head += &comment(SIGNATURE);
        head.extend(caveats.iter().map(|caveat| comment(&format!("Take care: {}.", caveat.text))));

        let ([begin, end], mut output) = (Statements::new(&plan.job)?.frame(), self.access.create(&self.location)?);
        output.append((head + begin).as_bytes())?;
        (0..3).try_for_each(|part| each(part, &mut |statement| output.append(statement)))?;
        output.append(end.as_bytes())?;
        output.commit()?;
        report.notes.push(Note::new("repair", None, format!("the script {} {counted}; it was not run", repair.path)));
        report.notes.extend(caveats);
        report.repair = Some(repair);
        Ok(())
    }
}

/// A name in it may hold anything, and clients look for quotes and commands even in comments.
fn comment(text: &str) -> String {
    let is_harmless = |letter: char| letter.is_ascii_alphanumeric() || " _.,:".contains(letter);
    format!("-- {}\n", text.replace('`', "").replace(|letter| !is_harmless(letter), "?"))
}
