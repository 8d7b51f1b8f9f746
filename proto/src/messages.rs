//! Between the engine's orders and messages and their protobuf forms.

use crate::rpc::{Failed, FromCoordinator, FromWorker, Job, Run, Signal, from_coordinator, from_worker};
use serde::Serialize;
use serde::de::DeserializeOwned;
use shardiff_common::task::{Message, Order};
use shardiff_common::{Error, Result};

pub(crate) fn encode(what: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(what).map_err(|error| Error::internal(format!("cannot encode a message: {error}")))
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Error::internal(format!("cannot decode a message: {error}")))
}

fn out_of_turn() -> Error {
    Error::internal("a message came out of turn")
}

impl TryFrom<Order> for FromCoordinator {
    type Error = Error;

    fn try_from(order: Order) -> Result<Self> {
        use from_coordinator::Kind;
        let kind = match order {
            Order::Job(number, job) => Kind::Job(Job { number, job: encode(&job)? }),
            Order::Forget(job) => Kind::Forget(job),
            Order::Run(attempt, job, task) => Kind::Run(Run { attempt, job, task: encode(&task)? }),
            Order::Cancel(attempt) => Kind::Cancel(attempt),
            Order::End => Kind::End(Signal {}),
        };
        Ok(Self { kind: Some(kind) })
    }
}

impl TryFrom<FromCoordinator> for Order {
    type Error = Error;

    fn try_from(message: FromCoordinator) -> Result<Self> {
        use from_coordinator::Kind;
        Ok(match message.kind {
            Some(Kind::Job(job)) => Order::Job(job.number, decode(&job.job)?),
            Some(Kind::Forget(job)) => Order::Forget(job),
            Some(Kind::Run(run)) => Order::Run(run.attempt, run.job, decode(&run.task)?),
            Some(Kind::Cancel(attempt)) => Order::Cancel(attempt),
            Some(Kind::End(_)) => Order::End,
            Some(Kind::Welcome(_)) | None => return Err(out_of_turn()),
        })
    }
}

impl TryFrom<Message> for FromWorker {
    type Error = Error;

    /// `Done` has no form here: it goes by [`crate::flight`].
    fn try_from(message: Message) -> Result<Self> {
        use from_worker::Kind;
        let kind = match message {
            Message::Pull => Kind::Pull(Signal {}),
            Message::Heartbeat => Kind::Heartbeat(Signal {}),
            Message::Failed(attempt, error) => Kind::Failed(Failed { attempt, error: encode(&error)? }),
            Message::Leave => Kind::Leave(Signal {}),
            Message::Done(..) => return Err(out_of_turn()),
        };
        Ok(Self { kind: Some(kind) })
    }
}

impl TryFrom<FromWorker> for Message {
    type Error = Error;

    fn try_from(message: FromWorker) -> Result<Self> {
        use from_worker::Kind;
        Ok(match message.kind {
            Some(Kind::Pull(_)) => Message::Pull,
            Some(Kind::Heartbeat(_)) => Message::Heartbeat,
            Some(Kind::Failed(failed)) => Message::Failed(failed.attempt, decode(&failed.error)?),
            Some(Kind::Leave(_)) => Message::Leave,
            Some(Kind::Hello(_)) | None => return Err(out_of_turn()),
        })
    }
}
