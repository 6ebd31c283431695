//! TCP between simulated machines, failing in the ways that a broker can tell apart.
//!
//! A cut link holds packets until it heals, as retransmission does. A killed process's kernel
//! closes its connections and refuses new ones. A machine without power says nothing, and resets
//! its old connections only when they speak to it after it is back.

mod handles;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::task::Waker;

use bytes::{Bytes, BytesMut};
pub use handles::{Interface, host_name};
use klamm_host::memory::SeededEntropy;
use klamm_protocol::NodeId;
use parking_lot::Mutex;

/// The two ends of a connection differ in the lowest bit. The even one dialled.
type SocketId = u64;

pub type SharedNetwork = Arc<Mutex<Network>>;

pub struct Network {
    now_ms: u64,
    entropy: Arc<SeededEntropy>,
    sockets: BTreeMap<SocketId, Socket>,
    next_socket: SocketId,
    /// The sockets that have packets on their way.
    sending: BTreeSet<SocketId>,
    listeners: BTreeMap<(NodeId, u16), Backlog>,
    /// Links that carry nothing from the first machine to the second.
    pub cuts: BTreeSet<(NodeId, NodeId)>,
    unpowered: BTreeSet<NodeId>,
    digest: DefaultHasher,
}

#[derive(Default)]
struct Backlog {
    sockets: VecDeque<SocketId>,
    acceptor: Option<Waker>,
}

#[derive(Default)]
struct Socket {
    machine: NodeId,
    /// Packets with the times when they may arrive. None overtakes another.
    outbox: VecDeque<(u64, Packet)>,
    inbox: BytesMut,
    /// Written here, and not yet read at the other end.
    unread_bytes: usize,
    is_established: bool,
    has_sent_end: bool,
    has_received_end: bool,
    is_reset: bool,
    /// No process has it any more.
    is_closed: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

#[derive(Hash)]
enum Packet {
    Open { port: u16 },
    Accepted,
    Data(Bytes),
    End,
    Reset,
}

fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}

impl Network {
    pub fn new(seed: u64) -> SharedNetwork {
        Arc::new(Mutex::new(Self {
            now_ms: 0,
            entropy: SeededEntropy::new(seed),
            sockets: BTreeMap::new(),
            next_socket: 0,
            sending: BTreeSet::new(),
            listeners: BTreeMap::new(),
            cuts: BTreeSet::new(),
            unpowered: BTreeSet::new(),
            digest: DefaultHasher::new(),
        }))
    }

    /// Covers every packet delivered so far, with its time and its connection.
    pub fn digest(&self) -> u64 {
        self.digest.finish()
    }

    pub fn deliver(&mut self, now_ms: u64) {
        self.now_ms = now_ms;
        for id in std::mem::take(&mut self.sending) {
            while let Some(packet) = self.take_arrival(id) {
                (now_ms, id, &packet).hash(&mut self.digest);
                self.receive(id ^ 1, packet);
            }
            if self.sockets.get(&id).is_some_and(|socket| !socket.outbox.is_empty()) {
                self.sending.insert(id);
            }
            self.forget_if_finished(id);
        }
    }

    /// The machine's process has ended, and its kernel cleans up.
    pub fn end_process(&mut self, machine: NodeId) {
        self.listeners.retain(|(listening, _), _| *listening != machine);
        for id in self.sockets_on(machine) {
            self.close(id);
        }
    }

    pub fn power_off(&mut self, machine: NodeId) {
        self.end_process(machine);
        self.unpowered.insert(machine);
        for id in self.sockets_on(machine) {
            self.sockets.entry(id).and_modify(|socket| socket.outbox.clear());
        }
    }

    pub fn power_on(&mut self, machine: NodeId) {
        self.unpowered.remove(&machine);
    }

    /// Breaks every connection of a machine, as a proxy that restarts does.
    pub fn reset_connections(&mut self, machine: NodeId) {
        for id in self.sockets_on(machine) {
            self.receive(id, Packet::Reset);
            self.send(id, Packet::Reset);
        }
    }

    fn sockets_on(&self, machine: NodeId) -> Vec<SocketId> {
        let sockets = self.sockets.iter().filter(|(_, socket)| socket.machine == machine);
        sockets.map(|(id, _)| *id).collect()
    }

    fn dial(&mut self, from: NodeId, to: NodeId, port: u16) -> SocketId {
        let id = self.next_socket;
        self.next_socket += 2;
        self.sockets.insert(id, Socket { machine: from, ..Socket::default() });
        self.sockets.insert(id + 1, Socket { machine: to, is_closed: true, ..Socket::default() });
        self.send(id, Packet::Open { port });
        id
    }

    fn send(&mut self, id: SocketId, packet: Packet) {
        let Some(socket) = self.sockets.get_mut(&id) else { return };
        let jitter_bound_ms = match self.entropy.below(100) {
            0 => 20,
            1..10 => 4,
            _ => 1,
        };
        socket.outbox.push_back((self.now_ms + 1 + self.entropy.below(jitter_bound_ms), packet));
        self.sending.insert(id);
    }

    fn take_arrival(&mut self, id: SocketId) -> Option<Packet> {
        let to = self.sockets.get(&(id ^ 1))?.machine;
        let socket = self.sockets.get_mut(&id)?;
        if self.cuts.contains(&(socket.machine, to)) || self.unpowered.contains(&to) {
            return None;
        }
        socket.outbox.pop_front_if(|(due_ms, _)| *due_ms <= self.now_ms).map(|(_, packet)| packet)
    }

    fn receive(&mut self, id: SocketId, packet: Packet) {
        let Some(socket) = self.sockets.get_mut(&id) else { return };
        match packet {
            Packet::Open { port } => {
                let Some(backlog) = self.listeners.get_mut(&(socket.machine, port)) else {
                    return self.send(id, Packet::Reset);
                };
                (socket.is_closed, socket.is_established) = (false, true);
                backlog.sockets.push_back(id);
                wake(&mut backlog.acceptor);
                return self.send(id, Packet::Accepted);
            }
            Packet::Reset => {
                socket.is_reset = true;
                socket.outbox.clear();
                wake(&mut socket.writer);
            }
            _ if socket.is_closed || socket.is_reset => return self.send(id, Packet::Reset),
            Packet::Accepted => socket.is_established = true,
            Packet::Data(bytes) => socket.inbox.extend_from_slice(&bytes),
            Packet::End => socket.has_received_end = true,
        }
        wake(&mut socket.reader);
    }

    fn open_socket(&mut self, id: SocketId) -> Option<&mut Socket> {
        self.sockets.get_mut(&id).filter(|socket| !socket.is_closed)
    }

    fn end_writing(&mut self, id: SocketId) {
        if let Some(socket) = self.open_socket(id).filter(|socket| !socket.has_sent_end) {
            socket.has_sent_end = true;
            self.send(id, Packet::End);
        }
    }

    fn close(&mut self, id: SocketId) {
        let Some(socket) = self.open_socket(id) else { return };
        socket.is_closed = true;
        // As in Linux, closing with bytes unread is a reset.
        let farewell = if socket.inbox.is_empty() { Packet::End } else { Packet::Reset };
        self.send(id, farewell);
    }

    fn forget_if_finished(&mut self, id: SocketId) {
        let is_finished = |id| {
            let socket = self.sockets.get(&id);
            socket.is_some_and(|socket: &Socket| socket.is_closed && socket.outbox.is_empty())
        };
        if is_finished(id) && is_finished(id ^ 1) {
            self.sockets.remove(&id);
            self.sockets.remove(&(id ^ 1));
        }
    }
}
