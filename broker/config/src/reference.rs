//! `docs/settings.md`, written from the tables.

use crate::unserved::FAMILIES;
use crate::{Effect, Key, Scope};

const INTRODUCTION: &str = include_str!("reference.md");

/// The settings reference, in Markdown.
pub fn reference_page() -> String {
    let mut page = INTRODUCTION.to_owned();
    for (scope, title) in [
        (Scope::Broker, "Broker settings"),
        (Scope::Topic, "Topic settings"),
        (Scope::Group, "Group settings"),
    ] {
        let mut keys: Vec<&Key> = scope.keys().iter().collect();
        keys.sort_by_key(|key| key.name);
        let (idle, effective): (Vec<&Key>, Vec<&Key>) =
            keys.iter().partition(|key| matches!(key.takes_effect, Effect::Never(_)));

        page += &format!("\n## {title}\n\n| Key | Default | Values | Takes effect | Meaning |\n");
        page += "|---|---|---|---|---|\n";
        for key in effective {
            let when = if key.takes_effect == Effect::AtRestart { "at restart" } else { "at once" };
            page += &format!("{} {when} | {} |\n", first_cells(key), key.documentation());
        }
        page += &format!("\n### {title} with no effect\n\n| Key | Default | Values | Meaning |\n");
        page += "|---|---|---|---|\n";
        for key in idle {
            page += &format!("{} {} |\n", first_cells(key), key.documentation());
        }
    }
    page += "\n## Kafka's other broker keys\n\n";
    page += "These draw a notice at start-up. Their values are neither checked nor kept.\n\n";
    page += "| Keys that start with | Why they have no effect |\n|---|---|\n";
    for (starts, effect) in FAMILIES {
        if let Effect::Never(reason) = effect {
            page += &format!("| `{}` | {reason} |\n", starts.join("`, `"));
        }
    }
    page
}

fn first_cells(key: &Key) -> String {
    let own = key.default.filter(|text| !text.is_empty()).map(|text| format!("`{text}`"));
    let default = match (key.fallback, own) {
        (Some((name, _)), Some(own)) => format!("`{name}`, else {own}"),
        (Some((name, _)), None) => format!("`{name}`"),
        (None, own) => own.unwrap_or_else(|| "unset".into()),
    };
    format!("| `{}` | {default} | {} |", key.name, key.valid.describe())
}
