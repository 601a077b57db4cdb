//! The line of each field of a manifest, for messages.

use std::collections::BTreeMap;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

/// The fields of a mapping or the items of a list, each with its line. Items are named by index.
#[derive(Clone, Debug, Default)]
pub struct Lines(BTreeMap<String, (u64, Self)>);

impl Lines {
    pub fn take(&mut self, name: &str) -> Option<(u64, Self)> {
        self.0.remove(name)
    }

    /// The line of the field that a message starts with, such as `spec.taints[0].key is empty`. For
    /// a field that is missing, it is the line of the section that should have it.
    pub fn of_message(&self, message: &str) -> Option<u64> {
        let path = message.split([' ', ':', ';']).next()?;
        let (mut lines, mut found) = (self, None);
        for name in path.split(['.', '[', ']']).filter(|name| !name.is_empty()) {
            let Some((line, inner)) = lines.0.get(name) else { break };
            (lines, found) = (inner, Some(*line));
        }
        found
    }
}

impl<'de> Deserialize<'de> for Lines {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

/// A scalar has no fields.
macro_rules! visit_scalars {
    ($($method:ident($($kind:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $kind)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Lines {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("any YAML")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, inner)) = map.next_entry::<Spanned<String>, Self>()? {
            self.0.insert(key.value, (key.referenced.line(), inner));
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.insert(self.0.len().to_string(), (item.referenced.line(), item.value));
        }
        Ok(self)
    }

    visit_scalars!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
        visit_bytes(&[u8])
    );
}
