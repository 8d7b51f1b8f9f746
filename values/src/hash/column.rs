//! Hashing a column at a time. Each loop here gives what [`Seed::value`] gives for the canonical form, without
//! building it. Text against text is the exception: see [`super::spelling`].

use super::{Seed, Tag, mix, spelling, variant, view};
use crate::rule::text::{self, As, Text};
use crate::rule::{Rule, Shape};
use crate::types::Type;
use crate::value::time::{self, Moment};
use crate::value::{Decimal, Number, Value, is_infinite_date, timestamp_nanos};
use crate::{Result, Side};
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, BinaryViewArray};
use arrow_buffer::NullBuffer;

/// Runs a loop compiled for the widest vectors that this processor has. It is the same integer arithmetic at every
/// width, so the hashes are equal. Arm's vectors are always there, and need no choice. What the loop writes is an
/// argument, so that the compiler knows it to be apart from all that is read.
#[inline(always)]
fn widely<T: ?Sized>(out: &mut T, work: impl FnOnce(&mut T)) {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512dq,avx512vl,bmi2")]
        fn avx512<T: ?Sized>(out: &mut T, work: impl FnOnce(&mut T)) {
            work(out)
        }
        #[target_feature(enable = "avx2,bmi2")]
        fn avx2<T: ?Sized>(out: &mut T, work: impl FnOnce(&mut T)) {
            work(out)
        }
        use std::arch::is_x86_feature_detected as has;
        if has!("avx512f") && has!("avx512dq") && has!("avx512vl") && has!("bmi2") {
            // SAFETY: the processor has each feature that the function was compiled for.
            return unsafe { avx512(out, work) };
        } else if has!("avx2") && has!("bmi2") {
            // SAFETY: as above.
            return unsafe { avx2(out, work) };
        }
    }
    work(out)
}

/// Adds each cell's hash to its sum. NULL cells are hashed like the rest and then put right, so the loop has no branch.
#[inline(always)]
fn add<T: Copy>(
    seed: &Seed,
    cells: &[T],
    nulls: Option<&NullBuffer>,
    sums: &mut [u64],
    mut hash: impl FnMut(T) -> u64,
) {
    widely(
        sums,
        #[inline(always)]
        |sums| {
            // `for_each` may stay a call, which would be compiled without the wide vectors.
            for (sum, &cell) in sums.iter_mut().zip(cells) {
                *sum = sum.wrapping_add(hash(cell));
            }
        },
    );
    if let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) {
        for row in (!nulls.inner()).set_indices() {
            sums[row] = sums[row].wrapping_sub(hash(cells[row])).wrapping_add(seed.null());
        }
    }
}

/// Like [`add`], for cells that are costly to hash or that mean nothing where they are NULL.
#[inline(always)]
fn add_rows(
    seed: &Seed,
    cells: &dyn Array,
    sums: &mut [u64],
    mut hash: impl FnMut(usize) -> Result<u64>,
) -> Result<()> {
    let nulls = cells.nulls().filter(|nulls| nulls.null_count() > 0);
    for (row, sum) in sums.iter_mut().enumerate() {
        *sum = sum.wrapping_add(if nulls.is_some_and(|nulls| nulls.is_null(row)) { seed.null() } else { hash(row)? });
    }
    Ok(())
}

/// Vectors have no lanes of 128 bits.
fn words_of(cells: &BinaryViewArray) -> &[[u64; 2]] {
    cells.views().inner().typed_data::<u64>().as_chunks().0
}

/// Instants that count units of so many nanoseconds. False, with nothing added, unless all of them fit 64 bits.
#[inline(always)]
fn add_near<T: ArrowPrimitiveType<Native: Into<i64>>>(
    seed: &Seed,
    cells: &dyn Array,
    unit: i64,
    sums: &mut [u64],
) -> bool {
    // The largest counts stand for infinity.
    let (counts, most, mut near) = (cells.as_primitive::<T>().values(), (i64::MAX - 1) / unit, true);
    widely(
        &mut near,
        #[inline(always)]
        |near| *near = counts.iter().fold(true, |all, &count| all & (count.into() >= -most) & (count.into() <= most)),
    );
    if near {
        add(seed, counts, cells.nulls(), sums, |count| {
            let nanos = count.into().wrapping_mul(unit);
            seed.words(Tag::Instant, [nanos as u64, (nanos >> 63) as u64])
        });
    }
    near
}

/// Every view is hashed as if its string were short, and the long ones are then put right.
fn add_strings(seed: &Seed, cells: &BinaryViewArray, sums: &mut [u64]) {
    add(seed, words_of(cells), cells.nulls(), sums, |words| seed.words(Tag::String, words));
    if cells.data_buffers().is_empty() {
        return;
    }
    for (row, (sum, &cell)) in sums.iter_mut().zip(cells.views()).enumerate() {
        if view::length(cell) > view::INLINE && cells.is_valid(row) {
            *sum = sum.wrapping_sub(seed.short(cell)).wrapping_add(seed.long(cells.value(row)));
        }
    }
}

/// Like [`add_rows`] for text: `quick` is tried on each short cell's view, and `hash` takes the rest.
#[inline(always)]
fn add_text(
    seed: &Seed,
    cells: &BinaryViewArray,
    sums: &mut [u64],
    mut quick: impl FnMut(u128) -> Option<u64>,
    mut hash: impl FnMut(usize) -> Result<u64>,
) -> Result<()> {
    let views = &cells.views()[..sums.len()];
    add_rows(seed, cells, sums, |row| {
        let short = view::length(views[row]) <= view::INLINE;
        if short && let Some(hash) = quick(views[row]) { Ok(hash) } else { hash(row) }
    })
}

impl Rule {
    /// Adds the hash of each cell to its place in `sums`, which is as long as `cells`.
    ///
    /// Returns a sum over the text cells that were not spelled in the usual way. If the two sides' totals differ,
    /// some value was spelled in two ways, or one side has such a cell that the other lacks.
    pub fn add_hashes(&self, side: Side, cells: &dyn Array, seed: &Seed, sums: &mut [u64]) -> Result<u64> {
        assert_eq!(cells.len(), sums.len(), "a reader gave a column of the wrong length");
        let by_value = |row| Ok(seed.value(&self.cell(side, cells, row)?));
        if !self.keeps_values() || self.zones[side].is_some() {
            return self.add_by_value(side, cells, seed, sums);
        }
        if let Some(text) = &self.texts[side] {
            return self.add_texts(side, text, cells.as_binary_view(), seed, sums);
        }
        macro_rules! each {
            ($arrow:ty, $hash:expr) => {
                add(seed, cells.as_primitive::<$arrow>().values(), cells.nulls(), sums, $hash)
            };
        }
        let exact = |value: f64, bits| seed.value(&Value::Number(Number::Float { value, bits }.exact()));
        match (&self.spec.types[side], &self.shape) {
            (Type::Boolean, _) => {
                let hashes = [false, true].map(|value| seed.value(&Value::Boolean(value)));
                let values = cells.as_boolean().values();
                add_rows(seed, cells, sums, |row| Ok(hashes[usize::from(values.value(row))]))?;
            }
            (Type::Int { bits: 8, signed: true }, _) => each!(Int8Type, |n| seed.integer(n.into())),
            (Type::Int { bits: 16, signed: true }, _) => each!(Int16Type, |n| seed.integer(n.into())),
            (Type::Int { bits: 32, signed: true }, _) => each!(Int32Type, |n| seed.integer(n.into())),
            (Type::Int { bits: 64, signed: true }, _) => each!(Int64Type, |n| seed.integer(n)),
            (Type::Int { bits: 8, .. }, _) => each!(UInt8Type, |n| seed.integer(n.into())),
            (Type::Int { bits: 16, .. }, _) => each!(UInt16Type, |n| seed.integer(n.into())),
            (Type::Int { bits: 32, .. }, _) => each!(UInt32Type, |n| seed.integer(n.into())),
            (Type::Int { bits: 64, .. }, _) => each!(UInt64Type, |n: u64| match i64::try_from(n) {
                Ok(n) => seed.integer(n),
                Err(_) => seed.value(&Value::int(n)),
            }),
            (Type::Float { bits: 32 }, _) if self.floats => each!(Float32Type, |x| seed.float(x.into())),
            (Type::Float { bits: 64 }, _) if self.floats => each!(Float64Type, |x| seed.float(x)),
            (Type::Float { bits: 64 }, _) => each!(Float64Type, |x| exact(x, 64)),
            (Type::Decimal { precision: ..=38, scale: places @ 0..=7 }, _)
                if let digits = cells.as_primitive::<Decimal128Type>().values().inner().typed_data::<u64>()
                    && let digits = digits.as_chunks::<2>().0
                    && digits.iter().fold(true, |all, &[low, high]| all & ((low as i64 >> 63) as u64 == high)) =>
            {
                add(
                    seed,
                    digits,
                    cells.nulls(),
                    sums,
                    #[inline(always)]
                    |[low, _]| seed.short_decimal(low as i64, *places as u64),
                )
            }
            (Type::Decimal { precision: ..=38, scale }, _) => {
                each!(Decimal128Type, |digits| seed.decimal(&Decimal::new(digits, -i32::from(*scale))))
            }
            (Type::Date, _) if add_near::<Date32Type>(seed, cells, time::DAY as i64, sums) => {}
            (Type::Timestamp { unit, .. }, _) if add_near::<Int64Type>(seed, cells, unit.nanos(), sums) => {}
            (Type::Date, _) => each!(Date32Type, |day| seed.instant(match day {
                day if is_infinite_date(day) => time::INFINITY * i128::from(day.signum()),
                day => i128::from(day) * time::DAY,
            })),
            (Type::Timestamp { unit, .. }, _) => each!(Int64Type, |count| seed.instant(timestamp_nanos(count, *unit))),
            (Type::WideTimestamp { .. }, _) => each!(Decimal128Type, |nanos| seed.instant(nanos)),
            (Type::Null, _) => sums.iter_mut().for_each(|sum| *sum = sum.wrapping_add(seed.null())),
            (Type::Variant, _) => {
                let [metadata, values] = [0, 1].map(|at| cells.as_struct().column(at).as_binary_view());
                let mut names = variant::Names::default();
                add_rows(seed, cells, sums, |row| {
                    names.hash(seed, metadata.value(row), values.value(row)).map_or_else(|| by_value(row), Ok)
                })?;
            }
            (_, Shape::Leaf) => add_rows(seed, cells, sums, by_value)?,
            _ => self.add_nested(side, cells, seed, sums)?,
        }
        Ok(0)
    }

    /// The hash of each cell.
    pub fn hashes(&self, side: Side, cells: &dyn Array, seed: &Seed) -> Result<Vec<u64>> {
        let mut hashes = vec![0; cells.len()];
        self.add_hashes(side, cells, seed, &mut hashes)?;
        Ok(hashes)
    }

    /// Like [`Rule::add_hashes`], but strings that differ only in case and outer spaces hash equal.
    pub fn add_loose_hashes(&self, side: Side, cells: &dyn Array, seed: &Seed, sums: &mut [u64]) -> Result<()> {
        if !self.compares_strings() {
            return self.add_hashes(side, cells, seed, sums).map(drop);
        }
        let plain = self.keeps_values() && self.texts[side].as_ref().is_some_and(Text::is_plain);
        let strings = cells.as_binary_view();
        let words = words_of(strings);
        let mut all_simple = plain && !self.texts[side].as_ref().is_some_and(|text| text.empty_is_null);
        widely(
            &mut all_simple,
            #[inline(always)]
            |all_simple| *all_simple &= words.iter().fold(true, |all, &words| all & view::is_simple(words)),
        );
        if all_simple {
            add(
                seed,
                words,
                cells.nulls(),
                sums,
                #[inline(always)]
                |[low, high]| seed.words(Tag::String, [view::lower_word(low), view::lower_word(high)]),
            );
            return Ok(());
        }
        let tight = |first: u8, last: u8| plain && first.min(last) > b' ';
        let quick = |cell: u128| {
            let tight = tight((cell >> 32) as u8, (cell >> (24 + 8 * view::length(cell))) as u8);
            (tight && cell & view::each(0x80) == 0).then(|| seed.short(view::lower(cell)))
        };
        let mut lowered = Vec::new();
        add_text(seed, strings, sums, quick, |row| {
            if let string @ [first, .., last] = strings.value(row)
                && tight(*first, *last)
                && string.is_ascii()
            {
                lowered.clear();
                lowered.extend(string.iter().map(u8::to_ascii_lowercase));
                return Ok(seed.string(&lowered));
            }
            Ok(match self.cell(side, cells, row)? {
                Value::String(string) => seed.string(&text::lower(text::trim(&string))),
                other => seed.value(&other),
            })
        })
    }

    /// Whether both sides are strings that compare by their bytes.
    pub fn compares_strings(&self) -> bool {
        self.texts.all(|text| text.as_ref().is_some_and(|text| text.read_as == As::Bytes))
    }

    fn add_by_value(&self, side: Side, cells: &dyn Array, seed: &Seed, sums: &mut [u64]) -> Result<u64> {
        let mut spellings = 0;
        add_rows(seed, cells, sums, |row| self.hash_by_value(side, cells, row, seed, &mut spellings))?;
        Ok(spellings)
    }

    fn hash_by_value(
        &self,
        side: Side,
        cells: &dyn Array,
        row: usize,
        seed: &Seed,
        spellings: &mut u64,
    ) -> Result<u64> {
        let value = self.cell(side, cells, row)?;
        let spelled = self.texts[side].as_ref().is_some_and(|text| text.read_as == As::Spelled);
        if spelled && !matches!(value, Value::Null | Value::String(_) | Value::List(_) | Value::Object(_)) {
            let stored = self.stored(side, cells, row)?;
            *spellings =
                spellings.wrapping_add(mix(seed.string(&self.normalized_text(side, &stored).unwrap_or_default())));
        }
        Ok(seed.value(&value))
    }

    fn add_texts(
        &self,
        side: Side,
        text: &Text,
        cells: &BinaryViewArray,
        seed: &Seed,
        sums: &mut [u64],
    ) -> Result<u64> {
        let by_value = |row| Ok(seed.value(&self.cell(side, cells, row)?));
        let both_plain =
            self.texts.all(|text| text.as_ref().is_some_and(Text::is_plain)) && self.zones.all(Option::is_none);
        match text.read_as {
            _ if !text.is_plain() => return self.add_scalars(side, text, cells, seed, sums),
            As::Bytes if !text.empty_is_null => {
                add_strings(seed, cells, sums);
            }
            As::Spelled if both_plain => return add_spelled(seed, cells, sums),
            As::Exact => {
                let quick = |cell| match view::plain_number(cell)? {
                    (digits, 0) => Some(seed.integer(digits as i64)),
                    (digits, places) => Some(seed.decimal(&Decimal::new(digits.into(), -(places as i32)))),
                };
                add_text(seed, cells, sums, quick, by_value)?;
            }
            As::Float(64) => {
                const TENS: [f64; 8] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];
                let quick = |cell| {
                    view::plain_number(cell).map(|(digits, places)| seed.float(digits as i64 as f64 / TENS[places & 7]))
                };
                add_text(seed, cells, sums, quick, by_value)?;
            }
            As::Boolean => {
                let hashes = [false, true].map(|value| seed.value(&Value::Boolean(value)));
                let quick = |cell| {
                    let yes = cell == const { view::of(b"true") };
                    (yes | (cell == const { view::of(b"false") })).then(|| hashes[usize::from(yes)])
                };
                add_text(seed, cells, sums, quick, by_value)?;
            }
            As::Instant(None) => add_rows(seed, cells, sums, |row| match Moment::parse(cells.value(row)) {
                Some(moment) => Ok(seed.instant(moment.nanos())),
                None => by_value(row),
            })?,
            _ => return self.add_scalars(side, text, cells, seed, sums),
        }
        Ok(0)
    }

    /// Text with more to it: JSON's quotes, a decimal comma, or JSON on the other side.
    fn add_scalars(
        &self,
        side: Side,
        text: &Text,
        cells: &BinaryViewArray,
        seed: &Seed,
        sums: &mut [u64],
    ) -> Result<u64> {
        if text.may_be_document || matches!(text.read_as, As::Document | As::Nested) {
            return self.add_by_value(side, cells, seed, sums);
        }
        let mut spellings = 0u64;
        add_rows(seed, cells, sums, |row| {
            let (raw, view) = (cells.value(row), cells.views()[row]);
            let (bare, quoted) = match raw {
                [b'"', inner @ .., b'"'] if text.json && !inner.contains(&b'\\') => (inner, true),
                [] | [b'"' | b'{' | b'[' | b'n', ..] if text.json || raw.is_empty() => {
                    return self.hash_by_value(side, cells, row, seed, &mut spellings);
                }
                _ => (raw, false),
            };
            let is_exact = matches!(text.read_as, As::Spelled | As::Exact) || text.json_on_both;
            let hash = match view::plain_number(view).filter(|_| is_exact && text.point == b'.') {
                Some((digits, 0)) => seed.integer(digits as i64),
                Some((digits, places)) => seed.decimal(&Decimal::new(digits.into(), -(places as i32))),
                None => match if text.json_on_both && !quoted {
                    text::spelled(bare, b'.', false)
                } else {
                    text.scalar(bare)
                } {
                    None if text.json_on_both && !quoted => {
                        return self.hash_by_value(side, cells, row, seed, &mut spellings);
                    }
                    None => return Ok(seed.string(bare)),
                    Some(Value::Date(day)) => seed.instant(i128::from(day) * time::DAY),
                    Some(read @ (Value::Number(_) | Value::Boolean(_))) if text.json_on_both && quoted => {
                        seed.word(Tag::Quoted, seed.value(&read))
                    }
                    Some(read) => seed.value(&read),
                },
            };
            if text.read_as == As::Spelled {
                spellings = spellings.wrapping_add(mix(if quoted || raw.len() > view::INLINE {
                    seed.string(bare)
                } else {
                    seed.short(view)
                }));
            }
            Ok(hash)
        })?;
        Ok(spellings)
    }

    fn add_nested(&self, side: Side, cells: &dyn Array, seed: &Seed, sums: &mut [u64]) -> Result<()> {
        if let Shape::Struct(members) = &self.shape {
            let fields = members.iter().map(|member| {
                let hashes = member.rule.hashes(side, cells.as_struct().column(member.at[side]), seed)?;
                Ok((seed.string(member.name.as_bytes()), hashes))
            });
            let fields = fields.collect::<Result<Vec<_>>>()?;
            return add_rows(seed, cells, sums, |row| {
                Ok(seed.entries(Tag::Object, fields.iter().map(|(name, hashes)| (*name, hashes[row]))))
            });
        }
        let offsets = cells.as_list::<i32>().offsets();
        let first = offsets[0] as usize;
        let items = cells.as_list::<i32>().values().slice(first, offsets[cells.len()] as usize - first);
        let within = |row: usize| offsets[row] as usize - first..offsets[row + 1] as usize - first;
        match &self.shape {
            Shape::List(rule) => {
                let hashes = rule.hashes(side, &items, seed)?;
                add_rows(seed, cells, sums, |row| Ok(seed.list(hashes[within(row)].iter().copied())))
            }
            Shape::Map(keys, values) => {
                let keys = keys.hashes(side, items.as_struct().column(0), seed)?;
                let values = values.hashes(side, items.as_struct().column(1), seed)?;
                add_rows(seed, cells, sums, |row| {
                    Ok(seed.entries(Tag::Map, within(row).map(|at| (keys[at], values[at]))))
                })
            }
            Shape::Leaf | Shape::Struct(_) => unreachable!("the callers took these shapes"),
        }
    }
}

fn add_spelled(seed: &Seed, cells: &BinaryViewArray, sums: &mut [u64]) -> Result<u64> {
    let (mut short, mut long) = (0u64, 0u64);
    let quick = |cell| {
        let usual = spelling::usual(cell)?;
        if usual != cell {
            short = short.wrapping_add(mix(seed.short(cell)));
        }
        Some(seed.short(usual))
    };
    add_text(seed, cells, sums, quick, |row| {
        let (hash, unusual) = spelling::hash(seed, cells.value(row));
        if unusual {
            long = long.wrapping_add(mix(seed.string(cells.value(row))));
        }
        Ok(hash)
    })?;
    Ok(short.wrapping_add(long))
}
