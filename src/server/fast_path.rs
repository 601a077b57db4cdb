//! The two listings that clients poll, served without the router.
//!
//! Routing, extractors and boxed middleware cost more than all the rest of such a request. This
//! only recognizes the path, and then calls the same steps as the router would, in the same order.

use axum::http::Method;
use axum::http::header::ORIGIN;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};

use super::listing::respond;
use super::observe::Observation;
use super::{App, Error, access, extract};
use crate::domain::access::{Caller, Role};

const FLAVORS: &str = "/api/v1/regions/{region}/flavors";
const IMAGES: &str = "/api/v1/regions/{region}/images";

/// `None` for a request that is the router's.
pub async fn answer(app: &App, request: &Parts) -> Option<Response> {
    let (head, uri) = (&request.headers, &request.uri);
    let (region, route) = match uri.path().strip_prefix("/api/v1/regions/")?.split_once('/')? {
        (region, "flavors") => (region, FLAVORS),
        (region, "images") => (region, IMAGES),
        _ => return None,
    };
    if request.method != Method::GET
        || region.is_empty()
        || region.contains('%')
        || head.contains_key(ORIGIN)
    {
        return None;
    }
    let list = async |caller: &Caller| -> Result<Response, Error> {
        caller.require(Role::Viewer)?;
        let listed = match route {
            FLAVORS => app.regions.flavors(caller, region, extract::query(uri)?)?,
            _ => app.regions.images(caller, region, extract::query(uri)?)?,
        };
        Ok(respond(head, listed).await)
    };
    let observation = Observation::start(&Method::GET, route.into(), head);
    let response = observation.cover(async {
        match access::identify(app, head).await {
            Ok(caller) => access::name_caller(list(&caller).await.into_response(), caller.name),
            Err(error) => error.into_response(),
        }
    });
    Some(observation.finish(&app.metrics, response.await))
}
