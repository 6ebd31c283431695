//! Kafka's own definitions of its messages, which its client jar holds as JSON. They drive the
//! codec, so the test shares no idea of the wire format with the broker.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::clients::kafka;
use crate::cluster::files_in;
use crate::process::Run;

/// A range in Kafka's notation: `3`, `3-7`, `3+` or `none`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(try_from = "Value")]
pub struct Versions {
    pub min: i16,
    pub max: i16,
}

impl Versions {
    pub fn contains(self, version: i16) -> bool {
        (self.min..=self.max).contains(&version)
    }

    pub fn within(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.min(other.max) }
    }
}

impl Default for Versions {
    fn default() -> Self {
        Self { min: 0, max: -1 }
    }
}

impl TryFrom<Value> for Versions {
    type Error = std::num::ParseIntError;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Ok(match (text.strip_suffix('+'), text.split_once('-')) {
            _ if text == "none" => Self::default(),
            (Some(min), _) => Self { min: min.parse()?, max: i16::MAX },
            (_, Some((min, max))) => Self { min: min.parse()?, max: max.parse()? },
            _ => Self { min: text.parse()?, max: text.parse()? },
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub versions: Option<Versions>,
    pub nullable_versions: Versions,
    pub tag: Option<u32>,
    pub tagged_versions: Versions,
    pub default: Value,
    pub fields: Vec<Field>,
}

impl Field {
    pub fn exists_in(&self, version: i16) -> bool {
        self.versions.unwrap_or(self.tagged_versions).contains(version)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Message {
    pub api_key: i16,
    pub valid_versions: Versions,
    pub flexible_versions: Versions,
    pub fields: Vec<Field>,
    pub common_structs: Vec<Field>,
}

pub struct Api {
    pub request: Message,
    pub response: Message,
}

/// By name, such as `Produce`.
pub type Apis = BTreeMap<String, Api>;

pub fn load() -> Result<Apis> {
    let classpath = kafka::classpath()?;
    let jars = files_in(Path::new(classpath.trim_end_matches('*')), "jar")?;
    let jar = jars.iter().find(|jar| jar.to_string_lossy().contains("/kafka-clients-"));
    let folder = tempfile::tempdir()?;
    Command::new(kafka::newest_jdk().map_or("jar".into(), |home| home.join("bin/jar")))
        .current_dir(&folder)
        .arg("xf")
        .arg(jar.context("Kafka's client jar is missing")?)
        .arg("common/message")
        .text()?;
    let messages = folder.path().join("common/message");
    let read = |file: String| -> Result<Message> {
        let text = std::fs::read_to_string(messages.join(&file))?;
        let lines = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        serde_json::from_str(&lines.collect::<Vec<_>>().join("\n")).context(file)
    };
    let mut apis = Apis::new();
    for file in files_in(&messages, "json")? {
        if let Some(name) = file.file_name().and_then(|f| f.to_str()?.strip_suffix("Request.json"))
        {
            let request = read(format!("{name}Request.json"))?;
            let response = read(format!("{name}Response.json"))?;
            apis.insert(name.to_owned(), Api { request, response });
        }
    }
    Ok(apis)
}
