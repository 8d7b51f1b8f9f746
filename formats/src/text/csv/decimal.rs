//! Evidence of the decimal mark.

use super::Dialect;
use super::shape::records;

/// The rows that are looked at.
const ROWS: usize = 5000;

/// What the numbers at the head of a file, or of several, look like.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Decimals {
    /// A comma that cannot be between thousands, such as `1,5`.
    comma: bool,
    /// A point that cannot be between thousands.
    point: bool,
    /// A comma that can be either, such as `1,500`.
    either: bool,
}

impl Decimals {
    /// A column counts only if it is mostly numbers, and has no list such as `1,2,3`.
    pub fn of(dialect: Dialect, bytes: &[u8], start: usize, width: usize) -> Self {
        #[derive(Clone, Default)]
        struct Column {
            seen: Decimals,
            numbers_ahead: isize,
            list: bool,
        }
        let mut columns = vec![Column::default(); width];
        for record in records(dialect, bytes, start).map_while(Result::ok).take(ROWS) {
            for (column, cell) in columns.iter_mut().zip(&record.cells) {
                let text = dialect.unquote(cell).0.trim_ascii();
                let text = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
                let text = match text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
                    Some(at) if str::from_utf8(&text[at + 1..]).is_ok_and(|power| power.parse::<i16>().is_ok()) => {
                        &text[..at]
                    }
                    _ => text,
                };
                if !text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b',' | b'.')) {
                    column.numbers_ahead -= 1;
                    continue;
                }
                column.numbers_ahead += isize::from(!text.is_empty());
                let mut marks = text.iter().enumerate().filter(|(_, byte)| !byte.is_ascii_digit());
                match (marks.next(), marks.next()) {
                    (Some((at, &mark)), None) if at + 1 < text.len() => {
                        let thousands = (1..=3).contains(&at) && text[0] != b'0' && text.len() == at + 4;
                        column.seen.comma |= mark == b',' && !thousands;
                        column.seen.either |= mark == b',' && thousands;
                        column.seen.point |= mark == b'.' && !thousands;
                    }
                    (Some((_, b',')), Some((_, b','))) => column.list = true,
                    _ => {}
                }
            }
        }
        let numbers = columns.iter().filter(|column| column.numbers_ahead >= 0 && !column.list);
        numbers.fold(Self::default(), |all, column| all.and(column.seen))
    }

    pub fn and(self, other: Self) -> Self {
        Self { comma: self.comma | other.comma, point: self.point | other.point, either: self.either | other.either }
    }

    pub fn is_comma(self) -> bool {
        self.comma && !self.point
    }

    /// Some numbers have a comma, which may or may not be their decimal mark.
    pub fn is_doubtful(self) -> bool {
        if self.point { self.comma } else { self.either && !self.comma }
    }
}
