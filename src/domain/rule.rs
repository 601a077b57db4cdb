//! Rules as data, so that deciding on an item and explaining the decision cannot drift apart.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::exclusion::{Reason, Rejection};

/// One condition that a policy `P` puts on an item `T`.
pub struct Rule<P, T> {
    pub name: &'static str,
    /// The reason given when it fails.
    pub reason: Reason,
    pub holds: fn(&P, &T) -> bool,
    /// States the item's side and the Region's. It is true whichever way the rule goes.
    pub facts: fn(&P, &T) -> String,
}

/// How one rule decided.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Ruling {
    /// The rule's name, for people.
    pub rule: String,
    pub passed: bool,
    /// What it looked at.
    pub detail: String,
}

impl Ruling {
    pub fn new(rule: &str, outcome: Result<String, Rejection>) -> Self {
        let passed = outcome.is_ok();
        Self { rule: rule.to_owned(), passed, detail: outcome.unwrap_or_else(|it| it.message) }
    }
}

/// The facts of a rule that looks for `value` in the list at `field`.
pub fn membership(value: &String, list: &[String], field: &str) -> String {
    match (list.is_empty(), list.contains(value)) {
        (true, _) => format!("{field} is not set"),
        (false, true) => format!("{value:?} is in {field}"),
        (false, false) => format!("{value:?} is not in {field}"),
    }
}

/// Fails with the first rule that does not hold.
pub fn enforce<P, T>(rules: &[Rule<P, T>], policy: &P, item: &T) -> Result<(), Rejection> {
    match rules.iter().find(|rule| !(rule.holds)(policy, item)) {
        Some(rule) => Err(rule.reason.because((rule.facts)(policy, item))),
        None => Ok(()),
    }
}

/// How every rule decides, past the first failure too.
pub fn explain<P, T>(rules: &[Rule<P, T>], policy: &P, item: &T) -> Vec<Ruling> {
    let ruling = |rule: &Rule<P, T>| Ruling {
        rule: rule.name.to_owned(),
        passed: (rule.holds)(policy, item),
        detail: (rule.facts)(policy, item),
    };
    rules.iter().map(ruling).collect()
}
