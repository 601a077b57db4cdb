//! Reads a `spec` into its type, with errors that name the field and quote no value.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

use crate::domain::text::excerpt;

pub fn parse<Spec: DeserializeOwned>(raw: &Value) -> Result<Spec, String> {
    if raw.is_null() {
        return Err("spec is missing; add it".to_owned());
    }
    let spec = without_nulls(raw);
    serde_path_to_error::deserialize(&spec).map_err(|error| {
        let path = format!("spec.{}", error.path());
        let cause = excerpt(&without_strings(&error.inner().to_string()));
        let fix = if needs_quotes::<Spec>(spec.clone(), error.path()) {
            "; put it in quotes"
        } else {
            ""
        };
        format!("{}: {cause}{fix}", path.trim_end_matches('.'))
    })
}

/// Whether the number or truth value at `path` would be accepted as a string.
fn needs_quotes<Spec: DeserializeOwned>(mut spec: Value, path: &Path) -> bool {
    let value = path.iter().try_fold(&mut spec, |parent, segment| match segment {
        Segment::Seq { index } => parent.get_mut(index),
        Segment::Map { key } => parent.get_mut(key),
        Segment::Enum { .. } | Segment::Unknown => None,
    });
    let Some(value @ (Value::Number(_) | Value::Bool(_))) = value else { return false };
    *value = value.to_string().into();
    let again = serde_path_to_error::deserialize::<_, Spec>(&spec);
    again.err().is_none_or(|error| error.path().to_string() != path.to_string())
}

/// Serde quotes a string that it did not expect, and that can be a pasted private key.
fn without_strings(message: &str) -> String {
    match message.split_once('"').zip(message.rsplit_once('"')) {
        Some(((before, _), (_, after))) => format!("{}{after}", before.trim_end()),
        None => message.to_owned(),
    }
}

/// A section whose lines are all commented out reads as null, and means its default.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name.clone(), without_nulls(value)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}
