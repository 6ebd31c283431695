//! What the witnesses print. They all append to one file, a write for each line, so its order is
//! that of real time: an intent comes before its request, and an outcome after its reply.

use klamm_checker::{Outcome, Place};

#[derive(Debug, PartialEq)]
pub enum Event<'a> {
    Sent {
        value: &'a str,
        producer: &'a str,
        transaction: Option<&'a str>,
    },
    Acknowledged {
        value: &'a str,
        place: Place,
    },
    Transaction {
        name: &'a str,
        outcome: Outcome,
    },
    /// By the client's `read_committed` group.
    Consumed {
        client: &'a str,
        value: &'a str,
        place: Place,
    },
    /// The client is about to commit this offset for its group.
    Saving {
        client: &'a str,
        place: Place,
    },
    /// `may_recur` if an earlier attempt timed out, and so may yet arrive.
    Saved {
        client: &'a str,
        place: Place,
        may_recur: bool,
    },
    /// What the coordinator gave as the group's offset.
    GroupOffset {
        client: &'a str,
        place: Place,
    },
    Latest(Place),
    /// The client's producers have stopped, and left no transaction undecided.
    Finished {
        client: &'a str,
    },
}

impl<'a> Event<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let words: Vec<_> = line.split(' ').collect();
        let place = || {
            let [partition, offset] = words.last_chunk()?;
            Some(Place { partition: partition.parse().ok()?, offset: offset.parse().ok()? })
        };
        Some(match words[..] {
            ["sent", value, producer] => Self::Sent { value, producer, transaction: None },
            ["sent", value, producer, name] => {
                Self::Sent { value, producer, transaction: Some(name) }
            }
            ["acknowledged", value, _, _] => Self::Acknowledged { value, place: place()? },
            ["committing", name] => Self::Transaction { name, outcome: Outcome::Unknown },
            ["committed", name] => Self::Transaction { name, outcome: Outcome::Committed },
            ["aborted", name] => Self::Transaction { name, outcome: Outcome::Aborted },
            ["consumed", client, value, _, _] => Self::Consumed { client, value, place: place()? },
            ["saving", client, _, _] => Self::Saving { client, place: place()? },
            [word @ ("saved" | "saved-slowly"), client, _, _] => {
                Self::Saved { client, place: place()?, may_recur: word != "saved" }
            }
            ["group-offset", client, _, _] => Self::GroupOffset { client, place: place()? },
            ["latest", _, _] => Self::Latest(place()?),
            ["finished", client] => Self::Finished { client },
            _ => return None,
        })
    }
}
