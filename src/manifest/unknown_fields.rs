//! Finds fields that the schema does not know, which serde would drop in silence.

use std::sync::LazyLock;

use serde_json::{Map, Value};

use super::htcondor::HTCondorSpec;
use super::hub::HubSpec;
use super::organization::OrganizationSpec;
use super::peer::PeerSpec;
use super::region::RegionSpec;
use crate::domain::text::{distance, excerpt, nearest};

/// Sections in which a slip would switch a safeguard off, or lift a limit.
const GUARDED_SECTIONS: [&str; 4] = ["image", "security", "quotas", "sharing"];
/// Fields that must not be lost to a wrong indent, or left empty.
const GUARDED_FIELDS: [&str; 6] =
    ["signingKey", "signingKeys", "requiredSignature", "owners", "organizations", "maxIdentities"];
const TOP_LEVEL: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

/// A `spec` that manifests are held against.
pub trait Spec {
    fn schema() -> &'static Value;
}

impl Spec for RegionSpec {
    fn schema() -> &'static Value {
        static SCHEMA: LazyLock<Value> = LazyLock::new(schema_of::<RegionSpec>);
        &SCHEMA
    }
}

impl Spec for PeerSpec {
    fn schema() -> &'static Value {
        static SCHEMA: LazyLock<Value> = LazyLock::new(schema_of::<PeerSpec>);
        &SCHEMA
    }
}

impl Spec for HTCondorSpec {
    fn schema() -> &'static Value {
        static SCHEMA: LazyLock<Value> = LazyLock::new(schema_of::<HTCondorSpec>);
        &SCHEMA
    }
}

impl Spec for HubSpec {
    fn schema() -> &'static Value {
        static SCHEMA: LazyLock<Value> = LazyLock::new(schema_of::<HubSpec>);
        &SCHEMA
    }
}

impl Spec for OrganizationSpec {
    fn schema() -> &'static Value {
        static SCHEMA: LazyLock<Value> = LazyLock::new(schema_of::<OrganizationSpec>);
        &SCHEMA
    }
}

fn schema_of<T: schemars::JsonSchema>() -> Value {
    let settings = schemars::generate::SchemaSettings::openapi3();
    let generator = settings.with(|settings| settings.inline_subschemas = true).into_generator();
    generator.into_root_schema_for::<T>().to_value()
}

/// The unknown fields of one manifest, as messages.
#[derive(Debug, Default)]
pub struct Findings {
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

/// Compares a manifest with its schema.
pub fn find<S: Spec>(manifest: &Value) -> Findings {
    let mut findings = Findings::default();
    for (name, value) in manifest.as_object().into_iter().flatten() {
        if !TOP_LEVEL.contains(&name.as_str()) {
            let message = format!("{} is not a top-level field; check its indent", excerpt(name));
            findings.report(message, hides_a_safeguard(name, value));
        }
    }
    // Kubernetes has many more fields here, and labels can be named anything.
    for name in manifest["metadata"].as_object().into_iter().flat_map(Map::keys) {
        if hides_a_safeguard(name, &Value::Null) {
            findings.report(format!("metadata.{name} belongs under spec; check its indent"), true);
        }
    }
    findings.walk(&manifest["spec"], S::schema(), "spec", false);
    findings
}

impl Findings {
    pub fn into_all(self) -> impl Iterator<Item = String> {
        self.errors.into_iter().chain(self.warnings)
    }

    fn report(&mut self, message: String, is_error: bool) {
        if is_error { &mut self.errors } else { &mut self.warnings }.push(message);
    }

    fn walk(&mut self, value: &Value, schema: &Value, path: &str, guarded: bool) {
        match (value, schema["properties"].as_object()) {
            (Value::Object(fields), Some(known)) => {
                for (name, value) in fields {
                    self.check(name, value, known, &format!("{path}.{}", excerpt(name)), guarded);
                }
            }
            (Value::Array(items), _) => {
                for (index, item) in items.iter().enumerate() {
                    self.walk(item, &schema["items"], &format!("{path}[{index}]"), guarded);
                }
            }
            _ => {}
        }
    }

    fn check(
        &mut self,
        name: &str,
        value: &Value,
        known: &Map<String, Value>,
        path: &str,
        guarded: bool,
    ) {
        let Some(schema) = known.get(name) else {
            let hint = nearest(name, known.keys().map(String::as_str)).unwrap_or_default();
            let message = format!("{path} is not a known field; the nearest is {hint}");
            return self.report(message, guarded || hides_a_safeguard(name, value));
        };
        if value.is_null() && GUARDED_FIELDS.contains(&name) {
            self.errors.push(format!("{path} is empty; give it a value, or remove it"));
        }
        // `kubectl apply` drops a field with no value, which can leave just its section behind.
        if value.as_object().is_some_and(Map::is_empty) && ["image", "security"].contains(&name) {
            self.report(format!("{path} is empty; fill it in, or remove it"), name == "security");
        }
        self.walk(value, schema, path, guarded || GUARDED_SECTIONS.contains(&name));
    }
}

/// Whether an unknown field is, or holds, a misspelt or misplaced safeguard.
fn hides_a_safeguard(name: &str, value: &Value) -> bool {
    let mut guarded =
        GUARDED_SECTIONS.iter().chain(&GUARDED_FIELDS).chain(&["propertiesInclude", "deniedIds"]);
    let mut children = value.as_object().into_iter().flatten();
    guarded.any(|guarded| resembles(name, guarded))
        || children.any(|(name, value)| hides_a_safeguard(name, value))
}

/// Whether a Region that cannot be read may have meant to limit who sees it.
pub fn may_limit_audience(manifest: &Value) -> bool {
    fn is_about_audience(name: &str) -> bool {
        ["security", "organizations"].iter().any(|field| resembles(name, field))
    }
    fn has_such_a_field(value: &Value) -> bool {
        let mut fields = value.as_object().into_iter().flatten();
        fields.any(|(name, value)| is_about_audience(name) || has_such_a_field(value))
            || value.as_array().into_iter().flatten().any(has_such_a_field)
    }
    manifest.as_object().into_iter().flatten().any(|(name, value)| match name.as_str() {
        // Labels and annotations can be named anything.
        "metadata" => {
            value.as_object().into_iter().flat_map(Map::keys).any(|name| is_about_audience(name))
        }
        _ => is_about_audience(name) || has_such_a_field(value),
    })
}

fn resembles(name: &str, field: &str) -> bool {
    distance(name, field) <= 1 + field.len() / 8
}
