//! The network as one machine's process sees it.

use std::collections::btree_map::Entry;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use futures::future::BoxFuture;
use klamm_host::{Connection, Listener, Net, Sink, SocketOptions};
use klamm_protocol::NodeId;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{Backlog, Packet, SharedNetwork, SocketId, wake};

/// A writer waits once this much is unread.
const WINDOW_BYTES: usize = 256 << 10;
const HOST_PREFIX: &str = "node-";

pub fn host_name(node: NodeId) -> String {
    format!("{HOST_PREFIX}{node}")
}

#[derive(Clone)]
pub struct Interface {
    pub network: SharedNetwork,
    pub machine: NodeId,
}

impl Net for Interface {
    fn listen<'a>(
        &'a self,
        _host: &'a str,
        port: u16,
        _: SocketOptions,
    ) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        Box::pin(async move {
            match self.network.lock().listeners.entry((self.machine, port)) {
                Entry::Occupied(_) => return Err(ErrorKind::AddrInUse.into()),
                Entry::Vacant(entry) => entry.insert(Backlog::default()),
            };
            Ok(Box::new(Listening { interface: self.clone(), port }) as Box<dyn Listener>)
        })
    }

    fn connect<'a>(
        &'a self,
        host: &'a str,
        port: u16,
        _: SocketOptions,
    ) -> BoxFuture<'a, io::Result<Connection>> {
        Box::pin(async move {
            let to = host.strip_prefix(HOST_PREFIX).and_then(|node| node.parse().ok());
            let to = to.ok_or(ErrorKind::HostUnreachable)?;
            let id = self.network.lock().dial(self.machine, to, port);
            let connection = self.connection(id, to);
            poll_fn(|context| match self.network.lock().open_socket(id) {
                Some(socket) if socket.is_established => Poll::Ready(Ok(())),
                Some(socket) if !socket.is_reset => {
                    socket.reader = Some(context.waker().clone());
                    Poll::Pending
                }
                _ => Poll::Ready(Err(ErrorKind::ConnectionRefused)),
            })
            .await?;
            Ok(connection)
        })
    }
}

impl Interface {
    fn connection(&self, id: SocketId, other: NodeId) -> Connection {
        let descriptor = Arc::new(Descriptor { network: self.network.clone(), id });
        let [high, low] = (other as u16).to_be_bytes();
        Connection {
            reader: Box::new(ReadHalf(descriptor.clone())),
            writer: Box::new(WriteHalf(descriptor)),
            remote: (Ipv4Addr::new(10, 0, high, low), (id / 2) as u16).into(),
        }
    }
}

struct Listening {
    interface: Interface,
    port: u16,
}

impl Listener for Listening {
    fn accept(&mut self) -> BoxFuture<'_, io::Result<Connection>> {
        Box::pin(poll_fn(|context| {
            let mut network = self.interface.network.lock();
            let backlog = network.listeners.get_mut(&(self.interface.machine, self.port));
            let backlog = backlog.ok_or(ErrorKind::NotConnected)?;
            let Some(id) = backlog.sockets.pop_front() else {
                backlog.acceptor = Some(context.waker().clone());
                return Poll::Pending;
            };
            Poll::Ready(Ok(self.interface.connection(id, network.sockets[&id].link.1)))
        }))
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let mut network = self.interface.network.lock();
        let backlog = network.listeners.remove(&(self.interface.machine, self.port));
        for id in backlog.unwrap_or_default().sockets {
            network.close(id);
        }
    }
}

/// The socket closes when both of its halves are gone.
struct Descriptor {
    network: SharedNetwork,
    id: SocketId,
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        self.network.lock().close(self.id);
    }
}

struct ReadHalf(Arc<Descriptor>);

impl AsyncRead for ReadHalf {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut network = self.0.network.lock();
        let socket = network.open_socket(self.0.id).ok_or(ErrorKind::NotConnected)?;
        if socket.inbox.is_empty() && !socket.has_received_end {
            if socket.is_reset {
                return Poll::Ready(Err(ErrorKind::ConnectionReset.into()));
            }
            socket.reader = Some(context.waker().clone());
            return Poll::Pending;
        }
        let bytes = socket.inbox.len().min(buffer.remaining());
        buffer.put_slice(&socket.inbox[..bytes]);
        socket.inbox.advance(bytes);
        if let Some(sender) = network.open_socket(self.0.id ^ 1) {
            sender.unread_bytes -= bytes;
            wake(&mut sender.writer);
        }
        Poll::Ready(Ok(()))
    }
}

struct WriteHalf(Arc<Descriptor>);

impl Sink for WriteHalf {}

impl AsyncWrite for WriteHalf {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut network = self.0.network.lock();
        // Now and then a message arrives in pieces.
        let mut count = bytes.len();
        if count > 0 && network.entropy.chance(5) {
            count -= network.entropy.below(count as u64) as usize;
        }
        let socket = network.open_socket(self.0.id);
        let socket = socket.filter(|socket| !socket.is_reset && !socket.has_sent_end);
        let socket = socket.ok_or(ErrorKind::BrokenPipe)?;
        if socket.unread_bytes == WINDOW_BYTES {
            socket.writer = Some(context.waker().clone());
            return Poll::Pending;
        }
        count = count.min(WINDOW_BYTES - socket.unread_bytes);
        socket.unread_bytes += count;
        network.send(self.0.id, Packet::Data(Bytes::copy_from_slice(&bytes[..count])));
        Poll::Ready(Ok(count))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.network.lock().end_writing(self.0.id);
        Poll::Ready(Ok(()))
    }
}

impl Drop for WriteHalf {
    fn drop(&mut self) {
        self.0.network.lock().end_writing(self.0.id);
    }
}
