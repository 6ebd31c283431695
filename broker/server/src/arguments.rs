//! The command line, and the settings that it names.

use std::path::PathBuf;

use anyhow::anyhow;
use klamm_config::{BrokerConfig, Notice};

/// A Kafka-compatible broker that has every write on disk before it acknowledges it.
#[derive(clap::Parser)]
#[command(version, after_help = "RUST_LOG sets what is logged, such as RUST_LOG=klamm_node=debug.")]
pub struct Arguments {
    /// A Kafka server.properties. With none: one node on 127.0.0.1:9092, with data in ./klamm-data
    file: Option<PathBuf>,

    /// A setting that wins over the file. May be repeated
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,

    /// Run a lone controller on this address, for brokers to name in zookeeper.connect
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "file")]
    controller: Option<String>,
}

impl Arguments {
    pub fn load(&self) -> anyhow::Result<(BrokerConfig, Vec<Notice>)> {
        Ok(match (&self.controller, &self.file) {
            (Some(address), _) => BrokerConfig::lone_controller(address, &self.overrides)?,
            (None, None) => BrokerConfig::load("", "", &self.overrides)?,
            (None, Some(file)) => {
                let name = file.display().to_string();
                let text = std::fs::read(file).map_err(|error| {
                    anyhow!("cannot read {name}: {error}; name a server.properties, or no file")
                })?;
                BrokerConfig::load(text, &name, &self.overrides)?
            }
        })
    }
}
