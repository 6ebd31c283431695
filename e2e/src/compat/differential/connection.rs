//! One connection, on which any request can be sent at any version.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BufMut};
use serde_json::{Value, json};

use super::codec::Codec;
use super::schema::Api;

const CLIENT_ID: &str = "differential";
const CORRELATION_ID: i32 = 7;
const API_VERSIONS: i16 = 18;
const REPLY_DEADLINE: Duration = Duration::from_secs(30);

pub struct Connection {
    address: SocketAddr,
    stream: TcpStream,
}

impl Connection {
    pub fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(REPLY_DEADLINE))?;
        stream.set_nodelay(true)?;
        Ok(Self { address, stream })
    }

    pub fn call(&mut self, api: &Api, version: i16, body: &Value) -> Result<Value> {
        self.send(api, version, body)?;
        self.receive(api, version)
    }

    pub fn send(&mut self, api: &Api, version: i16, body: &Value) -> Result<()> {
        let codec = Codec { message: &api.request, version };
        let mut frame = Vec::new();
        frame.put_i16(api.request.api_key);
        frame.put_i16(version);
        frame.put_i32(CORRELATION_ID);
        frame.put_i16(CLIENT_ID.len() as i16);
        frame.put_slice(CLIENT_ID.as_bytes());
        if codec.is_flexible() {
            frame.put_u8(0);
        }
        codec.encode(&mut frame, body)?;
        let length = u32::try_from(frame.len())?.to_be_bytes();
        Ok(self.stream.write_all(&[&length[..], &frame].concat())?)
    }

    /// Hanging up counts as a reply, after which this connects again.
    pub fn receive(&mut self, api: &Api, version: i16) -> Result<Value> {
        let mut length = [0; 4];
        match self.stream.read_exact(&mut length).map_err(|error| (error.kind(), error)) {
            Err((ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset, _)) => {
                *self = Self::open(self.address)?;
                return Ok(json!({"HungUp": true}));
            }
            read => read.map_err(|(_, error)| error).context("no reply came")?,
        }
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.stream.read_exact(&mut frame)?;
        let mut rest = &frame[..];
        ensure!(rest.try_get_i32()? == CORRELATION_ID, "the reply has another correlation id");

        // A client must be able to read this reply before it knows which versions are served.
        let is_api_versions = api.request.api_key == API_VERSIONS;
        let is_too_new = is_api_versions && !api.request.valid_versions.contains(version);
        let codec = Codec { message: &api.response, version: if is_too_new { 0 } else { version } };
        if codec.is_flexible() && !is_api_versions {
            ensure!(rest.try_get_u8()? == 0, "the reply's header has tagged fields");
        }
        codec.decode(rest).context("the reply is malformed")
    }
}
