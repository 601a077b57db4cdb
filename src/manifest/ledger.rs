//! The stored form of a ledger: a `UsageLedger` resource, or a file that has the same `spec`.

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::domain::text::excerpt;
use crate::domain::usage::Ledger;

/// The format that this release writes, and the newest that it reads.
const FORMAT: u32 = 1;

/// What one identity's servers have used.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "region.unikorn-cloud.org",
    version = "v1alpha1",
    kind = "UsageLedger",
    namespaced,
    doc = "regiond's record of what one identity's servers have used. Back it up, and do not edit it.",
    printcolumn = r#"{"name":"region","type":"string","jsonPath":".spec.ledger.region"}"#,
    printcolumn = r#"{"name":"identity","type":"string","jsonPath":".spec.ledger.identity"}"#,
    printcolumn = r#"{"name":"age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct UsageLedgerSpec {
    /// Says how to read the ledger.
    pub format: u32,
    /// Read it through GET /api/v1/usage.
    #[schemars(schema_with = "any_object")]
    pub ledger: Value,
}

/// Without this, the API server would empty every object inside it.
fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

impl UsageLedgerSpec {
    pub fn of(ledger: &Ledger) -> Self {
        Self { format: FORMAT, ledger: json!(ledger) }
    }

    /// `name` says where `spec` is from.
    pub fn read(name: &str, spec: &Value, version: String) -> Result<Ledger, String> {
        if spec["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
            return Err(format!("{name} is from a newer regiond; run that one"));
        }
        let ledger = Ledger::deserialize(&spec["ledger"]);
        ledger.map(|ledger| Ledger { version, ..ledger }).map_err(|error| {
            format!("{name} cannot be read ({}); restore or delete it", excerpt(&error.to_string()))
        })
    }
}
