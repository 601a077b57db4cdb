//! Reading a list to its end, or not at all.
//!
//! Only the marker is taken from a `next` link. The link's scheme, host and path are often wrong
//! behind a proxy, and following it could send the token elsewhere.

use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::call::{Call, Error};
use super::session::Session;

/// Asked for wherever a service takes a limit. Services may give fewer.
pub const PAGE_SIZE: &str = "1000";
const MAX_PAGES: usize = 1000;
const MAX_ITEMS: usize = 100_000;
const MAX_RESTARTS: usize = 3;

impl Session {
    /// Every item under `key`, all of which must be readable.
    pub async fn list<T: DeserializeOwned>(&self, call: &Call, key: &str) -> Result<Vec<T>, Error> {
        self.list_with(call, key, |item| call.decode_value(item, key)).await
    }

    /// Every item under `key`, decoded page by page so that only one page is held as JSON.
    pub async fn list_with<T>(
        &self,
        call: &Call,
        key: &str,
        decode: impl Fn(Value) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        for _ in 0..=MAX_RESTARTS {
            if let Some(items) = self.read_pages(call, key, &decode).await? {
                return Ok(items);
            }
        }
        Err(call.unavailable("refused its own paging marker on every try"))
    }

    /// `None` if a marker's item was deleted between two pages.
    async fn read_pages<T>(
        &self,
        first: &Call,
        key: &str,
        decode: &impl Fn(Value) -> Result<T, Error>,
    ) -> Result<Option<Vec<T>>, Error> {
        let (mut items, mut ids, mut markers) = (Vec::new(), HashSet::new(), HashSet::new());
        let mut call = first.clone();
        while markers.len() < MAX_PAGES && items.len() <= MAX_ITEMS {
            let mut page = match self.send(&call).await {
                Err(error) if !markers.is_empty() && (error.is(400) || error.is(404)) => {
                    return Ok(None);
                }
                reply => call.json(&reply?)?,
            };
            let next = next_marker(&page, key).map_err(|fault| call.unavailable(fault))?;
            let records = page.get_mut(key).map(Value::take).unwrap_or_default();
            for record in call.decode_value::<Vec<Value>>(records, key)? {
                if record["id"].as_str().is_none_or(|id| ids.insert(id.to_owned())) {
                    items.push(decode(record)?);
                }
            }
            let Some(marker) = next else { return Ok(Some(items)) };
            call = first.clone().query("marker", &marker);
            if !markers.insert(marker) {
                return Err(call.unavailable("ignores the paging marker, so its list has no end"));
            }
        }
        Err(call.unavailable(&format!("lists over {MAX_ITEMS} items or {MAX_PAGES} pages")))
    }
}

fn next_marker(page: &Value, key: &str) -> Result<Option<String>, &'static str> {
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
    let marker = url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "marker");
    marker.map(|(_, marker)| Some(marker.into_owned())).ok_or("gave a next link with no marker")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_services_link_gives_its_marker() {
        let previous = json!({"rel": "previous", "href": "http://n/?marker=p"});
        for page in [
            json!({"next": "/v2/images?limit=2&marker=a%20b"}),
            json!({"links": {"next": "ftp://elsewhere.example/v3/xs?marker=a+b"}}),
            json!({"xs_links": [previous, {"rel": "next", "href": "http://n/?marker=a%20b"}]}),
        ] {
            assert_eq!(next_marker(&page, "xs"), Ok(Some("a b".into())), "{page}");
        }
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
