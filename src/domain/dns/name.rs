//! A name that is safe in a zone file.

use std::fmt;
use std::str::FromStr;

use crate::domain::text::is_plain_name;

const LONGEST: usize = 253;

/// A host's name in lower case, with no dot at its end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(String);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_within(&self, domain: &Self) -> bool {
        self.0.strip_suffix(&domain.0).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }
}

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let is_valid = name.len() <= LONGEST && name.split('.').all(is_plain_name);
        is_valid.then_some(Self(name)).ok_or("give a DNS name, such as gpu.example.com")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
