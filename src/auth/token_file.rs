//! Static tokens, in the CSV format of Kubernetes: `token,user,uid,"group1,group2"`.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwap;
use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use strum::IntoEnumIterator;

use crate::domain::access::{Caller, Role};
use crate::domain::text::decode_text;
use crate::ports::{AuthError, Authenticator};

const POLL_PERIOD: Duration = Duration::from_secs(1);

/// Keyed by the token's hash, so that a lookup's timing says nothing of any token.
type Tokens = HashMap<[u8; 32], Caller>;

pub struct TokenFile {
    path: PathBuf,
    tokens: ArcSwap<Tokens>,
}

impl TokenFile {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let tokens =
            std::fs::read(path).map_err(|error| error.to_string()).and_then(|it| parse(&it));
        let tokens = tokens.map_err(anyhow::Error::msg);
        let tokens = tokens.with_context(|| format!("--token-file {}", path.display()))?;
        Ok(Self { path: path.to_owned(), tokens: ArcSwap::from_pointee(tokens) })
    }

    /// Applies edits, so that a token can be withdrawn without a restart.
    pub async fn watch(self: Arc<Self>) {
        let mut last_error = None;
        loop {
            tokio::time::sleep(POLL_PERIOD).await;
            let bytes = tokio::fs::read(&self.path).await.map_err(|error| error.to_string());
            let loaded = bytes.and_then(|bytes| parse(&bytes));
            let error = loaded.map(|tokens| self.tokens.store(Arc::new(tokens))).err();
            if error.is_some() && error != last_error {
                tracing::error!(error, "bad --token-file; its last good content stays in force");
            }
            last_error = error;
        }
    }
}

#[async_trait]
impl Authenticator for TokenFile {
    async fn authenticate(&self, token: &SecretString) -> Result<Caller, AuthError> {
        let caller = self.tokens.load().get(&hash(token.expose_secret())).cloned();
        caller.ok_or_else(|| AuthError::Rejected("the token is not known".to_owned()))
    }
}

fn hash(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

/// No message quotes the file.
fn parse(bytes: &[u8]) -> Result<Tokens, String> {
    const SHAPE: &str = r#"write it as token,user,uid,"group1,group2", with commas"#;
    let mut tokens = Tokens::new();
    for (line, number) in decode_text(bytes)?.lines().map(str::trim).zip(1..) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(line.as_bytes());
        let record = reader.records().next().and_then(Result::ok).unwrap_or_default();
        // A space before a quote, or no quotes at all, spreads the groups over several fields.
        let fields: Vec<&str> = record.iter().map(|it| it.trim().trim_matches('"')).collect();
        let [token, user, _uid, groups @ ..] = fields.as_slice() else {
            return Err(format!("line {number} has too few fields; {SHAPE}"));
        };
        if token.is_empty() || user.is_empty() {
            return Err(format!("line {number} has an empty token or user; {SHAPE}"));
        }
        // A row of column titles would otherwise make `token` a valid token.
        if token.eq_ignore_ascii_case("token") {
            continue;
        }
        let groups: Vec<&str> = groups.iter().flat_map(|it| it.split(',')).map(str::trim).collect();
        let role = Role::iter().rfind(|role| groups.contains(&format!("regiond:{role}").as_str()));
        let caller = Caller { name: (*user).to_owned(), role, organizations: BTreeSet::new() };
        if tokens.insert(hash(token), caller).is_some() {
            return Err(format!("line {number} repeats an earlier token; give each user its own"));
        }
    }
    Ok(tokens)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_read_however_they_were_typed() {
        for text in [
            "s3cret,ann,1,\"staff,regiond:viewer,regiond:admin\"",
            "\u{feff}Token,User,UID,Groups\r\n\r\n# staff\r\ns3cret,ann,1,regiond:admin\r\n",
            " s3cret , ann , 1 , \"staff, regiond:admin\" ",
            "\"s3cret\",\"ann\",,staff,regiond:admin,",
        ] {
            let tokens = parse(text.as_bytes()).unwrap();
            assert_eq!(tokens, [(hash("s3cret"), Caller::admin("ann"))].into(), "{text}");
        }
    }

    #[test]
    fn a_bad_line_is_named_by_its_number_alone() {
        for text in ["a,b,c\ns3cret;ann;1", "a,b,c\ns3cret,,1", "s3cret,a,1\ns3cret,b,2"] {
            let error = parse(text.as_bytes()).unwrap_err();
            assert!(error.starts_with("line 2 ") && !error.contains("s3cret"), "{error}");
        }
    }
}
