//! The cluster's shell round the coordinator: gRPC sessions and Flight results become [`Notice`]s, and nothing more.

use crate::fleet::Notice;
use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::{Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo, HandshakeRequest};
use arrow_flight::{HandshakeResponse, PollInfo, PutResult, SchemaResult, Ticket};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use shardiff_common::task::{Message, Order, Said};
use shardiff_common::wire::{FromCoordinator, FromWorker, Welcome};
use shardiff_common::{Error, Result};
use shardiff_proto::rpc::coordinator_server::{Coordinator, CoordinatorServer};
use shardiff_proto::{MESSAGE_BYTES, Token, flight};
use shardiff_storage::io;
use std::net::SocketAddr;
use std::sync::mpsc::Sender;
use std::time::Duration;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tonic::{Request, Response, Status, Streaming};

/// Heartbeats in one lease, so that a few may be late.
const HEARTBEATS: u32 = 5;

pub struct Listener<'a> {
    pub address: &'a str,
    /// Only workers of this build may join.
    pub build: &'static str,
    pub token: Token,
    /// Listen beyond loopback without a token.
    pub insecure: bool,
    /// The certificate chain and its key, in PEM.
    pub tls: Option<(Vec<u8>, Vec<u8>)>,
    pub lease: Duration,
}

impl Listener<'_> {
    /// Serves until the process ends, and returns the address.
    pub fn serve(self, notices: Sender<Notice>) -> Result<SocketAddr> {
        let refused = |why: &dyn std::fmt::Display| Error::input(format!("cannot listen on {}: {why}", self.address));
        let listener = io::listen(self.address).map_err(|error| refused(&error))?;
        let address = listener.local_addr().map_err(|error| refused(&error))?;
        if !(address.ip().is_loopback() || self.token.is_set() || self.insecure) {
            return Err(refused(&"whoever joins a run can decide its verdict, and there is no token")
                .hint("set SHARDIFF_TOKEN here and on the workers, listen on 127.0.0.1, or pass --insecure"));
        }
        let mut server = Server::builder().http2_keepalive_interval(Some(self.lease));
        if let Some((certificate, key)) = self.tls {
            let tls = ServerTlsConfig::new().identity(Identity::from_pem(certificate, key));
            server = server
                .tls_config(tls)
                .map_err(|_| Error::input("--tls-cert and --tls-key are not a PEM certificate and its key"))?;
        }
        let service = Service { build: self.build, notices: notices.clone(), heartbeat: self.lease / HEARTBEATS };
        let sessions = CoordinatorServer::new(service.clone()).max_decoding_message_size(MESSAGE_BYTES);
        let results = FlightServiceServer::new(service).max_decoding_message_size(MESSAGE_BYTES);
        io::runtime().spawn(async move {
            let (_reporter, health) = tonic_health::server::health_reporter();
            let routes = server
                .add_service(health)
                .add_service(InterceptedService::new(sessions, self.token.clone()))
                .add_service(InterceptedService::new(results, self.token));
            if let Err(error) = routes.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))).await {
                let _ =
                    notices.send(Notice::Abort(Error::transient(format!("the server on {address} failed: {error}"))));
            }
        });
        Ok(address)
    }
}

#[derive(Clone)]
struct Service {
    build: &'static str,
    notices: Sender<Notice>,
    heartbeat: Duration,
}

type Answer<T> = Result<Response<T>, Status>;
type Flow<T> = BoxStream<'static, Result<T, Status>>;

#[tonic::async_trait]
impl Coordinator for Service {
    type WorkStream = Flow<FromCoordinator>;

    async fn work(&self, request: Request<Streaming<FromWorker>>) -> Answer<Self::WorkStream> {
        let (peer, mut messages) = (request.remote_addr(), request.into_inner());
        let hello = messages.message().await?.and_then(|message| message.message);
        if !matches!(&hello, Some(Message::Hello(build)) if build == self.build) {
            tracing::warn!(?peer, "refused a worker of another version");
            return Err(Status::failed_precondition(format!("the coordinator is version {}", self.build)));
        }
        // Random, so that a result meant for an earlier coordinator can match no session of this one.
        let worker = getrandom::u64().map_err(|error| Status::internal(error.to_string()))? >> 16;
        tracing::info!(worker, ?peer, "a worker joined");
        let (orders, outgoing) = tokio::sync::mpsc::unbounded_channel();
        let welcome = Welcome { worker, heartbeat_millis: self.heartbeat.as_millis() as u64 };
        let link = move |order| drop(orders.send(Ok(FromCoordinator { order: Some(order) })));
        link(Order::Welcome(welcome));
        let notices = self.notices.clone();
        let _ = notices.send(Notice::Joined(worker, Box::new(link)));
        tokio::spawn(async move {
            while let Ok(Some(FromWorker { message: Some(message) })) = messages.message().await {
                let _ = notices.send(Notice::Said(worker, Said::Message(message)));
            }
            let _ = notices.send(Notice::Lost(worker));
        });
        Ok(Response::new(UnboundedReceiverStream::new(outgoing).boxed()))
    }
}

fn only_puts<T>() -> Answer<T> {
    Err(Status::unimplemented("the coordinator only takes DoPut"))
}

#[tonic::async_trait]
impl FlightService for Service {
    type DoPutStream = Flow<PutResult>;
    type HandshakeStream = Flow<HandshakeResponse>;
    type ListFlightsStream = Flow<FlightInfo>;
    type DoGetStream = Flow<FlightData>;
    type DoExchangeStream = Flow<FlightData>;
    type DoActionStream = Flow<arrow_flight::Result>;
    type ListActionsStream = Flow<ActionType>;

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Answer<Self::DoPutStream> {
        let read = flight::read(request.into_inner().map_err(Into::into)).await;
        let (worker, attempt, outcome) = read.map_err(|error| Status::invalid_argument(error.to_string()))?;
        let _ = self.notices.send(Notice::Said(worker, Said::Done(attempt, Box::new(outcome))));
        Ok(Response::new(futures::stream::empty().boxed()))
    }

    async fn handshake(&self, _: Request<Streaming<HandshakeRequest>>) -> Answer<Self::HandshakeStream> {
        only_puts()
    }

    async fn list_flights(&self, _: Request<Criteria>) -> Answer<Self::ListFlightsStream> {
        only_puts()
    }

    async fn get_flight_info(&self, _: Request<FlightDescriptor>) -> Answer<FlightInfo> {
        only_puts()
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Answer<PollInfo> {
        only_puts()
    }

    async fn get_schema(&self, _: Request<FlightDescriptor>) -> Answer<SchemaResult> {
        only_puts()
    }

    async fn do_get(&self, _: Request<Ticket>) -> Answer<Self::DoGetStream> {
        only_puts()
    }

    async fn do_exchange(&self, _: Request<Streaming<FlightData>>) -> Answer<Self::DoExchangeStream> {
        only_puts()
    }

    async fn do_action(&self, _: Request<Action>) -> Answer<Self::DoActionStream> {
        only_puts()
    }

    async fn list_actions(&self, _: Request<Empty>) -> Answer<Self::ListActionsStream> {
        only_puts()
    }
}
