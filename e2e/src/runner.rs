//! Runs scenarios as `cargo test` would, with its flags and its output.

use std::fmt;
use std::process::ExitCode;

use anyhow::Result;
pub use libtest_mimic::Trial;
use libtest_mimic::{Arguments, Completion};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// A filter and flags as for `cargo test`, such as `power --exact` or `--list`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    test_arguments: Vec<String>,
}

impl Options {
    pub fn arguments(&self) -> Arguments {
        let given = self.test_arguments.iter().map(String::as_str);
        Arguments::from_iter(std::iter::once("klamm-e2e").chain(given))
    }

    pub fn run(&self, trials: Vec<Trial>) -> ExitCode {
        libtest_mimic::run(&self.arguments(), trials).exit_code()
    }
}

/// The error of a scenario that this machine cannot run. It is skipped with this reason, except
/// that it fails when `CI` is set.
#[derive(Debug)]
pub struct Unavailable(pub String);

impl fmt::Display for Unavailable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}

pub fn trial(
    name: impl Into<String>,
    scenario: impl FnOnce() -> Result<()> + Send + 'static,
) -> Trial {
    Trial::ignorable_test(name, || match scenario() {
        Ok(()) => Ok(Completion::Completed),
        Err(error) => match error.downcast_ref::<Unavailable>() {
            Some(reason) if std::env::var_os("CI").is_none() => {
                Ok(Completion::ignored_with(reason))
            }
            _ => Err(format!("{error:#}").into()),
        },
    })
}
