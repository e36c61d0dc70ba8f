//! A connection's socket, for both ends.

use std::io::{self, ErrorKind, IoSlice};
use std::net::Shutdown;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use hyper_util::rt::TokioIo;
use millrace_compute::host::os::SEND_WITHOUT_SIGNAL;
use millrace_exec::Trust;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
use tonic::transport::server::Connected;

use super::BoxFuture;

/// A stream that another thread can cut, and whose writes never raise `SIGPIPE`. The usual
/// `writev` does when the peer has gone, and that ends a C program.
pub(super) struct Socket(pub(super) Arc<TcpStream>);

impl Socket {
    pub(super) fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self(Arc::new(stream)))
    }
}

/// Fails the stream's reads and writes, whatever calls are open on it.
pub(super) fn cut(stream: &TcpStream) {
    // It may be disconnected already.
    _ = SockRef::from(stream).shutdown(Shutdown::Both);
}

/// Connects to its `host:port`, which it lacks in a process for untrusted models. Nothing else in
/// the library opens a connection.
pub(super) struct Dialer(Option<Arc<str>>);

impl Dialer {
    pub(super) fn new(address: &str) -> Self {
        Self((!Trust::is_withheld_from_all()).then(|| address.into()))
    }
}

impl tower_service::Service<http::Uri> for Dialer {
    type Response = TokioIo<Socket>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: http::Uri) -> Self::Future {
        let address = self.0.clone();
        Box::pin(async move {
            let refusal = || io::Error::other("a process for untrusted models opens no connection");
            let address = address.ok_or_else(refusal)?;
            let stream = TcpStream::connect(&*address).await?;
            // An attempt that was left half made may have reached a server that has gone since.
            let state = (stream.ready(Interest::READABLE | Interest::WRITABLE)).await?;
            if state.is_read_closed() {
                return Err(ErrorKind::ConnectionReset.into());
            }
            Socket::new(stream).map(TokioIo::new)
        })
    }
}

impl Connected for Socket {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.0.poll_read_ready(task))?;
            match self.0.try_read_buf(buffer) {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome.map(drop)),
            }
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(task, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let send = || SockRef::from(&*self.0).send_vectored_with_flags(pieces, SEND_WITHOUT_SIGNAL);
        loop {
            ready!(self.0.poll_write_ready(task))?;
            match self.0.try_io(Interest::WRITABLE, send) {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome),
            }
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(SockRef::from(&*self.0).shutdown(Shutdown::Write))
    }
}
