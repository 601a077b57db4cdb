//! Static tokens, in the CSV format of Kubernetes: `token,user,uid,"group1,group2"`.

use std::collections::HashMap;
use std::sync::Arc;

use super::{TokenHash, hash};
use crate::domain::binding::Principal;

const SHAPE: &str =
    r#"write it as token,user,uid,"group1,group2", with commas and straight quotes"#;

/// What a token file holds.
#[derive(Debug, Default)]
pub struct Tokens {
    pub principals: HashMap<TokenHash, Arc<Principal>>,
    /// A bad line voids only itself, so that it cannot keep a withdrawn token in force.
    pub faults: Vec<String>,
}

/// No message quotes the file.
pub fn parse(bytes: &[u8]) -> Tokens {
    let mut tokens = Tokens::default();
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n");
    for (line, number) in text.split(['\n', '\r']).map(str::trim).zip(1..) {
        match parse_line(line) {
            Ok(Some(_)) | Err(_) if line.contains([char::REPLACEMENT_CHARACTER, '\0']) => {
                tokens.faults.push(format!("line {number} is not UTF-8; save the file as UTF-8"));
            }
            Ok(None) => {}
            Ok(Some((token, _))) if tokens.principals.contains_key(&token) => {
                tokens
                    .faults
                    .push(format!("line {number} repeats a token; give each user its own"));
            }
            Ok(Some((token, principal))) => {
                drop(tokens.principals.insert(token, Arc::new(principal)))
            }
            Err(fault) => tokens.faults.push(format!("line {number} {fault}; {SHAPE}")),
        }
    }
    for error in &tokens.faults {
        tracing::error!(error, "bad line in --token-file");
    }
    tokens
}

fn parse_line(line: &str) -> Result<Option<(TokenHash, Principal)>, &'static str> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(line.as_bytes());
    let record = reader.records().next().and_then(Result::ok).unwrap_or_default();
    // A space before a quote, or no quotes at all, spreads the groups over several fields.
    let fields: Vec<&str> = record.iter().map(|it| it.trim().trim_matches('"')).collect();
    if fields.iter().all(|field| field.is_empty()) || fields[0].starts_with('#') {
        return Ok(None);
    }
    let [token, user, uid, groups @ ..] = fields.as_slice() else {
        return Err("has too few fields");
    };
    // A row of column titles would otherwise make `token` a valid token.
    if token.eq_ignore_ascii_case("token") {
        return Ok(None);
    }
    if user.is_empty()
        || token.is_empty()
        || token.contains(|c: char| !c.is_ascii_graphic() || ";\"".contains(c))
    {
        return Err("has no user, or a token that cannot be sent");
    }
    if uid.contains("regiond:") {
        return Err("has groups in place of its uid");
    }
    if groups.iter().any(|group| group.contains(['“', '”', '\'', '#', ';'])) {
        return Err("has stray marks among its groups");
    }
    let groups = groups.iter().flat_map(|it| it.split(',')).map(str::trim);
    let groups = groups.filter(|group| !group.is_empty()).map(str::to_owned).collect();
    Ok(Some((hash(token), Principal { name: (*user).to_owned(), groups, ..Principal::default() })))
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
            "# old Mac\r,,,\rs3cret,ann,1,regiond:admin\r",
            " s3cret , ann , 1 , \"staff, regiond:admin\" ",
            "\"s3cret\",\"ann\",,staff,regiond:admin,",
        ] {
            let Tokens { principals: tokens, faults } = parse(text.as_bytes());
            assert_eq!(faults, [""; 0]);
            let caller = Bindings::default().resolve(&tokens[&hash("s3cret")]);
            assert_eq!((tokens.len(), caller), (1, Caller::admin("ann")), "{text}");
        }
    }

    #[test]
    fn another_encoding_voids_only_the_lines_that_it_changes() {
        let tokens = parse(b"# Caf\xe9\ngood,bob,1\ns3cret,Jos\xe9,2\n");
        assert_eq!(Vec::from_iter(tokens.principals.values().map(|it| &it.name[..])), ["bob"]);
        assert_eq!(tokens.faults, ["line 3 is not UTF-8; save the file as UTF-8"]);
    }

    #[test]
    fn a_bad_line_is_named_by_its_number_and_voids_only_itself() {
        for bad in [
            "s3cret;ann;1;a,b,c",
            "s3cret,,1",
            "s3cret,ann,regiond:admin",
            "s3cret,ann,1,“regiond:admin”",
            "s3cret,ann,1,regiond:admin # ours",
            "good,other,2",
        ] {
            let tokens = parse(format!("good,bob,1\n{bad}").as_bytes());
            assert_eq!(Vec::from_iter(tokens.principals.values().map(|it| &it.name[..])), ["bob"]);
            assert!(
                tokens.faults[0].starts_with("line 2 ") && !tokens.faults[0].contains("s3cret")
            );
        }
    }
}
