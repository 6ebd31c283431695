//! Builds and runs the folders of `compat/applications`. One with a `pom.xml` has libraries of its
//! own, and the others use Apache Kafka's.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::clients::kafka;
use crate::cluster::{Server, Site, files_in};
use crate::paths;
use crate::process::{Process, Run, tethered};
use crate::wait::{self, PATIENCE};

pub fn sources(name: &str) -> PathBuf {
    paths::repository().join("e2e/compat/applications").join(name)
}

fn built(name: &str) -> PathBuf {
    paths::built().join("applications").join(name)
}

pub fn fetch_libraries() -> Result<()> {
    for entry in sources("").read_dir()? {
        libraries(&entry?.file_name().to_string_lossy())?;
    }
    Ok(())
}

/// Their class path. Downloads them if need be.
fn libraries(name: &str) -> Result<String> {
    let (pom, jars) = (sources(name).join("pom.xml"), built(name).join("jars"));
    if !pom.exists() {
        return kafka::classpath();
    }
    // The copy is made last, so it marks a complete download for this very file.
    let copy = jars.join("pom.xml");
    if fs::read(&copy).ok() != Some(fs::read(&pom)?) {
        if jars.exists() {
            fs::remove_dir_all(&jars)?;
        }
        Command::new("mvn")
            .args(["-q", "-B", "dependency:copy-dependencies", "-f"])
            .arg(&pom)
            .arg(format!("-DoutputDirectory={}", jars.display()))
            .text()
            .with_context(|| format!("cannot fetch what {} lists", pom.display()))?;
        fs::copy(&pom, &copy)?;
    }
    Ok(format!("{}/*", jars.display()))
}

/// A compiled application.
pub struct Program {
    classpath: String,
    logs: PathBuf,
}

impl Program {
    pub fn build(site: &Site, name: &str) -> Result<Self> {
        let (libraries, classes) = (libraries(name)?, site.directory.join("classes"));
        let files = files_in(&sources(name), "java")?;
        if !files.is_empty() {
            kafka::compile(&files, &libraries, &classes)?;
        }
        let classpath = format!("{}:{}:{libraries}", classes.display(), sources(name).display());
        Ok(Self { classpath, logs: site.directory.clone() })
    }

    /// Runs `class`, with its output in `LABEL.log`.
    pub fn start(&self, label: &str, class: &str, arguments: &[&str]) -> Result<Running> {
        let logging = paths::repository().join("e2e/kafka/log4j2.properties");
        let mut java = tethered(kafka::jdk_program("java"));
        java.args(["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xmx512M"]);
        java.arg(format!("-Dlog4j2.configurationFile={}", logging.display()));
        java.args(["-cp", &self.classpath, class]).args(arguments);
        let log = self.logs.join(format!("{label}.log"));
        Ok(Running { process: Server::spawn(&mut java, &log)?, log })
    }
}

/// A JVM, which gets SIGKILL when this is dropped.
pub struct Running {
    pub process: Process,
    log: PathBuf,
}

impl Running {
    /// The rest of each whole line that it has printed and that starts with `prefix`.
    pub fn printed(&self, prefix: &str) -> Result<Vec<String>> {
        let log = fs::read_to_string(&self.log)?;
        let lines = log.rsplit_once('\n').unwrap_or_default().0.lines();
        Ok(lines.filter_map(|line| line.strip_prefix(prefix)).map(str::to_owned).collect())
    }

    /// As [`wait::until`], but gives up at once when the JVM has ended.
    pub fn wait_until<T>(
        &mut self,
        what: &str,
        mut probe: impl FnMut(&Self) -> Result<T>,
    ) -> Result<T> {
        wait::until(what, PATIENCE, || match self.process.ensure_running() {
            Ok(()) => probe(self).map(Ok),
            Err(death) => Ok(Err(death)),
        })?
    }
}
