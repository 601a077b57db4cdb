//! Living beside a later release, whose records and replies can hold more than this one knows.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A value, or one that this release cannot read.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Known<T> {
    Yes(T),
    No(IgnoredAny),
}

impl<T> From<Known<T>> for Option<T> {
    fn from(known: Known<T>) -> Self {
        match known {
            Known::Yes(value) => Some(value),
            Known::No(_) => None,
        }
    }
}

/// For `deserialize_with`: passes over a value that cannot be read.
pub fn known<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
) -> Result<Option<T>, D::Error> {
    Known::deserialize(from).map(Option::from)
}

/// For `deserialize_with`: passes over the items of a list that cannot be read.
pub fn known_items<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    Ok(Vec::<Known<T>>::deserialize(from)?.into_iter().filter_map(Option::from).collect())
}

/// Copies into `next` the fields of `stored` that were lost on reading it as `understood`.
///
/// An item of a list keeps its own for as long as it is otherwise unchanged.
pub fn keep_unknown_fields(stored: &Value, understood: &Value, next: &mut Value) {
    match (stored, understood, next) {
        (Value::Object(stored), Value::Object(understood), Value::Object(next)) => {
            for (name, value) in stored {
                match (understood.get(name), next.get_mut(name)) {
                    (Some(understood), Some(next)) => keep_unknown_fields(value, understood, next),
                    (None, None) => drop(next.insert(name.clone(), value.clone())),
                    _ => {}
                }
            }
        }
        (Value::Array(stored), Value::Array(understood), Value::Array(next)) => {
            for item in next {
                if let Some((whole, _)) = stored.iter().zip(understood).find(|it| it.1 == item) {
                    item.clone_from(whole);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_fields_survive_at_any_depth_and_known_ones_can_still_be_removed() {
        let stored = json!({
            "new": 1, "dropped": 2, "nested": {"a": 1, "new": 3},
            "list": [{"id": "x", "new": 4}, {"id": "y", "new": 5}],
        });
        let understood =
            json!({"dropped": 2, "nested": {"a": 1}, "list": [{"id": "x"}, {"id": "y"}]});
        let mut next = json!({"nested": {"a": 9}, "list": [{"id": "y"}, {"id": "z"}]});
        keep_unknown_fields(&stored, &understood, &mut next);
        let expected = json!({"new": 1, "nested": {"a": 9, "new": 3}, "list": [{"id": "y", "new": 5}, {"id": "z"}]});
        assert_eq!(next, expected);
    }
}
