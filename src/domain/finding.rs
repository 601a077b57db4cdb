//! What `regiond check` reports.

use serde::Serialize;

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Ok,
    Warning,
    Error,
}

/// The outcome of one check.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub check: &'static str,
    /// For a warning or an error, the cause and its fix.
    pub message: String,
}

impl Severity {
    pub fn of(self, check: &'static str, message: impl ToString) -> Finding {
        Finding { severity: self, check, message: message.to_string() }
    }
}
