//! Choosing topics or transactional ids by regular expression, in RE2's syntax. Matching takes linear time.

use klamm_protocol::{Failure, ResponseError};
use regex::bytes::{Regex, RegexBuilder};

/// The most that a compiled pattern, and its cache, may take. It also bounds the time per byte.
const LARGEST_PROGRAM_BYTES: usize = 1 << 20;

pub struct Pattern(Regex);

impl Pattern {
    pub fn compile(source: &str) -> Result<Self, Failure> {
        let plain = without_quoting(source);
        // Topic names are ASCII, and ASCII classes are far smaller. Only `\p` needs the others.
        let compiled = anchored(&plain, false).or_else(|_| anchored(&plain, true));
        compiled.map(Self).map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            let message = format!("the pattern {source:?} is refused: {cause}; use RE2's syntax");
            Failure::new(ResponseError::InvalidRegularExpression, message)
        })
    }

    /// Whether it matches the whole name.
    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name.as_bytes())
    }
}

fn anchored(source: &str, is_unicode: bool) -> Result<Regex, regex::Error> {
    let build = |source: &str| {
        RegexBuilder::new(source)
            .unicode(is_unicode)
            .size_limit(LARGEST_PROGRAM_BYTES)
            .dfa_size_limit(LARGEST_PROGRAM_BYTES)
            .build()
    };
    // By itself first, or `a)(b` would pass.
    build(source)?;
    build(&format!("^(?:{source})$"))
}

/// Spells out `\Q...\E`, which Java's `Pattern.quote` writes, and which the regex crate lacks.
fn without_quoting(mut rest: &str) -> String {
    let mut plain = String::new();
    while let Some((before, escaped)) = rest.split_once('\\') {
        plain.push_str(before);
        if let Some(quoted) = escaped.strip_prefix('Q') {
            let (literal, after) = quoted.split_once("\\E").unwrap_or((quoted, ""));
            plain.push_str(&regex::escape(literal));
            rest = after;
        } else {
            let mut letters = escaped.chars();
            plain.push('\\');
            plain.extend(letters.next());
            rest = letters.as_str();
        }
    }
    plain + rest
}
