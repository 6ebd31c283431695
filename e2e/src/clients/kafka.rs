//! Apache Kafka's server, tools and Java client, through the script `kafka/kafka`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result};

use super::built_once;
use super::franz::Stored;
use crate::cluster::files_in;
use crate::paths;
use crate::process::{Run, tethered};

/// Runs `kafka-NAME.sh`, or the server, on the newest JDK.
pub fn tool(name: &str) -> Command {
    let mut command = tethered(paths::repository().join("e2e/kafka/kafka"));
    command.envs(newest_jdk().map(|home| ("JAVA_HOME", home))).arg(name);
    command
}

/// Runs `clients/java/JavaClient.java`.
pub fn java_client() -> Result<Command> {
    java_program("JavaClient")
}

/// Runs a class of `clients/java`.
pub fn java_program(class: &str) -> Result<Command> {
    let mut command = tool("class");
    command.env("CLASSPATH", java_classes()?).arg(class);
    Ok(command)
}

/// Downloads Kafka if need be, and compiles the Java programs against it.
pub fn java_classes() -> Result<PathBuf> {
    static BUILT: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    built_once(&BUILT, || {
        let classes = paths::built().join("java");
        let sources = files_in(&paths::repository().join("e2e/clients/java"), "java")?;
        compile(&sources, &classpath()?, &classes)?;
        Ok(classes)
    })
}

/// Runs `javac`, with its warnings as errors.
pub fn compile(sources: &[PathBuf], classpath: &str, classes: &Path) -> Result<()> {
    Command::new(jdk_program("javac"))
        .args(["-J-XX:+UseSerialGC", "-J-XX:TieredStopAtLevel=1"])
        // Kafka's jars name optional jars that are absent, and one holds an annotation processor.
        .args(["-Xlint:all,-path", "-proc:none", "-Werror", "-cp", classpath, "-d"])
        .arg(classes)
        .args(sources)
        .text()
        .map(drop)
        .context("cannot compile Java, which needs a JDK of version 17 or later")
}

/// `java` or `javac` of the newest JDK.
pub fn jdk_program(name: &str) -> PathBuf {
    newest_jdk().map_or(name.into(), |home| home.join("bin").join(name))
}

/// Downloads Kafka if need be.
pub fn classpath() -> Result<String> {
    let output = tool("classpath").text();
    Ok(output.context("cannot fetch Apache Kafka, which needs Maven and Java")?.trim().to_owned())
}

/// The newest among `JAVA_HOME` and the system's JDKs. With none, the `PATH` decides.
pub fn newest_jdk() -> Option<PathBuf> {
    let installed = fs::read_dir("/usr/lib/jvm").into_iter().flatten().flatten();
    installed
        .map(|entry| entry.path())
        .chain(std::env::var_os("JAVA_HOME").map(PathBuf::from))
        .filter(|home| home.join("bin/javac").exists())
        .max_by_key(|home| jdk_version(home))
}

/// The major version of the JDK at `home`.
pub fn jdk_version(home: &Path) -> Option<u32> {
    let release = fs::read_to_string(home.join("release")).ok()?;
    let version = release.lines().find_map(|line| line.strip_prefix("JAVA_VERSION=\""))?;
    version.split(['.', '"', '-']).next()?.parse().ok()
}

/// What Kafka's DumpLogSegments finds in one broker's segments of a topic.
pub fn dump_segments(segments: &[PathBuf]) -> Result<Vec<Stored>> {
    let files: Vec<_> = segments.iter().map(|path| path.to_string_lossy()).collect();
    parse_dump(&tool("dump-log").args(["--print-data-log", "--files", &files.join(",")]).text()?)
}

/// The tool exits with 0 whatever it finds, so every line must be one that a sound log yields.
fn parse_dump(output: &str) -> Result<Vec<Stored>> {
    let (mut partition, mut codec, mut records) = (0, "", Vec::new());
    for line in output.lines() {
        let field = |name| line.split_once(name)?.1.split(' ').next();
        let mut understand = || {
            if let Some(file) = line.strip_prefix("Dumping ") {
                partition = Path::new(file).parent()?.to_str()?.rsplit_once('-')?.1.parse().ok()?;
            } else if line.starts_with("baseOffset: ") && field("isvalid: ")? == "true" {
                codec = field("compresscodec: ")?;
            } else if !line.starts_with("Log starting offset: ") {
                let offset = field("| offset: ")?.parse().ok()?;
                let value = line.split_once(" payload: ")?.1.to_owned();
                records.push(Stored { partition, offset, codec: codec.to_owned(), value });
            }
            Some(())
        };
        understand().with_context(|| format!("DumpLogSegments complains: {line}"))?;
    }
    Ok(records)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DUMP: &str = "Dumping /data/my-orders-3/00000000000000000000.log\n\
        Log starting offset: 0\n\
        baseOffset: 7 lastOffset: 7 count: 1 compresscodec: zstd crc: 1 isvalid: true\n\
        | offset: 7 CreateTime: 1 keySize: -1 headerKeys: [] payload: paid in full\n";

    #[test]
    fn a_dump_gives_its_records() {
        let paid =
            Stored { partition: 3, offset: 7, codec: "zstd".into(), value: "paid in full".into() };
        assert_eq!(parse_dump(DUMP).unwrap(), [paid]);
    }

    #[test]
    fn a_bad_checksum_or_a_torn_tail_is_an_error() {
        assert!(parse_dump(&DUMP.replace("isvalid: true", "isvalid: false")).is_err());
        assert!(parse_dump(&format!("{DUMP}Found 9 invalid bytes at the end of 0.log")).is_err());
    }
}
