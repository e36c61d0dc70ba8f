//! The server's end: its ports, and the connections that they accept.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use millrace_tensor::{Code, Result, error};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{Sleep, sleep};

use super::routes::Service;
use super::runtime::{Threads, detach};
use super::socket::{Socket, cut};
use super::status::unavailable;
use super::{FRAME, Routes, WINDOW};
use crate::Task;

/// How long to stop accepting after a failure, such as running out of descriptors.
const RESPITE: Duration = Duration::from_millis(50);

#[derive(Default)]
struct Sockets {
    /// Empty once the server has stopped.
    listening: Vec<TcpListener>,
    accepted: Vec<Weak<TcpStream>>,
    acceptor: Option<tokio::task::AbortHandle>,
}

/// A bound port.
pub(crate) struct Listener {
    sockets: Arc<Mutex<Sockets>>,
    port: u16,
    _threads: Arc<Threads>,
}

impl Listener {
    /// Binds `port`, or a free one for zero: on loopback if that is where `host` is, and otherwise
    /// on every interface, since a machine's public address need not be one of its own.
    pub(crate) fn bind(host: &str, mut port: u16) -> Result<Self> {
        let threads = Threads::share()?;
        let _inside = threads.enter();
        let failed = |cause| {
            error!(
                Unknown,
                "Could not start gRPC server on {host}:{port}: {cause}"
            )
        };
        let (mut listening, mut last_failure) = (Vec::new(), None);
        let mut bound = port;
        for address in interfaces(host)? {
            match listen((address, bound).into()) {
                Ok(socket) => {
                    bound = socket.local_addr().map_err(failed)?.port();
                    listening.push(socket);
                }
                // Usually the socket for every IPv6 address takes IPv4 too.
                Err(_) if address.is_unspecified() && !listening.is_empty() => {}
                Err(cause) if cause.kind() == ErrorKind::AddrInUse => return Err(failed(cause)),
                // The machine may lack one of the two families.
                Err(cause) => last_failure = Some(cause),
            }
        }
        if let (true, Some(cause)) = (listening.is_empty(), last_failure) {
            return Err(failed(cause));
        }
        port = bound;
        let sockets = Arc::new(Mutex::new(Sockets {
            listening,
            ..Sockets::default()
        }));
        Ok(Self {
            sockets,
            port,
            _threads: threads.clone(),
        })
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    /// Starts to answer. Until then, clients wait in the backlog.
    pub(crate) fn serve(&self, task: Arc<Task>, routes: Routes) -> Result<()> {
        let settings = task.settings();
        let mut server = tonic::transport::Server::builder()
            .http2_keepalive_interval(Some(settings.peer_timeout / 2))
            .http2_keepalive_timeout(Some(settings.peer_timeout / 2))
            // A failed step cancels all its waiting calls at once.
            .http2_max_pending_accept_reset_streams(Some(1 << 16))
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(WINDOW)
            .max_frame_size(FRAME);
        if let Some(tls) = settings.server_tls() {
            server = server.tls_config(tls).map_err(|cause| {
                unavailable("the TLS files cannot be used", &cause).with_code(Code::InvalidArgument)
            })?;
        }
        let (sockets, respite) = (self.sockets.clone(), None);
        let service = Service(task, Arc::new(routes));
        self.sockets.lock().acceptor = Some(detach(Box::pin(async move {
            _ = (server.serve_with_incoming(service, Arrivals { sockets, respite })).await;
        })));
        Ok(())
    }

    /// Frees the port and cuts every connection, since tonic itself can only wait for calls to end.
    pub(crate) fn close(&self) {
        let sockets = std::mem::take(&mut *self.sockets.lock());
        sockets.acceptor.inspect(|acceptor| acceptor.abort());
        for socket in sockets.accepted.iter().filter_map(Weak::upgrade) {
            cut(&socket);
        }
    }
}

/// A name that cannot be resolved is refused, since a misspelt `localhost` must not open the port.
fn interfaces(host: &str) -> Result<Vec<IpAddr>> {
    if host.eq_ignore_ascii_case("localhost") {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    let found = (host, 0).to_socket_addrs().map_err(|cause| {
        error!(
            InvalidArgument,
            "the task's host, '{host}', cannot be resolved: {cause}"
        )
    })?;
    let mut found: Vec<_> = found.map(|address| address.ip().to_canonical()).collect();
    found.sort_unstable();
    found.dedup();
    Ok(match found.iter().all(IpAddr::is_loopback) {
        true => found,
        false => vec![Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
    })
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4(),
        SocketAddr::V6(_) => TcpSocket::new_v6(),
    }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(1024)
}

struct Arrivals {
    sockets: Arc<Mutex<Sockets>>,
    respite: Option<Pin<Box<Sleep>>>,
}

impl tokio_stream::Stream for Arrivals {
    type Item = io::Result<Socket>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(respite) = &mut self.respite {
                std::task::ready!(respite.as_mut().poll(task));
            }
            self.respite = None;
            let mut sockets = self.sockets.lock();
            let mut polls = sockets.listening.iter().map(|port| port.poll_accept(task));
            let Some(Poll::Ready(arrival)) = polls.find(Poll::is_ready) else {
                return Poll::Pending;
            };
            if let Ok(connection) = arrival.and_then(|(stream, _)| Socket::new(stream)) {
                sockets.accepted.retain(|socket| socket.strong_count() > 0);
                sockets.accepted.push(Arc::downgrade(&connection.0));
                return Poll::Ready(Some(Ok(connection)));
            }
            drop(sockets);
            self.respite = Some(Box::pin(sleep(RESPITE)));
        }
    }
}
