//! Lists that are serialized once, when they change, rather than on each request.

use std::io::Write;
use std::ops::Range;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

use crate::domain::text::fingerprint;

/// A JSON reply.
#[derive(Clone, Debug)]
pub struct Body {
    pub json: Bytes,
    /// Equal for equal content, on every replica and after a restart.
    pub version: String,
    gzip: Option<Bytes>,
}

impl Body {
    pub fn of(value: &impl Serialize) -> Self {
        let mut json = Vec::new();
        append_json(&mut json, value);
        Self { version: fingerprint([&json]), json: json.into(), gzip: None }
    }

    pub fn gzip(&self) -> Bytes {
        self.gzip.clone().unwrap_or_else(|| compress(&self.json, Compression::fast()))
    }
}

/// Items with their JSON array.
#[derive(Debug)]
pub struct Listing<T> {
    items: Vec<T>,
    /// Where each item is in the body.
    spans: Vec<Range<usize>>,
    body: Body,
}

impl<T> Listing<T> {
    pub(super) fn new<Wire: Serialize>(items: Vec<T>, to_wire: impl Fn(&T) -> Wire) -> Self {
        let mut spans = Vec::with_capacity(items.len());
        let json = array(&items, |json, item| {
            let start = json.len();
            append_json(json, &to_wire(item));
            spans.push(start..json.len());
        });
        let gzip = Some(compress(&json, Compression::default()));
        Self { items, spans, body: Body { version: fingerprint([&json]), json, gzip } }
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// The array of every item.
    pub fn body(&self) -> Body {
        self.body.clone()
    }

    /// The array of the items that are `wanted`, cut from the whole.
    pub fn filtered(&self, wanted: impl Fn(&T) -> bool) -> Body {
        let chosen: Vec<u8> = self.items.iter().map(|item| wanted(item).into()).collect();
        if !chosen.contains(&0) {
            return self.body();
        }
        let spans = self.spans.iter().zip(&chosen).filter(|(_, chosen)| **chosen == 1);
        let json = array(spans, |json, (span, _)| json.extend(&self.body.json[span.clone()]));
        Body { json, version: fingerprint([self.body.version.as_bytes(), &chosen]), gzip: None }
    }
}

fn array<I: IntoIterator>(items: I, mut append: impl FnMut(&mut Vec<u8>, I::Item)) -> Bytes {
    let mut json = vec![b'['];
    for item in items {
        if json.len() > 1 {
            json.push(b',');
        }
        append(&mut json, item);
    }
    json.push(b']');
    json.into()
}

fn append_json(json: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(json, value).expect("wire types have only string keys");
}

fn compress(json: &[u8], level: Compression) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), level);
    encoder.write_all(json).and_then(|()| encoder.finish()).expect("memory takes any write").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filtered_body_is_the_array_of_the_chosen_items_with_its_own_version() {
        let listing = Listing::new(vec![1, 20, 3], |number| *number);
        let odd = listing.filtered(|number| number % 2 == 1);
        assert_eq!(odd.json, "[1,3]");
        assert_eq!(listing.filtered(|_| false).json, "[]");
        assert_ne!(odd.version, listing.body().version);
        assert_eq!(listing.filtered(|_| true).version, listing.body().version);
    }
}
