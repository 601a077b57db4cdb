//! An image's properties, in a third of the memory of a map. A refresh holds those of every image.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Properties {
    /// Each name and then its value, in the order of the names.
    text: Box<str>,
    /// Where each name starts, where its value starts, and where that ends.
    places: Box<[[usize; 3]]>,
}

impl Properties {
    pub fn get(&self, name: &str) -> Option<&str> {
        let index = self.places.binary_search_by_key(&name, |place| self.at(place).0).ok()?;
        Some(self.at(&self.places[index]).1)
    }

    pub fn contains_key(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.places.iter().map(|place| self.at(place))
    }

    /// Replaces any earlier value.
    pub fn insert(&mut self, name: &str, value: &str) {
        let changed = self.iter().chain([(name, value)]).collect();
        *self = changed;
    }

    fn at(&self, &[name, value, end]: &[usize; 3]) -> (&str, &str) {
        (&self.text[name..value], &self.text[value..end])
    }
}

/// Of two values for one name, the later stands.
impl<'a> FromIterator<(&'a str, &'a str)> for Properties {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(pairs: I) -> Self {
        let mut sorted = BTreeMap::<&str, &str>::new();
        sorted.extend(pairs);
        let length = sorted.iter().map(|(name, value)| name.len() + value.len()).sum();
        let (mut text, mut places) =
            (String::with_capacity(length), Vec::with_capacity(sorted.len()));
        for (name, value) in sorted {
            let start = text.len();
            text.extend([name, value]);
            places.push([start, start + name.len(), text.len()]);
        }
        Self { text: text.into(), places: places.into() }
    }
}

impl Serialize for Properties {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Properties {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let map = BTreeMap::<String, String>::deserialize(deserializer)?;
        Ok(map.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_act_as_a_map_and_are_stored_as_one() {
        let mut properties = Properties::from_iter([("é", "1"), ("ab", ""), ("a", "b")]);
        properties.insert("é", "ü");
        let found = ["a", "ab", "é", "b", ""].map(|name| properties.get(name));
        assert_eq!(found, [Some("b"), Some(""), Some("ü"), None, None]);
        let stored = r#"{"a":"b","ab":"","é":"ü"}"#;
        assert_eq!(serde_json::to_string(&properties).unwrap(), stored);
        assert_eq!(serde_json::from_str::<Properties>(stored).unwrap(), properties);
    }
}
