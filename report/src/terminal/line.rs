//! Lines of coloured text, fitted to a width. All text enters through `Line::add`, which disarms it.

use super::Style;
use crate::visible::{self, Piece};
use shardiff_common::Side;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ink {
    Plain,
    Bold,
    Faint,
    Good,
    Bad,
    Caution,
    Option,
    Changed(Side),
}

impl Ink {
    fn code(self) -> Option<&'static str> {
        Some(match self {
            Ink::Plain => return None,
            Ink::Bold => "1",
            Ink::Faint => "2",
            Ink::Good => "1;32",
            Ink::Bad => "1;31",
            Ink::Caution => "1;33",
            Ink::Option => "36",
            Ink::Changed(Side::Source) => "4;31",
            Ink::Changed(Side::Target) => "4;32",
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Line(Vec<(Ink, char)>);

impl Line {
    pub fn of(ink: Ink, text: &str) -> Self {
        Self::default().add(ink, text)
    }

    pub fn plain(text: &str) -> Self {
        Self::of(Ink::Plain, text)
    }

    pub fn indent(columns: usize) -> Self {
        Self::default().pad(columns)
    }

    pub fn add(mut self, ink: Ink, text: &str) -> Self {
        self.0.extend(visible::prose(text).chars().map(|c| (ink, c)));
        self
    }

    pub fn text(self, text: &str) -> Self {
        self.add(Ink::Plain, text)
    }

    pub fn then(mut self, next: Line) -> Self {
        self.0.extend(next.0);
        self
    }

    pub fn value(self, pieces: &[Piece], side: Side) -> Self {
        pieces.iter().fold(self, |line, piece| match piece {
            Piece { changed: true, .. } => line.add(Ink::Changed(side), &piece.text),
            Piece { sign: true, .. } => line.add(Ink::Faint, &piece.text),
            _ => line.text(&piece.text),
        })
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|&(_, c)| visible::char_width(c)).sum()
    }

    /// Adds spaces up to the width `columns`.
    pub fn pad(mut self, columns: usize) -> Self {
        let spaces = columns.saturating_sub(self.width());
        self.0.extend(std::iter::repeat_n((Ink::Plain, ' '), spaces));
        self
    }

    pub fn clip(mut self, columns: usize) -> Self {
        if self.width() > columns {
            self.0.truncate(self.fitting(columns.saturating_sub(1)));
            self.0.push((Ink::Faint, '…'));
        }
        self
    }

    /// Keeps the end, which is the telling part of a path.
    pub fn clip_start(mut self, columns: usize) -> Self {
        self.0.reverse();
        self = self.clip(columns);
        self.0.reverse();
        self
    }

    /// How many characters fit in `columns`.
    fn fitting(&self, columns: usize) -> usize {
        let mut used = 0;
        let fits = |&&(_, c): &&(Ink, char)| {
            used += visible::char_width(c);
            used <= columns
        };
        self.0.iter().take_while(fits).count()
    }

    /// Breaks the text, at spaces or else between a path's steps, into at most `most` lines, and clips the last.
    fn wrap(mut self, columns: usize, most: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        while lines.len() + 1 < most && self.fitting(columns) < self.0.len() {
            let fitting = self.fitting(columns).max(1);
            let before =
                |marks: &[char]| (1..=fitting).rev().find(|&at| self.0.get(at).is_some_and(|(_, c)| marks.contains(c)));
            let end = before(&[' ']).or_else(|| before(&['.', '/']));
            lines.push(Line(self.0.drain(..end.unwrap_or(fitting)).collect()));
            self.0.drain(..self.0.iter().take_while(|&&(_, c)| c == ' ').count());
        }
        lines.push(self.clip(columns));
        lines
    }
}

/// The lines written so far.
pub struct Screen {
    pub width: usize,
    color: bool,
    lines: Vec<Line>,
}

impl Screen {
    pub fn new(style: Style) -> Self {
        Self { width: style.width.max(40), color: style.color, lines: Vec::new() }
    }

    pub fn height(&self) -> usize {
        self.lines.len()
    }

    /// A line that must stay whole to be pasted or searched for. The terminal folds it if it is too long.
    pub fn whole(&mut self, line: Line) {
        self.lines.push(line);
    }

    /// A whole line, after the last one if there is room, and else under it.
    pub fn beside(&mut self, line: Line) {
        let joined = self.lines.pop_if(|last| last.width() + 3 + line.width() <= self.width);
        self.lines.push(joined.map_or(Line::indent(4), |last| last.text("   ")).then(line));
    }

    pub fn clipped(&mut self, line: Line) {
        self.lines.push(line.clip(self.width));
    }

    /// `body` after `lead`, in at most `most` lines that hang under its start.
    pub fn wrapped(&mut self, lead: Line, body: Line, most: usize) {
        let mut lead = lead.clip(self.width * 2 / 3);
        let hang = lead.width();
        for line in body.wrap(self.width - hang, most) {
            self.lines.push(std::mem::replace(&mut lead, Line::indent(hang)).then(line));
        }
    }

    pub fn heading(&mut self, title: &str, remark: &str) {
        self.lines.push(Line::default());
        self.clipped(Line::of(Ink::Bold, title).text("  ").add(Ink::Faint, remark));
    }

    /// Indented rows with their cells aligned. A cell that is too wide for its column is wrapped, not cut.
    pub fn table(&mut self, rows: &[Vec<Line>]) {
        let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
        let widest = |n: usize| rows.iter().filter_map(|row| row.get(n)).map(Line::width).max().unwrap_or(0);
        let mut widths: Vec<_> = (0..columns).map(|n| widest(n).min(self.width)).collect();
        while widths.iter().map(|width| width + 2).sum::<usize>() > self.width {
            let Some(width) = widths.iter_mut().max().filter(|width| **width > 2) else { break };
            *width -= 1;
        }
        for row in rows {
            let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, &width)| cell.clone().wrap(width, 12)).collect();
            for n in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let parts = cells.iter().zip(&widths).map(|(cell, &w)| cell.get(n).cloned().unwrap_or_default().pad(w));
                self.clipped(parts.fold(Line::default(), |line, part| line.text("  ").then(part)));
            }
        }
    }

    pub fn finish(self) -> String {
        let mut out = String::new();
        for Line(mut characters) in self.lines {
            while characters.pop_if(|(_, c)| *c == ' ').is_some() {}
            for run in characters.chunk_by(|a, b| a.0 == b.0) {
                let text: String = run.iter().map(|&(_, c)| c).collect();
                match run[0].0.code().filter(|_| self.color) {
                    Some(code) => out += &format!("\x1b[{code}m{text}\x1b[0m"),
                    None => out += &text,
                }
            }
            out.push('\n');
        }
        out
    }
}
