//! PostgreSQL's types: what each is read as, and its binary format.

use super::numeric::Numeric;
use crate::cells::Cells;
use arrow_buffer::IntervalMonthDayNano;
use serde::{Deserialize, Serialize};
use shardiff_values::types::{Field, Type, Unit};
use shardiff_values::value::time;
use tokio_postgres::types::{Kind, Type as Pg};

/// PostgreSQL counts from the year 2000.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Codec {
    Bool,
    Int2,
    Int4,
    Int8,
    /// The same bits as an integer of their width.
    Bits4,
    Bits8,
    Money,
    Decimal128(i8),
    Decimal256(i8),
    Numeric,
    Bytes,
    Padded,
    Jsonb,
    Uuid,
    Date,
    Timestamp,
    WideTimestamp,
    Interval,
    /// With its dimensions.
    Array(u8, Box<Codec>),
    Record(Vec<Codec>),
    Hstore,
    /// The only field of a record.
    Boxed(Box<Codec>),
}

pub enum Fault {
    Malformed,
    /// What the cell holds.
    Misfit(&'static str),
}

/// Bytes that are yet to be read.
pub struct Wire<'a>(pub &'a [u8]);

impl<'a> Wire<'a> {
    #[inline]
    pub fn take<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let (first, rest) = self.0.split_first_chunk().ok_or(Fault::Malformed)?;
        self.0 = rest;
        Ok(*first)
    }

    #[inline]
    pub fn int(&mut self) -> Result<i32, Fault> {
        self.take().map(i32::from_be_bytes)
    }

    fn count(&mut self) -> Result<u32, Fault> {
        self.int()?.try_into().map_err(|_| Fault::Malformed)
    }

    /// A length, and that many bytes. None is NULL.
    #[inline]
    pub fn cell(&mut self) -> Result<Option<&'a [u8]>, Fault> {
        let length = self.int()?;
        if length == -1 {
            return Ok(None);
        }
        self.0.split_off(..length as usize).map(Some).ok_or(Fault::Malformed)
    }
}

#[inline]
fn exactly<const N: usize>(cell: &[u8]) -> Result<[u8; N], Fault> {
    cell.try_into().map_err(|_| Fault::Malformed)
}

impl Codec {
    /// None if the type, which is no domain, must be read as its text.
    pub fn of(pg: &Pg, modifier: i32, dimensions: u8, wide: bool) -> Option<(Self, Type)> {
        let int = |bits| Type::Int { bits, signed: true };
        let utc = *pg == Pg::TIMESTAMPTZ;
        Some(match *pg {
            Pg::BOOL => (Self::Bool, Type::Boolean),
            Pg::INT2 => (Self::Int2, int(16)),
            Pg::INT4 => (Self::Int4, int(32)),
            Pg::INT8 => (Self::Int8, int(64)),
            Pg::OID => (Self::Bits4, Type::Int { bits: 32, signed: false }),
            Pg::FLOAT4 => (Self::Bits4, Type::Float { bits: 32 }),
            Pg::FLOAT8 => (Self::Bits8, Type::Float { bits: 64 }),
            Pg::MONEY => (Self::Money, Type::Decimal { precision: 19, scale: 2 }),
            Pg::NUMERIC => {
                // The modifier is 4 plus the precision in the high half and the scale in the low 11 bits, signed.
                let (precision, scale) = ((modifier - 4) >> 16, (modifier - 4) << 21 >> 21);
                let decimal = Type::Decimal { precision: precision as u8, scale: scale as i8 };
                match precision {
                    _ if wide || !(0..=precision).contains(&scale) => (Self::Numeric, Type::Numeric),
                    1..=38 => (Self::Decimal128(scale as i8), decimal),
                    39..=76 => (Self::Decimal256(scale as i8), decimal),
                    _ => (Self::Numeric, Type::Numeric),
                }
            }
            Pg::TEXT | Pg::VARCHAR | Pg::NAME => (Self::Bytes, Type::String),
            Pg::BPCHAR => (Self::Padded, Type::String),
            Pg::BYTEA => (Self::Bytes, Type::Binary),
            Pg::JSON => (Self::Bytes, Type::Json),
            Pg::JSONB => (Self::Jsonb, Type::Json),
            Pg::UUID => (Self::Uuid, Type::Uuid),
            Pg::DATE => (Self::Date, Type::Date),
            Pg::TIME => (Self::Bits8, Type::Time { unit: Unit::Micro }),
            Pg::TIMESTAMP | Pg::TIMESTAMPTZ if wide => (Self::WideTimestamp, Type::WideTimestamp { utc }),
            Pg::TIMESTAMP | Pg::TIMESTAMPTZ => (Self::Timestamp, Type::Timestamp { unit: Unit::Micro, utc }),
            Pg::INTERVAL if !wide => (Self::Interval, Type::Interval),
            Pg::INT2_VECTOR | Pg::OID_VECTOR => return None,
            _ => match pg.kind() {
                Kind::Enum(_) => (Self::Bytes, Type::String),
                Kind::Array(item) if !wide => {
                    let (item, ty) = Self::of(item, modifier, 1, false)?;
                    (
                        Self::Array(dimensions, Box::new(item)),
                        (0..dimensions).fold(ty, |ty, _| Type::List(Box::new(ty))),
                    )
                }
                Kind::Composite(members) if !wide => {
                    let members = members.iter().map(|member| {
                        Self::of(member.type_(), -1, 1, false).map(|(codec, ty)| (codec, Field::new(member.name(), ty)))
                    });
                    let (codecs, fields) = members.collect::<Option<_>>()?;
                    (Self::Record(codecs), Type::Struct(fields))
                }
                Kind::Simple if pg.name() == "citext" => (Self::Bytes, Type::String),
                Kind::Simple if pg.name() == "hstore" => {
                    (Self::Hstore, Type::Map(Box::new(Type::String), Box::new(Type::String)))
                }
                _ => return None,
            },
        })
    }

    /// Reads a cell with its length.
    fn next(&self, wire: &mut Wire, cells: &mut Cells) -> Result<(), Fault> {
        self.push(wire.cell()?, cells)
    }

    #[inline]
    pub fn push(&self, cell: Option<&[u8]>, cells: &mut Cells) -> Result<(), Fault> {
        let Some(cell) = cell else {
            cells.push_null();
            return Ok(());
        };
        match self {
            Self::Bool => cells.push(u8::from_be_bytes(exactly(cell)?)),
            Self::Int2 => cells.push(i16::from_be_bytes(exactly(cell)?)),
            Self::Int4 | Self::Bits4 => cells.push(i32::from_be_bytes(exactly(cell)?)),
            Self::Int8 | Self::Bits8 => cells.push(i64::from_be_bytes(exactly(cell)?)),
            Self::Bytes => cells.push_bytes(cell),
            Self::Date => cells.push(match i32::from_be_bytes(exactly(cell)?) {
                infinite @ (i32::MIN | i32::MAX) => infinite,
                day => day.checked_add(EPOCH_DAYS).ok_or(Fault::Malformed)?,
            }),
            Self::Timestamp => cells.push(match i64::from_be_bytes(exactly(cell)?) {
                infinite @ (i64::MIN | i64::MAX) => infinite,
                micros if micros < i64::MAX - EPOCH_MICROS => micros + EPOCH_MICROS,
                _ => return Err(Fault::Misfit("a timestamp after the year 294246")),
            }),
            _ => self.rare(cell, cells)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn rare(&self, cell: &[u8], cells: &mut Cells) -> Result<(), Fault> {
        let mut wire = Wire(cell);
        match self {
            Self::Money => cells.push(i128::from(i64::from_be_bytes(exactly(cell)?))),
            Self::Decimal128(scale) => cells.push(Numeric::read(wire)?.narrow(*scale)?),
            Self::Decimal256(scale) => cells.push(Numeric::read(wire)?.broad(*scale)?),
            Self::Numeric => cells.push_bytes(&Numeric::read(wire)?.text()),
            Self::Padded => {
                cells.push_bytes(&cell[..cell.iter().rposition(|&byte| byte != b' ').map_or(0, |at| at + 1)])
            }
            Self::Jsonb => cells.push_bytes(cell.strip_prefix(&[1]).ok_or(Fault::Malformed)?),
            Self::Uuid => cells.push_bytes(&exactly::<16>(cell)?),
            Self::WideTimestamp => cells.push(match i64::from_be_bytes(exactly(cell)?) {
                infinite @ (i64::MIN | i64::MAX) => time::INFINITY * i128::from(infinite.signum()),
                micros => (i128::from(micros) + i128::from(EPOCH_MICROS)) * 1000,
            }),
            Self::Interval => {
                let (micros, days, months) = (i64::from_be_bytes(wire.take()?), wire.int()?, wire.int()?);
                let nanos = micros.checked_mul(1000).ok_or(Fault::Misfit("an interval of over 2,562,047 hours"))?;
                cells.push(IntervalMonthDayNano::new(months, days, nanos));
            }
            Self::Array(declared, item) => {
                let (dimensions, _has_nulls, _item_type) = (wire.count()?, wire.int()?, wire.int()?);
                if dimensions == 0 {
                    cells.push_list(0);
                    return Ok(());
                } else if dimensions != u32::from(*declared) {
                    return Err(Fault::Misfit("an array with other dimensions than were declared"));
                }
                let length = |_| match (wire.count()?, wire.int()?) {
                    (0, _) => Err(Fault::Malformed),
                    (length, 1) => Ok(length),
                    _ => Err(Fault::Misfit("an array whose first index is not 1")),
                };
                let lengths = (0..dimensions).map(length).collect::<Result<Vec<_>, _>>()?;
                item.items(&lengths, &mut wire, cells)?;
            }
            Self::Record(members) => {
                if wire.count()? as usize != members.len() {
                    return Err(Fault::Malformed);
                }
                cells.push_struct();
                for (member, cells) in members.iter().zip(&mut cells.children) {
                    let _type = wire.int()?;
                    member.next(&mut wire, cells)?;
                }
            }
            Self::Hstore => {
                let count = wire.count()?;
                cells.push_list(count);
                let entries = &mut cells.children[0];
                for _ in 0..count {
                    entries.push_struct();
                    entries.children.iter_mut().try_for_each(|cells| Self::Bytes.next(&mut wire, cells))?;
                }
            }
            Self::Boxed(field) => {
                let (_fields, _type) = (wire.int()?, wire.int()?);
                field.next(&mut wire, cells)?;
            }
            _ => return Err(Fault::Malformed),
        }
        Ok(())
    }

    /// Reads the items of an array, whose last index varies fastest, as lists of lists.
    fn items(&self, lengths: &[u32], wire: &mut Wire, cells: &mut Cells) -> Result<(), Fault> {
        let [length, inner @ ..] = lengths else { return self.next(wire, cells) };
        cells.push_list(*length);
        (0..*length).try_for_each(|_| self.items(inner, wire, &mut cells.children[0]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use shardiff_values::value;
    use tokio_postgres::types::Field as Member;

    fn ints(ints: &[i32]) -> Vec<u8> {
        ints.iter().flat_map(|int| int.to_be_bytes()).collect()
    }

    fn with_length(cell: &[u8]) -> Vec<u8> {
        [&ints(&[cell.len() as i32]), cell].concat()
    }

    /// Each type with its modifier, and a cell of it.
    fn cells() -> Vec<(Pg, i32, Vec<u8>)> {
        let numeric = [3u16, 1, 0x4000, 2, 12, 3456, 7800].map(u16::to_be_bytes).concat();
        let digits = |precision: i32| (precision << 16 | 2) + 4;
        let own = |name: &str, kind| Pg::new(name.into(), 20_000, kind, String::new());
        let members = vec![Member::new("x".into(), Pg::INT4), Member::new("y".into(), Pg::TEXT)];
        let record = [ints(&[2, 23, -1, 25]), with_length(b"ab")].concat();
        let grid = |item: &[u8]| [ints(&[2, 1, 0, 1, 1, 2, 1, -1]), with_length(item)].concat();
        let spot = own("spot", Kind::Composite(members));
        vec![
            (Pg::NUMERIC, -1, numeric.clone()),
            (Pg::NUMERIC, digits(9), numeric.clone()),
            (Pg::NUMERIC, digits(70), numeric.clone()),
            (Pg::NUMERIC_ARRAY, digits(38), grid(&numeric)),
            (own("_spot", Kind::Array(spot.clone())), -1, grid(&record)),
            (spot, -1, record),
            (own("hstore", Kind::Simple), -1, [ints(&[1]), with_length(b"key"), ints(&[-1])].concat()),
            (Pg::BOOL, -1, vec![1]),
            (Pg::BPCHAR, -1, b"a  ".into()),
            (Pg::JSONB, -1, b"\x01[1]".into()),
            (Pg::UUID, -1, vec![7; 16]),
            (Pg::DATE, -1, ints(&[9000])),
            (Pg::TIMESTAMP, -1, ints(&[9000, 1])),
            (Pg::MONEY, -1, ints(&[0, 150])),
            (Pg::INTERVAL, -1, ints(&[0, 1, 2, 3])),
        ]
    }

    #[test]
    fn fuzz_postgres_binary_cells() {
        let cells = cells();
        // The first byte chooses the type.
        let valid: Vec<_> = cells.iter().enumerate().map(|(n, (.., cell))| [&[n as u8], &cell[..]].concat()).collect();
        let read = |input: &[u8]| {
            let (&n, cell) = input.split_first()?;
            let (pg, modifier, _) = &cells[usize::from(n) % cells.len()];
            let (codec, ty) = Codec::of(pg, *modifier, 2, false).unwrap();
            let mut cells = Cells::new(&ty.arrow());
            codec.push(Some(cell), &mut cells).ok()?;
            let array = cells.finish().ok()?;
            assert_eq!(array.len(), 1);
            Some(value::read(&ty, &array, 0).ok()?.to_string())
        };
        assert!(valid.iter().all(|input| read(input).is_some()));
        assert_eq!(read(&valid[1]).unwrap(), "-123456.78");
        shardiff_fuzz::run(&valid, 10_000, |input| _ = read(input));
    }
}
