//! Static tokens, in the CSV format of Kubernetes: `token,user,uid,"group1,group2"`.

use std::collections::HashMap;
use std::sync::Arc;

use super::{TokenHash, hash};
use crate::domain::binding::Principal;
use crate::domain::text::decode_text;

pub type Tokens = HashMap<TokenHash, Arc<Principal>>;

/// No message quotes the file.
pub fn parse(bytes: &[u8]) -> Result<Tokens, String> {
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
        let groups = groups.iter().flat_map(|it| it.split(',')).map(str::trim);
        let groups = groups.filter(|group| !group.is_empty()).map(str::to_owned).collect();
        let principal = Principal { name: (*user).to_owned(), groups, ..Principal::default() };
        if tokens.insert(hash(token), Arc::new(principal)).is_some() {
            return Err(format!("line {number} repeats an earlier token; give each user its own"));
        }
    }
    Ok(tokens)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::access::Caller;
    use crate::domain::binding::Bindings;

    #[test]
    fn lines_are_read_however_they_were_typed() {
        for text in [
            "s3cret,ann,1,\"staff,regiond:viewer,regiond:admin\"",
            "\u{feff}Token,User,UID,Groups\r\n\r\n# staff\r\ns3cret,ann,1,regiond:admin\r\n",
            " s3cret , ann , 1 , \"staff, regiond:admin\" ",
            "\"s3cret\",\"ann\",,staff,regiond:admin,",
        ] {
            let tokens = parse(text.as_bytes()).unwrap();
            let caller = Bindings::default().resolve(&tokens[&hash("s3cret")]);
            assert_eq!((tokens.len(), caller), (1, Caller::admin("ann")), "{text}");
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
