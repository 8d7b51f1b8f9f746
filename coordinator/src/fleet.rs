//! The workers as the run sees them: one channel of notices in, and a link to each.

use crate::scheduler::{Event, WorkerId};
use shardiff_common::task::{Message, Order, Said};
use shardiff_common::{Error, Result};
use std::collections::HashMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

/// How long workers get to stop writing, before staging is removed under them. They give their tasks 3 s.
const PARTING: Duration = Duration::from_secs(5);

/// Takes orders to one worker without blocking. Dropping it disconnects the worker.
pub type Link = Box<dyn FnMut(Order) + Send>;

pub enum Notice {
    Joined(WorkerId, Link),
    Said(WorkerId, Said),
    Lost(WorkerId),
    /// The run has something else to attend to.
    Wake,
    /// End the run with this error.
    Abort(Error),
}

pub struct Fleet {
    sender: Sender<Notice>,
    notices: Receiver<Notice>,
    links: HashMap<WorkerId, Link>,
    lingering_until: Instant,
}

impl Default for Fleet {
    fn default() -> Self {
        let (sender, notices) = channel();
        Self { sender, notices, links: HashMap::new(), lingering_until: Instant::now() }
    }
}

impl Fleet {
    /// However short the run, workers that join before this time are told that it is over.
    pub fn lingering_until(self, lingering_until: Instant) -> Self {
        Self { lingering_until, ..self }
    }

    pub fn sender(&self) -> Sender<Notice> {
        self.sender.clone()
    }

    /// The next event, or None if none came in time.
    pub(crate) fn next(&mut self, wait: Duration) -> Result<Option<Event>> {
        Ok(Some(match self.notices.recv_timeout(wait) {
            Err(_) => return Ok(None),
            Ok(Notice::Wake) => Event::Tick,
            Ok(Notice::Abort(error)) => return Err(error),
            Ok(Notice::Said(id, message)) => Event::Said(id, message),
            Ok(Notice::Lost(id)) => Event::Lost(id),
            Ok(Notice::Joined(id, link)) => {
                self.links.insert(id, link);
                Event::Joined(id)
            }
        }))
    }

    pub(crate) fn send(&mut self, to: WorkerId, order: Order) {
        if let Some(link) = self.links.get_mut(&to) {
            link(order);
        }
    }

    pub(crate) fn disconnect(&mut self, id: WorkerId) {
        self.links.remove(&id);
    }

    /// Tells every worker that the run is over, and waits a little for each to stop. Another call tells those that
    /// have joined since.
    pub fn dismiss(&mut self) {
        self.links.values_mut().for_each(|link| link(Order::End(())));
        let deadline = Instant::now() + PARTING;
        loop {
            let until = if self.links.is_empty() { self.lingering_until } else { deadline };
            match self.next(until.saturating_duration_since(Instant::now())) {
                Ok(Some(Event::Joined(id))) => self.send(id, Order::End(())),
                Ok(Some(Event::Lost(id) | Event::Said(id, Said::Message(Message::Leave(()))))) => self.disconnect(id),
                Ok(None) => break,
                _ if Instant::now() > deadline => break,
                _ => {}
            }
        }
        self.links.clear();
    }
}
