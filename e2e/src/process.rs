//! Child processes that have a deadline and never outlive their owner.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::wait;

/// The deadline of a command that names none. It leaves room for a first download or build.
const DEADLINE: Duration = Duration::from_secs(300);

/// A command whose process Linux kills when the thread that spawned it ends, so that even a run
/// that is itself killed leaves nothing behind.
pub fn tethered(program: impl AsRef<OsStr>) -> Command {
    if cfg!(target_os = "linux") {
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL"]).arg(program);
        command
    } else {
        Command::new(program)
    }
}

/// A running process, which is killed when this is dropped.
pub struct Process {
    pub child: Child,
    name: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let name = command_line(command);
        let child = command.spawn();
        let child = child.with_context(|| format!("cannot start `{name}`; is it installed?"))?;
        Ok(Self { child, name })
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => anyhow::bail!("`{}` ended by itself, with {status}", self.name),
            None => Ok(()),
        }
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        // This also guards against an id that was reaped, and so may be another process's by now.
        self.ensure_running()?;
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub fn wait(&mut self, timeout: Duration) -> Result<ExitStatus> {
        wait::until(&format!("`{}` ends", self.name), timeout, || {
            self.child.try_wait()?.context("it is still running")
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the process is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A process that answers with lines, and keeps deadlines of its own.
pub struct Dialogue {
    pub process: Process,
    orders: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Dialogue {
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut process = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let orders = process.child.stdin.take().expect("it is piped");
        let replies = BufReader::new(process.child.stdout.take().expect("it is piped"));
        Ok(Self { process, orders, replies })
    }

    pub fn ask(&mut self, order: &str) -> Result<String> {
        writeln!(self.orders, "{order}")?;
        self.listen()
    }

    pub fn listen(&mut self) -> Result<String> {
        let mut line = String::new();
        let has_ended = self.replies.read_line(&mut line)? == 0;
        ensure!(!has_ended, "`{}` failed, as it says above", self.process.name);
        Ok(line.trim_end().to_owned())
    }
}

/// What a command left behind.
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end.
pub trait Run {
    /// Fails only if the command cannot start or misses the deadline.
    fn finish(&mut self, input: &str, deadline: Duration) -> Result<Finished>;

    /// Gives the standard output of a command that must succeed.
    fn feed(&mut self, input: &str) -> Result<String>;

    /// [`Run::feed`] with no input.
    fn text(&mut self) -> Result<String> {
        self.feed("")
    }
}

impl Run for Command {
    fn finish(&mut self, input: &str, deadline: Duration) -> Result<Finished> {
        // Files, unlike pipes, never fill up, so no thread has to drain them.
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        self.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let status = Process::spawn(self)?.wait(deadline);
        let (stdout, stderr) = (written_to(stdout)?, written_to(stderr)?);
        let status = status.with_context(|| last_words(&stdout, &stderr))?;
        Ok(Finished { status, stdout, stderr })
    }

    fn feed(&mut self, input: &str) -> Result<String> {
        let Finished { status, stdout, stderr } = self.finish(input, DEADLINE)?;
        ensure!(
            status.success(),
            "`{}` ended with {status}; {}",
            command_line(self),
            last_words(&stdout, &stderr)
        );
        Ok(stdout)
    }
}

/// The last `count` lines of `text`.
pub fn tail(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

fn last_words(stdout: &str, stderr: &str) -> String {
    format!("its last output was:\n{}\n{}", tail(stdout, 10), tail(stderr, 30))
}

fn written_to(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn command_line(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
}
