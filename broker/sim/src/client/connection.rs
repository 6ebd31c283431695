//! One connection to a broker. Nothing here has a timeout.

use std::io::{self, ErrorKind};

use bytes::Bytes;
use kafka_protocol::protocol::Request;
use klamm_host::{Reader, Writer};
use klamm_protocol::call::{decode_response, encode_request};
use klamm_protocol::frame::FrameReader;
use tokio::io::AsyncWriteExt;

pub const CLIENT_ID: &str = "sim";

pub struct Connection {
    frames: FrameReader<Reader>,
    writer: Writer,
    last_sent: i32,
    last_answered: i32,
}

impl Connection {
    pub(super) fn new(connection: klamm_host::Connection) -> Self {
        let klamm_host::Connection { reader, writer, .. } = connection;
        Self { frames: FrameReader::new(reader), writer, last_sent: 0, last_answered: 0 }
    }

    pub async fn call<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        self.send(version, request).await?;
        let response = self.receive::<R>(version).await?;
        assert_eq!(self.last_answered, self.last_sent, "the reply is to an earlier request");
        Ok(response)
    }

    pub async fn send<R: Request>(&mut self, version: i16, request: &R) -> io::Result<()> {
        self.last_sent += 1;
        let frame = encode_request(request, version, self.last_sent, CLIENT_ID);
        self.send_bytes(&frame.expect("the request fits its version")).await
    }

    /// The next reply, which must be to a later request than the one before.
    pub async fn receive<R: Request>(&mut self, version: i16) -> io::Result<R::Response> {
        let frame = self.receive_frame().await?;
        let (id, response) =
            decode_response::<R>(frame, version).expect("the reply is well formed");
        assert!(self.last_answered < id && id <= self.last_sent, "reply {id} is out of turn");
        self.last_answered = id;
        Ok(response)
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.writer.write_all(bytes).await
    }

    /// The next frame without its length. An error means that the broker closed the connection.
    pub async fn receive_frame(&mut self) -> io::Result<Bytes> {
        Ok(self.frames.next(usize::MAX).await?.ok_or(ErrorKind::UnexpectedEof)?.freeze())
    }
}
