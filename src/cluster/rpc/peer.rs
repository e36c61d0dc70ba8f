//! The client's end of a connection.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::{Arc, Weak};
use std::time::Duration;

use http::header::{CONTENT_TYPE, TE};
use http::{HeaderValue, Uri};
use millrace_tensor::{Code, Result, error};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tonic::body::Body;
use tonic::transport::{Channel, Endpoint};
use tower_service::Service;

use super::framing::Outgoing;
use super::recall::Recallable;
use super::runtime::{Threads, detach};
use super::socket::Dialer;
use super::status::unavailable;
use super::{BoxFuture, FRAME, Inbox, Method, Outbox, Payload, WINDOW, Wire, within};
use crate::Settings;

/// A method that is cheap to ask for, since no server need have it.
const PROBE: &str = "/grpc.health.v1.Health/Check";

/// The host, without brackets, and the port of `host:port`.
pub(crate) fn split_address(address: &str) -> Result<(&str, u16)> {
    (address.rsplit_once(':'))
        .and_then(|(host, port)| Some((host.trim_matches(['[', ']']), port.parse().ok()?)))
        .filter(|(host, _)| !host.is_empty() && !host.contains(['/', '@', '?', '#']))
        .ok_or_else(|| {
            error!(
                InvalidArgument,
                "Could not interpret \"{address}\" as a host-port pair."
            )
        })
}

struct Connection {
    /// Each open call holds a clone.
    address: Arc<str>,
    channel: Channel,
    settings: Settings,
    threads: Arc<Threads>,
}

/// A server. The connection is made by the first call, and again after it is lost. A call to a
/// server that is dead, frozen or cut off fails with `Unavailable` within the peer timeout.
#[derive(Clone)]
pub struct Peer(Arc<Connection>);

impl Peer {
    /// The server at `host:port`. All who ask for one address with the same settings share a
    /// connection.
    pub fn at(address: &str) -> Result<Self> {
        static KNOWN: Mutex<BTreeMap<String, Weak<Connection>>> = Mutex::new(BTreeMap::new());
        let settings = Settings::from_environment()?;
        let mut known = KNOWN.lock();
        let former = known.get(address).and_then(Weak::upgrade);
        if let Some(connection) = former
            && connection.settings == settings
            && !connection.threads.are_inherited()
        {
            return Ok(Self(connection));
        }
        let connection = Arc::new(Connection::new(address, settings)?);
        detach(Box::pin(probe(Arc::downgrade(&connection))));
        known.retain(|_, connection| connection.strong_count() > 0);
        known.insert(address.to_owned(), Arc::downgrade(&connection));
        Ok(Self(connection))
    }

    /// Its `host:port`.
    pub fn address(&self) -> &str {
        &self.0.address
    }

    /// The settings that the connection was made with.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Calls a method. Any executor can poll the future, and dropping it cancels the call.
    pub fn call<Q: Payload, R: Payload>(
        &self,
        method: Method<Q, R>,
        request: &Q,
    ) -> impl Future<Output = Result<R>> + Send + use<Q, R> {
        let response = self.exchange(method.path, request.to_wire());
        async { R::from_wire(response.await?) }
    }

    /// Like [`Peer::call`], but tries again while the server is unavailable, for `patience` or
    /// else the startup timeout. The method must be safe to repeat.
    pub async fn call_when_up<Q: Payload, R: Payload>(
        &self,
        method: Method<Q, R>,
        request: &Q,
        patience: Option<Duration>,
    ) -> Result<R> {
        R::from_wire((self.persist(method.path, request.to_wire()?, patience)).await?)
    }

    /// Opens a call in which both sides stream. It starts when the inbox is first read.
    pub fn stream<Q, R>(&self, method: Method<Q, R>) -> (Outbox, Inbox) {
        let (outbox, body) = Outgoing::stream(false);
        (outbox, self.open(method.path, body))
    }

    async fn persist(
        &self,
        path: &'static str,
        request: Wire,
        patience: Option<Duration>,
    ) -> Result<Wire> {
        let (start, mut pause) = (Instant::now(), Duration::from_millis(5));
        let patience = patience.unwrap_or(self.0.settings.startup_timeout);
        loop {
            match self.exchange(path, Ok(request.clone())).await {
                Err(error) if error.code() == Code::Unavailable && start.elapsed() < patience => {}
                outcome => return outcome,
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(250));
        }
    }

    fn exchange(
        &self,
        path: &'static str,
        request: Result<Wire>,
    ) -> BoxFuture<'static, Result<Wire>> {
        let peer = self.clone();
        Box::pin(async move {
            let body = Outgoing::single(request?, false)?;
            peer.open(path, body).only().await
        })
    }

    /// tonic connects only while a call waits. One that gave up leaves its attempt half made, and
    /// the next would fail for what was true then. So a call that fails at once, with nothing sent,
    /// is made once more.
    fn open(&self, path: &'static str, body: Body) -> Inbox {
        let peer = self.clone();
        let response = Box::pin(async move {
            let (start, (body, unsent)) = (Instant::now(), Recallable::wrap(body));
            let outcome = peer.send(path, body).await;
            let is_early = || start.elapsed() < peer.0.settings.peer_timeout / 8;
            if outcome.is_err()
                && is_early()
                && let Some(body) = unsent.recall()
            {
                return peer.send(path, body).await;
            }
            outcome
        });
        let limit = self.0.settings.message_limit;
        Inbox::of_response(response, limit, self.0.address.clone())
    }

    async fn send(&self, path: &'static str, body: Body) -> Result<http::Response<Body>> {
        let mut request = http::Request::new(body);
        *request.method_mut() = http::Method::POST;
        *request.uri_mut() = Uri::from_static(path);
        let headers = request.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        headers.insert(TE, HeaderValue::from_static("trailers"));

        let mut channel = self.0.channel.clone();
        let failed = |cause| unavailable(&format!("cannot reach {}", self.address()), &cause);
        (poll_fn(|task| channel.poll_ready(task)).await).map_err(failed)?;
        channel.call(request).await.map_err(failed)
    }
}

impl Connection {
    fn new(address: &str, settings: Settings) -> Result<Self> {
        let invalid = |cause| {
            unavailable(&format!("cannot connect to {address}"), &cause)
                .with_code(Code::InvalidArgument)
        };
        let tls = settings.client_tls(split_address(address)?.0);
        let scheme = if tls.is_some() { "https" } else { "http" };
        let mut endpoint = (Endpoint::from_shared(format!("{scheme}://{address}")))
            .map_err(invalid)?
            .connect_timeout(settings.peer_timeout)
            .http2_keep_alive_interval(settings.peer_timeout / 2)
            .keep_alive_timeout(settings.peer_timeout / 2)
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(WINDOW)
            .max_frame_size(FRAME);
        if let Some(tls) = tls {
            endpoint = endpoint.tls_config(tls).map_err(invalid)?;
        }
        let threads = Threads::share()?;
        let _inside = threads.enter();
        Ok(Self {
            address: address.into(),
            channel: endpoint.connect_with_connector_lazy(Dialer::new(address)),
            settings,
            threads: threads.clone(),
        })
    }
}

/// Pings find a silent server, but TensorFlow's hangs up on a client that pings it thrice during
/// one long call. So while calls are open it is given something to answer, which spares the pings.
async fn probe(connection: Weak<Connection>) {
    while let Some(peer) = connection.upgrade().map(Peer) {
        let pause = peer.0.settings.peer_timeout / 4;
        let is_busy = Arc::strong_count(&peer.0.address) > 1;
        let answer = is_busy.then(|| peer.exchange(PROBE, Ok(Wire::default())));
        drop(peer);
        if let Some(answer) = answer {
            _ = within(Some(pause), answer).await;
        }
        sleep(pause).await;
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::pin::pin;
    use std::task::{Context, Waker};

    use tokio::net::TcpSocket;

    use super::*;
    use crate::rpc::block_on;

    /// A call that is given up while it connects leaves its attempt, refusal and all, to the next.
    #[test]
    fn a_call_does_not_fail_for_an_earlier_one() {
        for pause in (0..400).step_by(4).map(Duration::from_micros) {
            let reserved = TcpSocket::new_v4().unwrap();
            reserved.bind(([127, 0, 0, 1], 0).into()).unwrap();
            let peer = Peer::at(&reserved.local_addr().unwrap().to_string()).unwrap();
            let call = || peer.exchange(PROBE, Ok(Wire::default()));
            {
                let (abandoned, start) = (pin!(call()), Instant::now());
                _ = abandoned.poll(&mut Context::from_waker(Waker::noop()));
                while start.elapsed() < pause {}
            }
            std::thread::sleep(Duration::from_millis(2));
            let server = socket2::SockRef::from(&reserved);
            server.listen(4).unwrap();
            let server = TcpListener::from(server.try_clone().unwrap());
            let arrival = async {
                let server = tokio::net::TcpListener::from_std(server).unwrap();
                tokio::select! {
                    outcome = call() => panic!("after {pause:?}: {:?}", outcome.map(drop)),
                    arrival = server.accept() => drop(arrival.unwrap()),
                }
            };
            block_on(arrival);
        }
    }
}
