//! A network of in-memory pipes, on which one process can be unplugged or have its replies lost.

use std::collections::BTreeMap;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use klamm_host::{Connection, Listener, Net, Sink, SocketOptions};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::{mpsc, watch};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cable {
    Connected,
    /// Nothing arrives, and nothing is closed.
    Silent,
    /// It can send, but nothing reaches it.
    Deaf,
    /// Its connections close, as when a process is killed.
    Unplugged,
}

type Listeners = Mutex<BTreeMap<u16, (mpsc::UnboundedSender<Connection>, watch::Receiver<Cable>)>>;

/// One process's connection to the network.
pub struct Plug {
    pub listeners: Arc<Listeners>,
    pub cable: watch::Sender<Cable>,
}

impl Net for Plug {
    fn listen<'a>(
        &'a self,
        _: &'a str,
        port: u16,
        _: SocketOptions,
    ) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        let (sender, accepted) = mpsc::unbounded_channel();
        self.listeners.lock().insert(port, (sender, self.cable.subscribe()));
        Box::pin(async { Ok(Box::new(Backlog(accepted)) as Box<dyn Listener>) })
    }

    fn connect<'a>(
        &'a self,
        _: &'a str,
        port: u16,
        _: SocketOptions,
    ) -> BoxFuture<'a, io::Result<Connection>> {
        Box::pin(async move {
            let listener = self.listeners.lock().get(&port).cloned();
            let (backlog, theirs) = listener.ok_or(io::ErrorKind::ConnectionRefused)?;
            let (their_reader, our_writer) = pipe(self.cable.subscribe(), theirs.clone());
            let (our_reader, their_writer) = pipe(theirs, self.cable.subscribe());
            let connection = |reader, writer| Connection {
                reader: Box::new(reader),
                writer: Box::new(Writer(writer)),
                remote: ([127, 0, 0, 1], port).into(),
            };
            let accepted = backlog.send(connection(their_reader, their_writer));
            accepted.map_err(|_| io::ErrorKind::ConnectionRefused)?;
            Ok(connection(our_reader, our_writer))
        })
    }
}

fn pipe(from: watch::Receiver<Cable>, to: watch::Receiver<Cable>) -> (DuplexStream, DuplexStream) {
    let ((writer, mut input), (mut output, reader)) = (duplex(4096), duplex(4096));
    let (mut sender, mut receiver) = (from.clone(), to.clone());
    let carry = async move {
        let mut buffer = [0; 4096];
        loop {
            let count = input.read(&mut buffer).await.ok()?;
            sender.wait_for(|cable| matches!(cable, Cable::Connected | Cable::Deaf)).await.ok()?;
            receiver.wait_for(|cable| *cable == Cable::Connected).await.ok()?;
            if count == 0 {
                return Some(());
            }
            output.write_all(&buffer[..count]).await.ok()?;
        }
    };
    let unplugged = |mut cable: watch::Receiver<Cable>| async move {
        cable.wait_for(|cable| *cable == Cable::Unplugged).await.is_ok()
    };
    tokio::spawn(async move {
        tokio::select! {
            biased;
            _ = unplugged(from) => {}
            _ = unplugged(to) => {}
            _ = carry => {}
        }
    });
    (reader, writer)
}

struct Backlog(mpsc::UnboundedReceiver<Connection>);

impl Listener for Backlog {
    fn accept(&mut self) -> BoxFuture<'_, io::Result<Connection>> {
        Box::pin(async { Ok(self.0.recv().await.ok_or(io::ErrorKind::NotConnected)?) })
    }
}

struct Writer(DuplexStream);

impl Sink for Writer {}

impl AsyncWrite for Writer {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
