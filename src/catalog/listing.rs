//! Lists that are serialized once, when they change, rather than on each request.

use std::collections::VecDeque;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use parking_lot::Mutex;
use serde::Serialize;

use crate::domain::text::fingerprint;

/// How many filtered bodies of one listing are kept compressed. Callers choose the filters.
const KEPT_FILTERS: usize = 8;

/// A JSON reply.
#[derive(Clone, Debug)]
pub struct Body {
    pub json: Bytes,
    /// Equal for equal content, on every replica and after a restart.
    pub version: String,
    gzip: Gzip,
}

/// Where a body's compressed form comes from.
#[derive(Clone, Debug)]
enum Gzip {
    Ready(Bytes),
    Recent(Arc<Recent>),
    Afresh,
}

/// Compressed bodies with their versions, newest first.
type Recent = Mutex<VecDeque<(String, Bytes)>>;

impl Body {
    pub fn of(value: &impl Serialize) -> Self {
        let mut json = Vec::new();
        append_json(&mut json, value);
        Self { version: fingerprint([&json]), json: json.into(), gzip: Gzip::Afresh }
    }

    pub fn gzip(&self) -> Bytes {
        let afresh = || compress(&self.json, Compression::fast());
        let recent = match &self.gzip {
            Gzip::Ready(bytes) => return bytes.clone(),
            Gzip::Afresh => return afresh(),
            Gzip::Recent(recent) => || recent.lock(),
        };
        if let Some((_, bytes)) = recent().iter().find(|(version, _)| *version == self.version) {
            return bytes.clone();
        }
        let bytes = afresh();
        let mut recent = recent();
        recent.push_front((self.version.clone(), bytes.clone()));
        recent.truncate(KEPT_FILTERS);
        bytes
    }
}

/// Items with their JSON array.
#[derive(Debug)]
pub struct Listing<T> {
    items: Vec<T>,
    /// Where each item is in the body.
    spans: Vec<Range<usize>>,
    body: Body,
    recent: Arc<Recent>,
}

impl<T> Listing<T> {
    pub(super) fn new<Wire: Serialize>(mut items: Vec<T>, to_wire: impl Fn(&T) -> Wire) -> Self {
        items.shrink_to_fit();
        let mut spans = Vec::with_capacity(items.len());
        let json = array(&items, 0, |json, item| {
            let start = json.len();
            append_json(json, &to_wire(item));
            spans.push(start..json.len());
        });
        let gzip = Gzip::Ready(compress(&json, Compression::default()));
        let body = Body { version: fingerprint([&json]), json, gzip };
        Self { items, spans, body, recent: Arc::default() }
    }

    /// The same JSON, with less kept of each item.
    pub(super) fn map<U>(self, reduce: impl FnMut(&T) -> U) -> Listing<U> {
        let Self { items, spans, body, recent } = self;
        Listing { items: items.iter().map(reduce).collect(), spans, body, recent }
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
        let spans = self.spans.iter().zip(&chosen).filter(|it| *it.1 == 1).map(|it| it.0.clone());
        let length = spans.clone().map(|span| span.len() + 1).sum();
        Body {
            json: array(spans, length, |json, span| json.extend(&self.body.json[span])),
            version: fingerprint([self.body.version.as_bytes(), &chosen]),
            gzip: Gzip::Recent(self.recent.clone()),
        }
    }
}

/// `expected` is the length of the items, with a comma for each.
fn array<I: IntoIterator>(
    items: I,
    expected: usize,
    mut append: impl FnMut(&mut Vec<u8>, I::Item),
) -> Bytes {
    let mut json = Vec::with_capacity(expected + 1);
    json.push(b'[');
    for item in items {
        if json.len() > 1 {
            json.push(b',');
        }
        append(&mut json, item);
    }
    json.push(b']');
    json.into_boxed_slice().into()
}

fn append_json(json: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(json, value).expect("wire types have only string keys");
}

fn compress(json: &[u8], level: Compression) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), level);
    let bytes = encoder.write_all(json).and_then(|()| encoder.finish());
    bytes.expect("memory takes any write").into_boxed_slice().into()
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

    #[test]
    fn only_the_latest_filters_stay_compressed() {
        let listing = Listing::new((0..100).collect(), |number| *number);
        let only = |wanted| listing.filtered(|number| *number == wanted).gzip();
        let all: Vec<Bytes> = (0..100).map(only).collect();
        assert_eq!(listing.recent.lock().len(), KEPT_FILTERS);
        assert_eq!(only(99).as_ptr(), all[99].as_ptr());
        assert!(only(0) == all[0] && only(0) != all[99]);
    }
}
