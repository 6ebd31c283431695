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

type Link = (NodeId, NodeId);

pub type SharedNetwork = Arc<Mutex<Network>>;

pub struct Network {
    now_ms: u64,
    entropy: Arc<SeededEntropy>,
    sockets: BTreeMap<SocketId, Socket>,
    next_socket: SocketId,
    /// The sockets that have packets on their way, by when the first may arrive.
    sending: BTreeSet<(u64, SocketId)>,
    /// Those whose packets cannot get through, until something is mended.
    blocked: BTreeSet<SocketId>,
    listeners: BTreeMap<(NodeId, u16), Backlog>,
    /// Links that carry nothing from the first machine to the second.
    pub cuts: BTreeSet<Link>,
    /// Links on which a packet takes up to this many milliseconds.
    pub delays_ms: BTreeMap<Link, u64>,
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
    link: Link,
    /// Packets with the times when they may arrive. None overtakes another.
    outbox: VecDeque<(u64, Packet)>,
    inbox: BytesMut,
    /// Written here, and not yet read at the other end.
    unread_bytes: usize,
    is_established: bool,
    has_sent_end: bool,
    has_received_end: bool,
    is_reset: bool,
    /// Its packets wait, though newer connections on its link work.
    is_held: bool,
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
            blocked: BTreeSet::new(),
            listeners: BTreeMap::new(),
            cuts: BTreeSet::new(),
            delays_ms: BTreeMap::new(),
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
        while let Some(&(due_ms, id)) = self.sending.first()
            && due_ms <= now_ms
        {
            self.sending.pop_first();
            while let Some(packet) = self.take_arrival(id) {
                (now_ms, id, &packet).hash(&mut self.digest);
                self.receive(id ^ 1, packet);
            }
            match self.sockets.get(&id).and_then(|socket| socket.outbox.front()) {
                Some(&(due_ms, _)) if due_ms > now_ms => self.sending.extend([(due_ms, id)]),
                Some(_) => self.blocked.extend([id]),
                None => self.forget_if_finished(id),
            }
        }
    }

    pub fn hold(&mut self, link: Link) {
        let sockets = self.sockets.values_mut().filter(|socket| socket.link == link);
        sockets.for_each(|socket| socket.is_held = true);
    }

    /// Ends every cut, hold and delay on the links that `is_wanted` chooses.
    pub fn mend(&mut self, is_wanted: impl Fn(Link) -> bool) {
        self.cuts.retain(|link| !is_wanted(*link));
        self.delays_ms.retain(|link, _| !is_wanted(*link));
        let sockets = self.sockets.values_mut().filter(|socket| is_wanted(socket.link));
        sockets.for_each(|socket| socket.is_held = false);
        self.retry_blocked();
    }

    fn retry_blocked(&mut self) {
        self.sending.extend(std::mem::take(&mut self.blocked).into_iter().map(|id| (0, id)));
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
        self.retry_blocked();
    }

    /// Breaks every connection of a machine, as a proxy that restarts does.
    pub fn reset_connections(&mut self, machine: NodeId) {
        for id in self.sockets_on(machine) {
            self.receive(id, Packet::Reset);
            self.send(id, Packet::Reset);
        }
    }

    fn sockets_on(&self, machine: NodeId) -> Vec<SocketId> {
        let sockets = self.sockets.iter().filter(|(_, socket)| socket.link.0 == machine);
        sockets.map(|(id, _)| *id).collect()
    }

    fn dial(&mut self, from: NodeId, to: NodeId, port: u16) -> SocketId {
        let id = self.next_socket;
        self.next_socket += 2;
        self.sockets.insert(id, Socket { link: (from, to), ..Socket::default() });
        self.sockets
            .insert(id + 1, Socket { link: (to, from), is_closed: true, ..Socket::default() });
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
        let bound_ms = self.delays_ms.get(&socket.link).copied().unwrap_or(jitter_bound_ms);
        let due_ms = self.now_ms + 1 + self.entropy.below(bound_ms);
        if socket.outbox.is_empty() {
            self.sending.insert((due_ms, id));
        }
        socket.outbox.push_back((due_ms, packet));
    }

    fn take_arrival(&mut self, id: SocketId) -> Option<Packet> {
        let socket = self.sockets.get_mut(&id)?;
        let link @ (_, to) = socket.link;
        if socket.is_held || self.cuts.contains(&link) || self.unpowered.contains(&to) {
            return None;
        }
        socket.outbox.pop_front_if(|(due_ms, _)| *due_ms <= self.now_ms).map(|(_, packet)| packet)
    }

    fn receive(&mut self, id: SocketId, packet: Packet) {
        let Some(socket) = self.sockets.get_mut(&id) else { return };
        match packet {
            Packet::Open { port } => {
                let Some(backlog) = self.listeners.get_mut(&(socket.link.0, port)) else {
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
