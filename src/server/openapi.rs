//! The OpenAPI document: the routes' own declarations, plus what they all share.

use bytes::Bytes;
use serde_json::{Value, json};
use utoipa::OpenApi;

use crate::wire::Failure;

#[derive(OpenApi)]
#[openapi(components(schemas(Failure)))]
struct Shared;

pub fn document(routes: utoipa::openapi::OpenApi) -> Bytes {
    let mut document = json!(Shared::openapi().merge_from(routes));
    document["components"]["securitySchemes"] =
        json!({"token": {"type": "http", "scheme": "bearer"}});
    document["security"] = json!([{"token": []}]);

    let schema = json!({"$ref": "#/components/schemas/Failure"});
    let failure = |description| json!({"description": description, "content": {"application/json": {"schema": schema}}});
    for operation in values(&mut document["paths"]).flat_map(values) {
        // utoipa describes a body that may be left out as one that may be null. Generated clients
        // then send their own marker for "unset", and fail on it.
        if let Some(schema) = operation.pointer_mut("/requestBody/content/application~1json/schema")
            && let Some(named) = schema["oneOf"]
                .as_array()
                .and_then(|all| all.iter().find(|one| one["$ref"].is_string()))
        {
            *schema = named.clone();
        }
        operation["responses"]["4XX"] = failure("The request is refused.");
        operation["responses"]["5XX"] = failure("The cloud or the store failed.");
    }
    document.to_string().into()
}

fn values(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    object.as_object_mut().into_iter().flat_map(|fields| fields.values_mut())
}
