//! Writing an object: in one request if it is small, else in parts, of which only a few are under way at once.

use super::bucket::{Object, Store};
use super::fault::answer;
use super::retry::{Cancel, spawn};
use crate::io;
use bytes::Bytes;
use futures::future::RemoteHandle;
use object_store::multipart::PartId;
use object_store::{Attribute, Attributes, Error as StoreError, MultipartId, PutOptions, PutPayload};
use shardiff_common::error::place;
use shardiff_common::{Error, Result};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

/// S3 wants 5 MiB at least, and R2 wants all parts but the last to be equal.
const PART: usize = 8 << 20;
/// S3 takes 10,000 parts. Their size doubles each time this many are sent, which reaches 2 TB.
const PARTS_OF_A_SIZE: usize = 1_250;
/// Parts under way for a writer, which has to keep a copy of each.
const COPIES: usize = 2;
/// Parts under way of bytes that are in memory anyway.
const SLICES: usize = 16;
const ABORT_TIMEOUT: Duration = Duration::from_secs(5);

/// Dropped before it is committed, it leaves nothing.
pub struct Upload {
    object: Object,
    /// All parts go by one client.
    writer: Arc<dyn Store>,
    cancel: Cancel,
    /// The part that is being filled.
    buffer: Vec<u8>,
    id: Option<MultipartId>,
    sending: VecDeque<RemoteHandle<Result<PartId>>>,
    sent: Vec<PartId>,
    /// The bytes in all parts.
    length: u64,
}

impl Upload {
    pub fn new(object: Object, cancel: Cancel) -> Self {
        let (writer, sending) = (object.bucket.writer(), VecDeque::new());
        Self { object, writer, cancel, buffer: Vec::new(), id: None, sending, sent: Vec::new(), length: 0 }
    }

    fn parts(&self) -> usize {
        self.sent.len() + self.sending.len()
    }

    fn part_size(&self) -> usize {
        PART << (self.parts() / PARTS_OF_A_SIZE).min(8)
    }

    pub fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            if self.buffer.len() == self.part_size() {
                let part = std::mem::take(&mut self.buffer);
                self.send(part.into(), COPIES)?;
                self.buffer.reserve_exact(self.part_size());
            }
            let (now, later) = bytes.split_at(bytes.len().min(self.part_size() - self.buffer.len()));
            self.buffer.extend_from_slice(now);
            bytes = later;
        }
        Ok(())
    }

    pub fn commit(mut self) -> Result<()> {
        let last = std::mem::take(&mut self.buffer);
        self.finish(last.into())
    }

    /// Writes the whole object, copying nothing.
    pub fn put(mut self, pieces: Vec<Bytes>) -> Result<()> {
        // Parts cost two more round trips, which a small object does not win back.
        if pieces.iter().map(Bytes::len).sum::<usize>() <= 4 * PART {
            return self.finish(pieces.into_iter().collect());
        }
        let (mut part, mut length) = (Vec::new(), 0);
        for mut piece in pieces {
            while !piece.is_empty() {
                if length == self.part_size() {
                    self.send(part.drain(..).collect(), SLICES)?;
                    length = 0;
                }
                let taken = piece.len().min(self.part_size() - length);
                part.push(piece.split_to(taken));
                length += taken;
            }
        }
        self.finish(part.into_iter().collect())
    }

    /// Proves the right to write by beginning an upload, which nobody sees, and abandoning it.
    pub fn probe(mut self) -> Result<()> {
        self.send(PutPayload::from_static(b"\n"), 1)?;
        self.settle(0)
    }

    fn send(&mut self, part: PutPayload, at_once: usize) -> Result<()> {
        let (object, writer) = (self.object.clone(), self.writer.clone());
        let id = match self.id.clone() {
            Some(id) => id,
            None => self.cancel.wait(object.request(|| writer.create_multipart(&object.path)))?,
        };
        self.id = Some(id.clone());
        self.settle(at_once - 1)?;
        let number = self.parts();
        self.length += part.content_length() as u64;
        self.sending.push_back(spawn(async move {
            object.request(|| writer.put_part(&object.path, &id, number, part.clone())).await
        }));
        Ok(())
    }

    /// Waits until no more than `left` parts are under way.
    fn settle(&mut self, left: usize) -> Result<()> {
        for part in self.sending.drain(..self.sending.len().saturating_sub(left)) {
            self.sent.push(self.cancel.wait(part)?);
        }
        Ok(())
    }

    fn finish(mut self, last: PutPayload) -> Result<()> {
        let object = self.object.clone();
        let Object { bucket, path } = &object;
        let Some(id) = self.id.clone() else {
            let options = PutOptions::from(attributes(path.extension()));
            let put = || async { bucket.writer().put_opts(path, last.clone(), options.clone()).await };
            return bucket.writing(|| self.cancel.wait_out(&object.location(), object.request(put))).map(drop);
        };
        self.send(last, SLICES)?;
        self.settle(0)?;
        let complete = || async {
            match self.writer.complete_multipart(path, &id, self.sent.clone()).await {
                Err(StoreError::NotFound { .. }) => Ok(false),
                // The client for GCS does not sort this request's errors.
                Err(error) if matches!(answer(&error), Some((404, _))) => Ok(false),
                done => done.map(|_| true),
            }
        };
        // An upload is also gone if it was completed and the answer was lost.
        if !self.cancel.wait_out(&object.location(), object.request(complete))?
            && self.cancel.wait(object.head())?.is_none_or(|found| found.size != self.length)
        {
            return Err(Error::transient(place(object.location()) + ": the upload was removed before its end"));
        }
        self.id = None;
        Ok(())
    }
}

/// So that a browser shows a report in place of saving it.
fn attributes(extension: Option<&str>) -> Attributes {
    let kind = match extension {
        Some("html") => Some("text/html; charset=utf-8"),
        Some("json") => Some("application/json"),
        _ => None,
    };
    kind.map(|kind| (Attribute::ContentType, kind)).into_iter().collect()
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.sending.clear();
        let Some(id) = self.id.take() else { return };
        let (writer, path) = (self.writer.clone(), self.object.path.clone());
        let abort = io::runtime().spawn(async move {
            if !matches!(tokio::time::timeout(ABORT_TIMEOUT, writer.abort_multipart(&path, &id)).await, Ok(Ok(()))) {
                tracing::debug!(%path, "an unfinished upload could not be removed");
            }
        });
        // The process may be about to end, so wait wherever that is allowed.
        if tokio::runtime::Handle::try_current().is_err() {
            io::wait(abort).ok();
        }
    }
}
