//! Lists that are serialized once, when they change, rather than on each request.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use arc_swap::ArcSwap;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

use crate::domain::text::fingerprint;
use crate::support::background::Priority;

/// How many filtered bodies of one listing are kept compressed. Callers choose the filters.
const KEPT_FILTERS: usize = 8;
/// Compressing more than this would hold up the other connections of a thread.
const LARGEST_INLINE: usize = 4 << 10;

/// A JSON reply.
#[derive(Clone, Debug)]
pub struct Body {
    /// Equal for equal content, on every replica and after a restart.
    pub version: String,
    content: Content,
}

#[derive(Clone, Debug)]
enum Content {
    Plain(Bytes),
    Whole(Arc<Encoded>),
    /// The items whose flag is 1. They are cut from the whole only if that is needed.
    Part(Arc<Encoded>, Vec<u8>),
}

/// A listing, as it is sent.
#[derive(Debug)]
struct Encoded {
    json: Bytes,
    gzip: Bytes,
    version: String,
    /// Where each item is in `json`.
    spans: Vec<Range<usize>>,
    /// Compressed parts with their versions, newest first.
    recent: ArcSwap<Vec<(String, Bytes)>>,
}

impl Body {
    pub fn of(value: &impl Serialize) -> Self {
        let mut json = Vec::new();
        append_json(&mut json, value);
        Self { version: fingerprint([&json]), content: Content::Plain(json.into()) }
    }

    pub fn json(&self) -> Bytes {
        match &self.content {
            Content::Plain(json) => json.clone(),
            Content::Whole(whole) => whole.json.clone(),
            Content::Part(whole, chosen) => {
                let spans = whole
                    .spans
                    .iter()
                    .zip(chosen)
                    .filter(|(_, flag)| **flag == 1)
                    .map(|(span, _)| span.clone());
                let length = spans.clone().map(|span| span.len() + 1).sum();
                array(spans, length, |json, span| json.extend(&whole.json[span]))
            }
        }
    }

    pub async fn gzip(&self) -> Bytes {
        match &self.content {
            Content::Plain(json) => gzip(json.clone(), Priority::Normal).await,
            Content::Whole(whole) => whole.gzip.clone(),
            Content::Part(whole, _) => {
                if let Some((_, kept)) =
                    whole.recent.load().iter().find(|(version, _)| *version == self.version)
                {
                    return kept.clone();
                }
                let newest = (self.version.clone(), gzip(self.json(), Priority::Normal).await);
                whole.recent.rcu(|recent| {
                    let others = recent.iter().filter(|(version, _)| *version != self.version);
                    Vec::from_iter([&newest].into_iter().chain(others).take(KEPT_FILTERS).cloned())
                });
                newest.1
            }
        }
    }
}

/// Compresses quickly, and on another thread unless there is little to do.
pub async fn gzip(bytes: Bytes, priority: Priority) -> Bytes {
    match bytes.len() {
        ..=LARGEST_INLINE => compress(&bytes, Compression::fast()),
        _ => priority.compute(move || compress(&bytes, Compression::fast())).await,
    }
}

/// Items with their JSON array.
#[derive(Debug)]
pub struct Listing<T> {
    items: Vec<T>,
    encoded: Arc<Encoded>,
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
        let (gzip, version) = (compress(&json, Compression::default()), fingerprint([&json]));
        Self {
            items,
            encoded: Arc::new(Encoded { json, gzip, version, spans, recent: ArcSwap::default() }),
        }
    }

    /// The same JSON, with less kept of each item.
    pub(super) fn map<U>(self, reduce: impl FnMut(&T) -> U) -> Listing<U> {
        Listing { items: self.items.iter().map(reduce).collect(), encoded: self.encoded }
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// About the memory that it takes, if its items hold all their text.
    pub(super) fn size(&self) -> usize {
        let Encoded { json, gzip, .. } = &*self.encoded;
        2 * json.len()
            + gzip.len()
            + self.items.len() * (size_of::<T>() + size_of::<Range<usize>>())
    }

    /// The array of every item.
    pub fn body(&self) -> Body {
        Body {
            version: self.encoded.version.clone(),
            content: Content::Whole(self.encoded.clone()),
        }
    }

    /// The array of the items that are `wanted`.
    pub fn filtered(&self, wanted: impl Fn(&T) -> bool) -> Body {
        let chosen: Vec<u8> = self.items.iter().map(|item| wanted(item).into()).collect();
        if !chosen.contains(&0) {
            return self.body();
        }
        let version = fingerprint([self.encoded.version.as_bytes(), &chosen]);
        Body { version, content: Content::Part(self.encoded.clone(), chosen) }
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
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_filtered_body_is_the_array_of_the_chosen_items_with_its_own_version() {
        let listing = Listing::new(vec![1, 20, 3], |number| *number);
        let odd = listing.filtered(|number| number % 2 == 1);
        assert_eq!(odd.json(), "[1,3]");
        assert_eq!(listing.filtered(|_| false).json(), "[]");
        assert_ne!(odd.version, listing.body().version);
        assert_eq!(listing.filtered(|_| true).version, listing.body().version);
    }

    #[test]
    fn only_the_latest_filters_stay_compressed() {
        let listing = Listing::new((0..100).collect(), |number| *number);
        let only =
            |wanted| listing.filtered(|number| *number == wanted).gzip().now_or_never().unwrap();
        let all: Vec<Bytes> = (0..100).map(only).collect();
        assert_eq!(listing.encoded.recent.load().len(), KEPT_FILTERS);
        assert_eq!(only(99).as_ptr(), all[99].as_ptr());
        assert!(only(0) == all[0] && only(0) != all[99]);
    }
}
