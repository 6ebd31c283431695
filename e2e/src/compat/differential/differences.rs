//! Compares two servers' replies, less the deliberate differences in `compat/differences.yaml`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::telling::Reply;
use crate::paths;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deliberate {
    /// Words of `docs/compatibility.md` that tell users of it.
    stated: String,
    /// Lines as a failure prints them, in which `*` stands for any text.
    lines: Vec<String>,
}

pub fn load() -> Result<Vec<Deliberate>> {
    let read = |path| fs::read_to_string(paths::repository().join(path));
    let list: Vec<Deliberate> = serde_yaml::from_str(&read("e2e/compat/differences.yaml")?)?;
    let page = read("docs/compatibility.md")?.split_whitespace().collect::<Vec<_>>().join(" ");
    for Deliberate { stated, .. } in &list {
        ensure!(page.contains(stated), "docs/compatibility.md no longer says: {stated}");
    }
    Ok(list)
}

/// For each step and difference, the versions that show it.
#[derive(Default)]
pub struct Differences(BTreeMap<(usize, String), BTreeSet<i16>>);

impl Differences {
    pub fn add(&mut self, kafka: &Reply, klamm: &Reply, deliberate: &[Deliberate]) {
        for path in kafka.facts.keys().chain(klamm.facts.keys()) {
            let [wanted, found] =
                [kafka, klamm].map(|reply| reply.facts.get(path).map_or("absent", String::as_str));
            let line = format!("{} {path}: Kafka {wanted}, Klamm {found}", kafka.request);
            let mut patterns = deliberate.iter().flat_map(|difference| &difference.lines);
            if wanted != found && !patterns.any(|pattern| matches(pattern, &line)) {
                self.0.entry((kafka.step, line)).or_default().insert(kafka.version);
            }
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|((step, line), versions)| format!("step {step}: {line} in {versions:?}"))
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    text.strip_prefix(head).is_some_and(|rest| {
        (0..=rest.len()).any(|skipped| rest.get(skipped..).is_some_and(|rest| matches(tail, rest)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_listed_may_differ() {
        let reply = |facts: &[(&str, &str)]| Reply {
            step: 1,
            request: "Fetch".into(),
            version: 4,
            facts: facts.iter().map(|&(path, fact)| (path.into(), fact.into())).collect(),
        };
        let listed =
            Deliberate { stated: String::new(), lines: vec!["Fetch A[*]: *Klamm 2".into()] };
        let mut differences = Differences::default();
        differences.add(
            &reply(&[("A[0]", "1"), ("A[1]", "1"), ("B", "1")]),
            &reply(&[("A[0]", "2"), ("A[1]", "3"), ("B", "1"), ("C", "1")]),
            &[listed],
        );
        let wanted = [
            "step 1: Fetch A[1]: Kafka 1, Klamm 3 in {4}",
            "step 1: Fetch C: Kafka absent, Klamm 1 in {4}",
        ];
        assert_eq!(differences.lines().collect::<Vec<_>>(), wanted);
    }

    #[test]
    fn the_stories_can_be_read_and_every_deliberate_difference_is_documented() {
        assert!(!super::super::story::load().unwrap().is_empty());
        assert!(!load().unwrap().is_empty());
    }
}
