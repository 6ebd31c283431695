//! Every change to some objects, from one kubectl. Polling would miss some, and cost far more.

use std::fs::{self, File};
use std::io::Read;
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Deserializer, Value};
use tempfile::NamedTempFile;

use crate::process::Process;

pub struct Watch {
    process: Process,
    output: File,
    complaints: NamedTempFile,
    unparsed: Vec<u8>,
    changes: Vec<Change>,
}

/// The first ones give the objects as they were when the watch began.
#[derive(Deserialize)]
pub struct Change {
    #[serde(rename = "type")]
    kind: String,
    pub object: Value,
}

impl Change {
    pub fn is_deletion(&self) -> bool {
        self.kind == "DELETED"
    }
}

impl Watch {
    /// `get` is a `kubectl get` of one kind.
    pub fn start(mut get: Command) -> Result<Self> {
        let (output, complaints) = (NamedTempFile::new()?, NamedTempFile::new()?);
        get.args(["--watch", "--output-watch-events", "--output", "json"]);
        let process = Process::spawn(get.stdout(output.reopen()?).stderr(complaints.reopen()?))?;
        let output = output.into_file();
        Ok(Self { process, output, complaints, unparsed: Vec::new(), changes: Vec::new() })
    }

    /// All so far.
    pub fn changes(&mut self) -> Result<&[Change]> {
        let running = self.process.ensure_running();
        running.with_context(|| fs::read_to_string(&self.complaints).unwrap_or_default())?;
        self.output.read_to_end(&mut self.unparsed)?;
        let mut stream = Deserializer::from_slice(&self.unparsed).into_iter();
        for change in &mut stream {
            match change {
                Ok(change) => self.changes.push(change),
                Err(error) if error.is_eof() => break,
                Err(error) => return Err(error.into()),
            }
        }
        let parsed = stream.byte_offset();
        self.unparsed.drain(..parsed);
        Ok(&self.changes)
    }
}
