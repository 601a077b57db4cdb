//! Reading a list to its end, or not at all.
//!
//! Only the marker, or the offset, is taken from a `next` link. The link's scheme, host and path are often wrong
//! behind a proxy, and following it could send the token elsewhere.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::future::join;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::call::{Call, Error, Reply};
use super::session::Session;
use crate::support::background;
use crate::support::bounded::json_weight;

/// Asked for wherever a service takes a limit. Services may give fewer.
pub const PAGE_SIZE: &str = "1000";
const MAX_PAGES: usize = 1000;
const MAX_ITEMS: usize = 100_000;
/// The memory that all the pages of a list may take once parsed.
const HEAVIEST_LIST: usize = 256 << 20;
const MAX_RESTARTS: usize = 3;
/// Parsing a longer page where requests are served would delay them.
const SHORT_PAGE: usize = 64 << 10;

/// Reads one item of the list under a key.
pub type Decoder<T> = fn(&Call, Value, &str) -> Result<T, Error>;

/// Slow work on one page's items, which is done while the next page is awaited.
pub type Preview<T> = Arc<dyn Fn(&[T]) + Send + Sync>;

/// The query parameter that leads to a page, and its value.
type Marker = (&'static str, String);

struct Page<T> {
    /// Each with its ID, if it has one.
    items: Vec<(Option<String>, T)>,
    next: Option<Marker>,
    weight: usize,
}

impl Session {
    /// Every item under `key`, all of which must be readable.
    pub async fn list<T>(&self, call: &Call, key: &str) -> Result<Vec<T>, Error>
    where
        T: DeserializeOwned + Send + 'static,
    {
        self.list_with(call, key, Call::decode_value).await
    }

    /// Every item under `key`, decoded page by page so that only one page is held as JSON.
    pub async fn list_with<T: Send + 'static>(
        &self,
        call: &Call,
        key: &str,
        decode: Decoder<T>,
    ) -> Result<Vec<T>, Error> {
        self.list_previewing(call, key, decode, None).await
    }

    /// As [`Session::list_with`], and shows `preview` each page but the last.
    pub async fn list_previewing<T: Send + 'static>(
        &self,
        call: &Call,
        key: &str,
        decode: Decoder<T>,
        preview: Option<Preview<T>>,
    ) -> Result<Vec<T>, Error> {
        for _ in 0..=MAX_RESTARTS {
            if let Some(items) = self.read_pages(call, key, decode, preview.as_ref()).await? {
                return Ok(items);
            }
        }
        Err(call.unavailable("refused its own paging marker on every try"))
    }

    /// `None` if a marker's item was deleted between two pages.
    async fn read_pages<T: Send + 'static>(
        &self,
        first: &Call,
        key: &str,
        decode: Decoder<T>,
        preview: Option<&Preview<T>>,
    ) -> Result<Option<Vec<T>>, Error> {
        let (mut items, mut ids, mut markers) = (Vec::new(), HashSet::new(), HashSet::new());
        let (mut call, mut weight) = (first.clone(), 0);
        let mut latest = Vec::new();
        while markers.len() < MAX_PAGES {
            let (reply, previewed) = join(self.send(&call), show(latest, preview.cloned())).await;
            items.extend(previewed);
            let reply = match reply {
                Err(error) if !markers.is_empty() && (error.is(400) || error.is(404)) => {
                    return Ok(None);
                }
                reply => reply?,
            };
            let (is_short, key) = (reply.body.len() <= SHORT_PAGE, key.to_owned());
            let parse = move || Page::parse(&call, &reply, &key, decode);
            let page = if is_short { parse() } else { background::compute(parse).await }?;

            let if_new =
                |(id, item): (Option<_>, T)| id.is_none_or(|id| ids.insert(id)).then_some(item);
            latest = page.items.into_iter().filter_map(if_new).collect();
            weight += page.weight;
            if items.len() + latest.len() > MAX_ITEMS || weight > HEAVIEST_LIST {
                let size = HEAVIEST_LIST >> 20;
                return Err(
                    first.unavailable(&format!("lists over {MAX_ITEMS} items or {size} MiB"))
                );
            }
            let Some(marker) = page.next else {
                items.extend(latest);
                return Ok(Some(items));
            };
            call = first.clone().query(marker.0, &marker.1);
            if !markers.insert(marker) {
                return Err(call.unavailable("ignores the paging marker, so its list has no end"));
            }
        }
        Err(first.unavailable(&format!("lists over {MAX_PAGES} pages")))
    }
}

async fn show<T: Send + 'static>(items: Vec<T>, preview: Option<Preview<T>>) -> Vec<T> {
    let Some(preview) = preview.filter(|_| !items.is_empty()) else { return items };
    background::compute(move || {
        preview(&items);
        items
    })
    .await
}

impl<T> Page<T> {
    /// Takes one record at a time, since a whole page takes eight times its length once parsed.
    fn parse(call: &Call, reply: &Reply, key: &str, decode: Decoder<T>) -> Result<Self, Error> {
        let unusable =
            || call.unavailable(&format!("gave a reply with no usable {key}; check the endpoint"));
        let Ok(mut fields) = call.outline::<BTreeMap<String, &RawValue>>(reply) else {
            return Err(call.json(reply).err().unwrap_or_else(unusable));
        };
        let records = fields.remove(key).and_then(|list| serde_json::from_str(list.get()).ok());
        let rest = fields.into_iter().map(|(name, text)| Ok((name, call.part(text)?)));
        let rest = rest.collect::<Result<Value, Error>>()?;
        let next = next_marker(&rest, key).map_err(|fault| call.unavailable(fault))?;
        let records: Vec<&RawValue> = records.ok_or_else(unusable)?;
        let item = |text: &RawValue| {
            let record = call.part(text)?;
            Ok((record["id"].as_str().map(str::to_owned), decode(call, record, key)?))
        };
        let items = records.into_iter().map(item).collect::<Result<_, Error>>()?;
        Ok(Self { items, next, weight: json_weight(&reply.body) })
    }
}

fn next_marker(page: &Value, key: &str) -> Result<Option<Marker>, &'static str> {
    let links = page[format!("{key}_links")].as_array().into_iter().flatten();
    let nova_style = links.filter(|link| link["rel"] == "next").map(|link| &link["href"]);
    let mut places = [&page["next"], &page["links"]["next"]].into_iter().chain(nova_style);
    let Some(link) = places.find_map(|link| link.as_str().filter(|link| !link.is_empty())) else {
        return match page["truncated"] == true {
            true => Err("cut its list short and gave no link to the rest"),
            false => Ok(None),
        };
    };
    let query = link.split_once('?').map_or("", |(_, query)| query);
    let marker = ["marker", "offset"].into_iter().find_map(|wanted| {
        let mut pairs = url::form_urlencoded::parse(query.as_bytes());
        pairs.find(|(name, _)| name == wanted).map(|(_, value)| (wanted, value.into_owned()))
    });
    marker.map(Some).ok_or("gave a next link with no marker")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::provider::openstack::client::call::Service;

    #[test]
    fn a_page_gives_its_items_and_its_marker_or_says_what_is_wrong() {
        let parse = |body: &'static str| {
            let (status, headers) = Default::default();
            let reply = Reply { status, headers, body: body.into() };
            Page::parse(&Service::Nova.get(&["xs"]), &reply, "xs", |_, record, _| Ok(record))
        };
        let page = parse(r#"{"xs": [{"id": "a"}, 7], "next": "/xs?marker=a"}"#).unwrap();
        assert_eq!(page.items, [(Some("a".to_owned()), json!({"id": "a"})), (None, json!(7))]);
        assert_eq!(page.next, Some(("marker", "a".to_owned())));
        for (body, fault) in [
            ("[]", "no usable xs"),
            ("{}", "no usable xs"),
            (r#"{"xs": {}}"#, "no usable xs"),
            (r#"{"xs": [1"#, "not JSON"),
            (r#"{"xs": [1e999]}"#, "not JSON"),
        ] {
            let error = crate::ports::CloudError::from(parse(body).err().unwrap()).to_string();
            assert!(error.contains(fault), "{body}: {error}");
        }
    }

    #[test]
    fn each_services_link_gives_its_marker() {
        let previous = json!({"rel": "previous", "href": "http://n/?marker=p"});
        for page in [
            json!({"next": "/v2/images?limit=2&marker=a%20b"}),
            json!({"links": {"next": "ftp://elsewhere.example/v3/xs?marker=a+b"}}),
            json!({"xs_links": [previous, {"rel": "next", "href": "http://n/?marker=a%20b"}]}),
        ] {
            assert_eq!(next_marker(&page, "xs"), Ok(Some(("marker", "a b".into()))), "{page}");
        }
        let barbican = json!({"next": "http://b/v1/secrets?limit=10&offset=20"});
        assert_eq!(next_marker(&barbican, "xs"), Ok(Some(("offset", "20".into()))));
        for last in [json!({"links": {"next": null}}), json!({"xs_links": [previous]}), json!([])] {
            assert_eq!(next_marker(&last, "xs"), Ok(None), "{last}");
        }
    }

    #[test]
    fn a_list_that_cannot_be_followed_is_an_error_rather_than_short() {
        for page in [json!({"next": "/v2/images?page=2"}), json!({"truncated": true})] {
            assert!(next_marker(&page, "xs").is_err(), "{page}");
        }
    }
}
