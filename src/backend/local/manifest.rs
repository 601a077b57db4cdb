//! Reading the Regions, Peers, Hubs, Organizations and Secrets out of one file. No message quotes the
//! file, which may hold a password.

use serde_json::Value;
use serde_saphyr::Spanned;

use super::lines::Lines;
use crate::domain::text::distance;
use crate::manifest::{API_VERSION, GROUP, SecretData};
use crate::support::yaml;

/// What one file defines.
#[derive(Clone, Debug, Default)]
pub struct Manifests {
    pub regions: Vec<Manifest>,
    pub peers: Vec<Manifest>,
    pub hubs: Vec<Manifest>,
    pub organizations: Vec<Manifest>,
    pub secrets: Vec<SecretManifest>,
    /// How many objects it has, of any kind.
    pub objects: usize,
}

#[derive(Clone, Debug)]
pub struct Manifest {
    pub name: String,
    pub line: u64,
    pub value: Value,
    lines: Lines,
}

impl Manifest {
    /// Puts the file, and the line of the field that a message starts with, in front of it.
    pub fn locate(&self, file: &str, message: &str) -> String {
        format!("{file}: line {}: {message}", self.lines.of_message(message).unwrap_or(self.line))
    }
}

#[derive(Clone, Debug)]
pub struct SecretManifest {
    pub name: String,
    pub namespace: Option<String>,
    pub data: SecretData,
}

impl Manifests {
    /// Reads YAML or JSON. An error starts with the line that it is on, where there is one.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut manifests = Self::default();
        let documents = yaml::documents::<Spanned<Value>>(bytes)?;
        for (document, lines) in documents.into_iter().zip(yaml::documents::<Lines>(bytes)?) {
            manifests.add(document.value, document.referenced.line(), lines)?;
        }
        Ok(manifests)
    }

    fn add(&mut self, mut document: Value, line: u64, mut lines: Lines) -> Result<(), String> {
        let is_list = |kind| {
            matches!(
                kind,
                "List" | "RegionList" | "PeerList" | "HubList" | "OrganizationList" | "SecretList"
            )
        };
        if !document["kind"].as_str().is_some_and(is_list) {
            return self.add_object(document, line, &lines).map_err(|error| {
                format!("line {}: {error}", lines.of_message(&error).unwrap_or(line))
            });
        }
        self.objects += 1;
        let Value::Array(items) = document["items"].take() else {
            return Err(format!("line {line}: the list has no items"));
        };
        let (_, mut lines) = lines.take("items").unwrap_or_default();
        items.into_iter().enumerate().try_for_each(|(index, item)| {
            let (line, lines) = lines.take(&index.to_string()).unwrap_or((line, Lines::default()));
            self.add(item, line, lines)
        })
    }

    fn add_object(&mut self, document: Value, line: u64, lines: &Lines) -> Result<(), String> {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let (api_version, kind) = (text(&document["apiVersion"]), text(&document["kind"]));
        let name = text(&document["metadata"]["name"]).filter(|name| !name.is_empty());
        let name = name.ok_or("metadata.name is missing or not a string; give it, in quotes");
        let is_ours =
            api_version.as_ref().is_none_or(|it| distance(it, API_VERSION) <= GROUP.len() / 3);
        self.objects += usize::from(kind.is_some());
        match kind.as_deref() {
            None if document.is_null() => {}
            None => return Err("the document has no kind; add one, or move the file away".into()),
            Some(kind @ ("Region" | "Peer" | "Hub" | "Organization"))
                if api_version.as_deref() == Some(API_VERSION) =>
            {
                let all = match kind {
                    "Region" => &mut self.regions,
                    "Peer" => &mut self.peers,
                    "Hub" => &mut self.hubs,
                    _ => &mut self.organizations,
                };
                all.push(Manifest { name: name?, line, value: document, lines: lines.clone() });
            }
            Some("Region" | "Peer" | "Hub" | "Organization") if is_ours => {
                return Err(format!("apiVersion is not known; set it to {API_VERSION}"));
            }
            Some("Secret") => self.secrets.push(SecretManifest {
                name: name?,
                namespace: text(&document["metadata"]["namespace"]),
                data: SecretData::from_manifest(&document),
            }),
            Some(other) if is_ours && distance(other, "Region") <= 2 => {
                return Err("kind is not known; write it as Region".into());
            }
            Some(other) if is_ours && distance(other, "Peer") <= 1 => {
                return Err("kind is not known; write it as Peer".into());
            }
            Some(other) if is_ours && distance(other, "Hub") <= 1 => {
                return Err("kind is not known; write it as Hub".into());
            }
            Some(other) if is_ours && distance(other, "Organization") <= 3 => {
                return Err("kind is not known; write it as Organization".into());
            }
            Some(other) if other.eq_ignore_ascii_case("Secret") => {
                return Err("kind is not known; write it as Secret".into());
            }
            Some(_) => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REGION: &str =
        "apiVersion: region.unikorn-cloud.org/v1alpha1\nkind: Region\nmetadata:\n  name: r\n";
    const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n";

    fn counts(bytes: impl AsRef<[u8]>) -> (usize, usize) {
        let manifests = Manifests::parse(bytes.as_ref()).unwrap();
        (manifests.regions.len(), manifests.secrets.len())
    }

    #[test]
    fn files_are_read_however_they_were_saved() {
        let both = format!("---\n# nothing\n---\n{REGION}---\n{SECRET}---\n");
        let utf16 =
            format!("\u{feff}{both}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        assert_eq!(counts(&both), (1, 1));
        assert_eq!(counts(both.replace('\n', "\r\n")), (1, 1));
        assert_eq!(counts(format!("\u{feff}{both}")), (1, 1));
        assert_eq!(counts(utf16), (1, 1));
        assert_eq!(counts("# only a comment\n"), (0, 0));
    }

    #[test]
    fn lists_and_json_are_read_and_other_kinds_passed_over() {
        let list = serde_json::json!({"apiVersion": "v1", "kind": "List", "items": [
            {"apiVersion": API_VERSION, "kind": "Region", "status": {"conditions": []},
             "metadata": {"name": "r", "managedFields": [{"fieldsV1": {"f:spec": {".": {}}}}]}},
            {"apiVersion": "identity.example/v1", "kind": "Region", "metadata": {"name": "x"}},
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}},
        ]});
        assert_eq!(counts(format!("{list:#}").replace("  ", "\t")), (1, 0));
        assert_eq!(counts(serde_saphyr::to_string(&list).unwrap()), (1, 0));
    }

    #[test]
    fn a_near_miss_is_reported_rather_than_passed_over() {
        for (text, expected) in [
            (REGION.replace("v1alpha1", "v1"), "line 1: apiVersion is not known"),
            (REGION.replace("kind: Region", "kind: region"), "write it as Region"),
            (SECRET.replace("Secret", "secret"), "write it as Secret"),
            (
                format!("{SECRET}---\n{}", REGION.replace("name: r", "name: 7")),
                "line 8: metadata.name",
            ),
            ("apiVersion: region.unik".to_owned(), "has no kind"),
        ] {
            let error = Manifests::parse(text.as_bytes()).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn a_syntax_error_gives_its_line_and_none_of_the_text() {
        for password in [
            "*hunter2",
            "@hunter2",
            "\"hunter2",
            "[hunter2",
            "hunter2: x",
            "!!int hunter2",
            "%hunter2",
            "\"\\hunter2\"",
            "{hunter2: 1, hunter2: 2}",
            "|hunter2",
            "!hunter2!x y",
            "`hunter2",
        ] {
            let text = format!("{SECRET}stringData:\n  password: {password}\n  user-id: u\n");
            let error = Manifests::parse(text.as_bytes()).unwrap_err();
            assert!(error.starts_with("line ") && !error.contains("unter2"), "{password}: {error}");
        }
    }
}
