//! What a file's writer is known to get right. Statistics cannot be checked without reading the rows that they would
//! skip, so they count only from the writers that are listed here.

/// Which of a file's statistics may rule rows out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trust {
    Nothing,
    /// The least and greatest of signed INT32 and INT64 values, whose order leaves nothing to get wrong.
    Integers,
    /// NULL counts too, and the ends of every type that has an order.
    All,
}

type Release = (u32, u32);

/// How `created_by` begins, and the release from which [`Trust::All`] holds. Others have [`Trust::Integers`].
const KNOWN: [(&str, Option<Release>); 8] = [
    // Earlier ones compare bytes as signed, lose a page that begins with NaN, and undercount NULLs.
    ("parquet-mr version ", Some((1, 10))),
    // Earlier ones miscount the NULLs, and miss later values, of a column that came as a dictionary.
    ("parquet-cpp-arrow version ", Some((13, 0))),
    // Earlier ones cut decimals and strings short in ways that leave values outside.
    ("parquet-rs version ", Some((55, 0))),
    ("delta-rs version py-", Some((1, 0))),
    ("DuckDB", Some((1, 3))),
    ("parquet-mr-trino version ", None),
    (OLD_ARROW, None),
    // It has left out pages that hold NaN, compared decimals as unsigned bytes and unsigned integers as signed, and
    // counted NULLs once for each page. Those releases do not name themselves.
    ("Polars", None),
];

/// PyArrow up to 3.0.
const OLD_ARROW: &str = "parquet-cpp version ";

/// The first two numbers of a version, which may follow some words.
pub fn release(text: &str) -> Option<Release> {
    let mut numbers = text.trim_start_matches(|it: char| !it.is_ascii_digit()).split('.').map(|it| it.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

pub fn trust(writer: &str) -> Trust {
    let known = KNOWN.iter().find_map(|(name, since)| Some(release(writer.strip_prefix(name)?).zip(*since)));
    match known {
        Some(Some((release, since))) if release >= since => Trust::All,
        Some(_) => Trust::Integers,
        None => Trust::Nothing,
    }
}

/// Whether it compressed every version 2 page, though it marked them as not compressed.
pub fn always_compresses(writer: &str) -> bool {
    writer.starts_with(OLD_ARROW)
}

/// Whether it is a library that Spark used before 3.0.
pub fn may_be_spark_2(writer: &str) -> bool {
    writer.strip_prefix("parquet-mr").is_some_and(|rest| release(rest).is_none_or(|release| release <= (1, 10)))
}
