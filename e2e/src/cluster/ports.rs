//! Loopback ports that stay free while a broker restarts.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};

/// Below the ports that Linux gives to outgoing connections, which could take a stopped node's.
const PORTS: Range<u32> = 20_000..32_000;
/// Keeps two runs on one machine apart.
const PORTS_PER_PROCESS: u32 = 200;

pub fn free_address() -> Result<SocketAddr> {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let first = std::process::id().wrapping_mul(PORTS_PER_PROCESS);
    let mut listeners = PORTS.filter_map(|_| {
        let index = first.wrapping_add(TRIED.fetch_add(1, Ordering::Relaxed));
        let port = PORTS.start + index % (PORTS.end - PORTS.start);
        TcpListener::bind((Ipv4Addr::LOCALHOST, port as u16)).ok()
    });
    Ok(listeners.next().context("no loopback port is free")?.local_addr()?)
}
