//! A Markdown document that never outgrows a pull request's comment, and says where it was cut.

use super::text::{code, fence, plain};
use crate::words;

/// GitHub's limit, in characters. We count bytes, which are never fewer.
const LIMIT: usize = 65_536;

/// Kept for the words that say what was cut.
const SPARE: usize = 1024;

/// What the scope or the list of tables may take, and what another section may.
pub const LONG: usize = 30_000;
pub const SHORT: usize = 6000;

/// Blocks, each followed by an empty line. It begins with one too, so that it can be appended to any other text.
pub struct Sheet(String);

impl Sheet {
    pub fn new(title: Option<&str>) -> Self {
        let title = title.map(|title| plain(&crate::visible::prose(title)));
        Self(title.map_or_else(|| "\n".into(), |title| format!("\n## {title}\n\n")))
    }

    /// For the verdict, which is first and always fits.
    pub fn paragraph(&mut self, text: &str) {
        self.0.extend([text, "\n\n"]);
    }

    /// As many lines as fit in `room` bytes, between `head` and `foot`. Without lines, nothing.
    fn block(&mut self, heading: &str, [head, foot]: [&str; 2], lines: impl IntoIterator<Item = String>, room: usize) {
        let head = if heading.is_empty() { head.into() } else { format!("### {heading}\n\n{head}") };
        let end = (self.0.len() + room).min(LIMIT - SPARE).saturating_sub(head.len() + foot.len());
        let (mut lines, mut kept, mut cut) = (lines.into_iter(), String::new(), 0);
        while let Some(line) = lines.next() {
            if self.0.len() + kept.len() + line.len() >= end {
                cut = 1 + lines.by_ref().count();
                break;
            }
            kept.extend([&line, "\n"]);
        }
        if !kept.is_empty() {
            self.0.extend([&head, &kept, foot, "\n"]);
        }
        let of = if heading.is_empty() { String::new() } else { format!(" of “{heading}”") };
        let rest = format!("*{}{of} did not fit. The JSON report has everything.*", words::count(cut as u64, "item"));
        if cut > 0 && self.0.len() + rest.len() + 2 <= LIMIT {
            self.paragraph(&rest);
        }
    }

    /// Each item must begin with our own words, or with code.
    pub fn list(&mut self, heading: &str, items: impl IntoIterator<Item = String>, room: usize) {
        self.block(heading, ["", ""], items.into_iter().map(|item| format!("- {item}")), room);
    }

    pub fn table<const N: usize>(
        &mut self,
        heading: &str,
        columns: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
        room: usize,
    ) {
        // A bar ends a cell even inside code.
        let line = |cells: [String; N]| format!("| {} |", cells.map(|cell| cell.replace('|', r"\|")).join(" | "));
        let head = format!("{}\n|{}\n", line(columns.map(String::from)), "---|".repeat(N));
        self.block(heading, [&head, ""], rows.into_iter().map(line), room);
    }

    /// Text to paste, which is of use only whole.
    pub fn listing(&mut self, heading: &str, language: &str, text: &str) {
        let fence = fence(text, 3);
        let head = format!("{fence}{language}\n");
        self.block(heading, [&head, &format!("{fence}\n")], (!text.is_empty()).then(|| text.into()), SHORT);
    }

    pub fn finish(self) -> String {
        self.0
    }
}

/// `**Left out:** text`
pub fn labelled(label: &str, text: &str) -> String {
    format!("**{}{}:** {text}", label[..1].to_uppercase(), &label[1..])
}

/// Where a side is, and how many rows it has.
pub fn side(side: shardiff_common::Side, input: &str, rows: &str) -> String {
    labelled(&side.to_string(), &format!("{}, {rows}", code(input)))
}
