//! ORC files, cut by stripe. A span is of stripes' numbers.
//!
//! `orc-rust` decodes the streams. It drops much of what a footer says (the calendar, field ids, encryption), and takes
//! a type or a codec that it does not know for the first that it does, so the footers are looked at here.

mod column;
mod schema;
mod time;
mod view;

use super::{Decoder, Opened, Remark, Rows, Run, damaged, join, of_io, truncated, unsupported};
use bytes::Bytes;
use column::Shape;
use orc_prost::Message;
use orc_rust::compression::Decompressor;
use orc_rust::proto::{CalendarKind, CompressionKind, Footer, PostScript, StripeFooter, StripeInformation};
use shardiff_common::{Error, Result};
use shardiff_storage::Blob;
use std::io::Read;
use std::ops::Range;
use time::Clock;
use view::Stripe;

/// Enough for most files' footer and postscript in one request.
const TAIL_BYTES: u64 = 32 << 10;
const FOOTER_BYTES: u64 = 128 << 20;
const MAGIC: &str = "ORC";
/// The number of the Java library among writers, and what a file that names none was written by.
const JAVA: u32 = 0;

struct Orc {
    blob: Blob,
    postscript: PostScript,
    footer: Footer,
    /// None for a column that cannot be read.
    shapes: Vec<Option<Shape>>,
    /// Its days before 1582-10-15 are the Julian calendar's.
    hybrid: bool,
}

pub fn open(blob: &Blob) -> Result<Opened> {
    let (postscript, footer) = tail(blob)?;
    let (columns, shapes) = schema::columns(&footer.types)?;
    // Java's calendar is the hybrid one unless it says otherwise. Iceberg leaves that mark on days that are not.
    let is_icebergs = columns.iter().any(|column| column.id.is_some());
    let hybrid = !is_icebergs
        && match footer.calendar() {
            CalendarKind::UnknownCalendar => footer.writer() == JAVA,
            calendar => calendar == CalendarKind::JulianGregorian,
        };
    let remark = (hybrid && columns.iter().any(|column| column.has_instants())).then(|| Remark {
        code: "legacy_calendar_read",
        warns: false,
        text: "uses the hybrid calendar: days before 1582-10-15 are read as its writer shows them".into(),
    });
    let orc = Orc { blob: blob.clone(), postscript, footer, shapes, hybrid };
    Ok(Opened { decoder: Box::new(orc), columns, remarks: Vec::from_iter(remark) })
}

/// A file ends with its stripes' statistics, the footer, the postscript, and a byte for the postscript's length.
fn tail(blob: &Blob) -> Result<(PostScript, Footer)> {
    let size = blob.entry().size;
    let tail = blob.read(size.saturating_sub(TAIL_BYTES)..size)?;
    let (&length, rest) = tail.split_last().ok_or_else(truncated)?;
    let end = rest.len().checked_sub(length.into()).ok_or_else(truncated)?;
    let postscript = PostScript::decode(&rest[end..]).ok().filter(|postscript| {
        postscript.footer_length.is_some() && postscript.magic.as_ref().is_none_or(|magic| magic == MAGIC)
    });
    let postscript = postscript.ok_or_else(truncated)?;
    if postscript.version.first().is_some_and(|major| *major > 0) {
        return Err(unsupported("ORC beyond version 0.12"));
    }
    if CompressionKind::try_from(postscript.compression.unwrap_or(0)).is_err() {
        return Err(unsupported("its codec"));
    }
    if postscript.compression_block_size() > view::CHUNK_BYTES as u64 + 1 {
        return Err(damaged("its blocks are larger than ORC allows"));
    }
    let (footer_end, length) = (size - 1 - u64::from(length), postscript.footer_length());
    let start = footer_end.checked_sub(length).filter(|_| length <= FOOTER_BYTES).ok_or_else(truncated)?;
    let bytes = match end.checked_sub(length as usize) {
        Some(start) => tail.slice(start..end),
        None => blob.read(start..footer_end)?,
    };
    let footer: Footer = message(bytes, &postscript)?;
    // Without the key a reader gets masked values, which would pass for the real ones.
    if footer.encryption.as_ref().is_some_and(|encryption| !encryption.variants.is_empty()) {
        return Err(unsupported("ORC's column encryption"));
    }
    let (mut at, mut rows) = (0, 0u64);
    for stripe in &footer.stripes {
        at = bytes_of(stripe).filter(|bytes| bytes.start >= at && bytes.end <= start).ok_or_else(truncated)?.end;
        rows = rows.saturating_add(stripe.number_of_rows());
    }
    // The footer of two files that were joined tells only of one.
    let told = at.max(footer.content_length()).saturating_add(postscript.metadata_length());
    if footer.number_of_rows.is_some_and(|said| said != rows) || told.saturating_add(MAGIC.len() as u64) < start {
        return Err(damaged("its footer does not agree with its stripes"));
    }
    Ok((postscript, footer))
}

fn bytes_of(stripe: &StripeInformation) -> Option<Range<u64>> {
    let lengths = [stripe.index_length(), stripe.data_length(), stripe.footer_length()];
    Some(stripe.offset()..lengths.into_iter().try_fold(stripe.offset(), u64::checked_add)?)
}

fn message<M: Message + Default>(packed: Bytes, postscript: &PostScript) -> Result<M> {
    let mut bytes = Vec::new();
    let mut unpacked = Decompressor::new(packed, view::compression(postscript)?, Vec::new()).take(FOOTER_BYTES);
    unpacked.read_to_end(&mut bytes).map_err(of_io)?;
    M::decode(&bytes[..]).ok().filter(|_| unpacked.limit() > 0).ok_or_else(|| damaged("a footer does not decode"))
}

impl Orc {
    fn read_stripe(&self, information: &StripeInformation, shapes: &[&Shape], rows: &mut Rows) -> Result<()> {
        let bytes = bytes_of(information).ok_or_else(truncated)?;
        let streams = bytes.start..bytes.end - information.footer_length();
        let footer: StripeFooter = message(self.blob.read(streams.end..bytes.end)?, &self.postscript)?;
        let clock = Clock::new(footer.writer_timezone(), self.footer.writer() == JAVA, self.hybrid);
        let stripe = Stripe::new(&footer, streams, &self.postscript, &self.footer.types)?;
        let views = shapes.iter().map(|shape| stripe.view(shape)).collect::<Result<Vec<_>>>()?;
        let held = views.iter().map(|view| view.held).fold(0, u64::saturating_add);
        if held > rows.largest() {
            return Err(Error::too_large("it", held));
        }
        let ranges = views.iter().flat_map(|view| view.ranges.iter().cloned()).collect();
        let ahead = self.blob.readahead(ranges, rows.readahead_bytes());
        let mut decoders = views.into_iter().map(|view| view.decoder(&ahead)).collect::<Result<Vec<_>>>()?;
        drop(ahead);
        rows.take(information.number_of_rows(), |count| {
            decoders.iter_mut().zip(shapes).map(|(decoder, shape)| shape.adopt(&decoder.next(count)?, &clock)).collect()
        })
    }
}

impl Decoder for Orc {
    fn cut(&self, bytes: u64) -> Result<Vec<Run>> {
        let run = |(at, stripe): (u64, &StripeInformation)| Run {
            span: at..at + 1,
            bytes: stripe.data_length(),
            rows: stripe.number_of_rows(),
            counted: true,
        };
        Ok(join((0..).zip(&self.footer.stripes).map(run), bytes))
    }

    fn read(&self, span: Range<u64>, columns: &[usize], rows: &mut Rows) -> Result<()> {
        let shapes: Vec<_> = columns.iter().filter_map(|&at| self.shapes[at].as_ref()).collect();
        for (number, stripe) in (0..span.end).zip(&self.footer.stripes).skip(span.start as usize) {
            match rows.gap() {
                None => break,
                Some(gap) if gap >= stripe.number_of_rows() => rows.pass(stripe.number_of_rows()),
                _ => self
                    .read_stripe(stripe, &shapes, rows)
                    .map_err(|error| error.at(format_args!("stripe {number}")))?,
            }
        }
        Ok(())
    }
}
