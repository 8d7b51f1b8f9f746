//! The cluster's shell round a [`Crew`]: dial the coordinator, pass orders and messages, and dial again when cut off.

use crate::{Budget, Crew};
use arrow_flight::flight_service_client::FlightServiceClient;
use shardiff_common::tally::Tally;
use shardiff_common::task::{AttemptId, Failed, Message, Order, Outcome, Said};
use shardiff_common::wire::{FromCoordinator, FromWorker, Welcome};
use shardiff_common::{Error, Result};
use shardiff_proto::rpc::coordinator_client::CoordinatorClient;
use shardiff_proto::{MESSAGE_BYTES, Token, flight};
use shardiff_storage::io;
use std::time::{Duration, Instant};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, sleep, timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Status, Streaming};

/// A coordinator that has ended its run keeps listening for longer than this, so that no waiting worker misses it.
pub const DIAL_EVERY: Duration = Duration::from_millis(100);
/// How long tasks get to notice that they are cancelled.
const STOPPING: Duration = Duration::from_secs(3);
/// A coordinator that answers no ping or dial for this long is gone.
const SILENCE: Duration = Duration::from_secs(10);

pub struct Client<'a> {
    pub coordinator: &'a str,
    pub build: &'a str,
    pub token: Token,
    /// PEM. Without it, an `https://` coordinator is checked against the system's roots.
    pub authority: Option<Vec<u8>>,
    pub connect_timeout: Duration,
    pub budget: Budget,
    /// Turns true when the process should leave.
    pub leaving: watch::Receiver<bool>,
    /// Sees the counts of each finished attempt.
    pub observe: &'a dyn Fn(&Tally),
}

struct Session {
    channel: Channel,
    welcome: Welcome,
    outgoing: UnboundedSender<FromWorker>,
    orders: Streaming<FromCoordinator>,
}

/// The innermost cause, which is the one that says something.
fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(
        || error.downcast_ref().map_or_else(|| error.to_string(), |status: &Status| status.message().into()),
        cause,
    )
}

impl Client<'_> {
    /// Works until the run ends.
    pub fn run(self) -> Result<()> {
        let endpoint = self.endpoint()?;
        io::wait(async {
            loop {
                let session = tokio::select! {
                    session = self.dial(&endpoint) => session?,
                    () = self.told_to_leave() => return Err(Error::cancelled()),
                };
                tracing::info!(worker = session.welcome.worker, "joined the run");
                match self.work(session).await {
                    Err(error) if !*self.leaving.borrow() => {
                        tracing::warn!(%error, "lost the coordinator");
                    }
                    ended => return ended,
                }
            }
        })
    }

    async fn told_to_leave(&self) {
        if self.leaving.clone().wait_for(|leaving| *leaving).await.is_err() {
            std::future::pending().await
        }
    }

    /// The coordinator's address, for an error.
    fn address(&self) -> String {
        shardiff_storage::redact(self.coordinator)
    }

    fn endpoint(&self) -> Result<Endpoint> {
        let invalid = || {
            Error::input(format!("--coordinator {} is not an address", self.address()))
                .hint("write it as http://HOST:PORT, or https://HOST:PORT for TLS")
        };
        let endpoint = Endpoint::from_shared(self.coordinator.to_owned()).map_err(|_| invalid())?;
        let endpoint = endpoint.tcp_nodelay(true).http2_keep_alive_interval(SILENCE / 2).keep_alive_timeout(SILENCE);
        let tls = match (endpoint.uri().scheme_str(), &self.authority) {
            (Some("http"), None) => return Ok(endpoint),
            (Some("http"), Some(_)) => return Err(Error::input("--tls-ca needs an https:// coordinator")),
            (Some("https"), Some(pem)) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            (Some("https"), None) => ClientTlsConfig::new().with_native_roots(),
            _ => return Err(invalid()),
        };
        endpoint.tls_config(tls).map_err(|error| Error::input(format!("cannot set up TLS: {}", cause(&error))))
    }

    async fn dial(&self, endpoint: &Endpoint) -> Result<Session> {
        let began = Instant::now();
        loop {
            let status =
                match timeout(SILENCE.min(self.connect_timeout.max(DIAL_EVERY * 10)), self.greet(endpoint)).await {
                    Ok(Ok(session)) => return Ok(session),
                    Ok(Err(status)) => status,
                    Err(_) => Status::unavailable("it does not answer"),
                };
            let refused = |hint| {
                Err(Error::input(format!("{} refused this worker: {}", self.address(), status.message())).hint(hint))
            };
            match status.code() {
                Code::Unauthenticated => return refused("set SHARDIFF_TOKEN to the coordinator's".to_owned()),
                Code::FailedPrecondition => {
                    return refused(format!("this worker is version {}: run one build everywhere", self.build));
                }
                _ if status.message().contains("invalid peer certificate") => {
                    return Err(Error::input(format!("{}: {}", self.address(), status.message()))
                        .hint("name its issuer with --tls-ca, and dial a name that the certificate holds"));
                }
                _ if began.elapsed() < self.connect_timeout => sleep(DIAL_EVERY).await,
                _ => {
                    let (seconds, why) = (self.connect_timeout.as_secs_f64(), cause(&status));
                    return Err(Error::transient(format!(
                        "no coordinator at {} for {seconds} s: {why}",
                        self.address()
                    ))
                    .hint("check the address, or raise --connect-timeout"));
                }
            }
        }
    }

    async fn greet(&self, endpoint: &Endpoint) -> Result<Session, Status> {
        let channel = endpoint.connect().await.map_err(|error| Status::unavailable(cause(&error)))?;
        let (outgoing, messages) = unbounded_channel();
        let _ = outgoing.send(FromWorker { message: Some(Message::Hello(self.build.into())) });
        let mut client = CoordinatorClient::new(channel.clone()).max_decoding_message_size(MESSAGE_BYTES);
        let mut orders = client.work(self.token.sign(UnboundedReceiverStream::new(messages))).await?.into_inner();
        match orders.message().await?.and_then(|message| message.order) {
            Some(Order::Welcome(welcome)) => Ok(Session { channel, welcome, outgoing, orders }),
            _ => Err(Status::unavailable("it closed the stream")),
        }
    }

    /// Ok if the run has ended.
    async fn work(&self, mut session: Session) -> Result<()> {
        let (said, mut messages) = unbounded_channel();
        let mut crew = Some(Crew::new(self.budget, None, move |message| drop(said.send(message))));
        let mut heartbeat = tokio::time::interval(Duration::from_millis(session.welcome.heartbeat_millis.max(1)));
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let send = |message: Message| drop(session.outgoing.send(FromWorker { message: Some(message) }));
        let mut puts = JoinSet::new();
        let relay = async {
            while crew.is_some() {
                tokio::select! {
                    order = session.orders.message() => {
                        let order = order.map_err(|status| Error::transient(cause(&status)))?;
                        let order = order.and_then(|order| order.order).ok_or_else(|| Error::transient("it closed the stream"))?;
                        crew = crew.take().and_then(|crew| crew.obey(order));
                    }
                    Some(message) = messages.recv() => match message {
                        Said::Done(attempt, outcome) => {
                            (self.observe)(&outcome.tally);
                            let (channel, worker) = (session.channel.clone(), session.welcome.worker);
                            let put = put(channel, self.token.clone(), worker, attempt, *outcome);
                            puts.spawn(async move { (attempt, put.await) });
                        }
                        Said::Message(message) => send(message),
                    },
                    // A result that did not arrive would be waited for for ever.
                    Some(put) = puts.join_next() => match put {
                        Ok((_, Ok(()))) => {}
                        Ok((attempt, Err(error))) => send(Message::Failed(Failed { attempt, error })),
                        Err(_) => return Err(Error::internal("sending a result failed")),
                    },
                    _ = heartbeat.tick() => send(Message::Heartbeat(())),
                    () = self.told_to_leave() => return Err(Error::cancelled()),
                }
            }
            Ok(())
        };
        let ended = relay.await;
        drop(crew);
        // The crew says `Leave` when its last thread has stopped. Until then its memory is not free for another.
        let _ =
            timeout(STOPPING, async { while messages.recv().await.is_some_and(|message| message != Said::LEAVE) {} })
                .await;
        if ended.is_err() && !*self.leaving.borrow() {
            // Without `Leave` its tasks take the blame, so one that always breaks the session cannot do so for ever.
            return ended;
        }
        send(Message::Leave(()));
        // The coordinator closes the stream once it has read that. Its last word may be that the run is over.
        let mut over = false;
        let closed = async {
            while let Ok(Some(order)) = session.orders.message().await {
                over |= matches!(order.order, Some(Order::End(_)));
            }
        };
        let _ = timeout(STOPPING, closed).await;
        if over { Ok(()) } else { ended }
    }
}

async fn put(channel: Channel, token: Token, worker: u64, attempt: AttemptId, outcome: Outcome) -> Result<()> {
    let messages = futures::stream::iter(flight::write(worker, attempt, outcome).await?);
    let sent = FlightServiceClient::new(channel).do_put(token.sign(messages)).await;
    sent.map(drop).map_err(|status| Error::transient(format!("cannot send a result: {}", cause(&status))))
}
