//! Reading YAML that may hold a password. No error quotes the text.

use serde::de::DeserializeOwned;

use crate::domain::text::{decode_text, excerpt};

/// Every document of a YAML or JSON file. An error starts with its line, where there is one.
pub fn documents<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>, String> {
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
    let text = decode_text(bytes)?;
    serde_saphyr::from_str_multiple_with_options(&text, options).map_err(|error| {
        // Text pasted from a web page has these, and they look just like the spaces that YAML needs.
        let pasted = text.lines().position(|line| line.contains('\u{a0}'));
        let hint = pasted.map(|index| format!("; line {} has a no-break space, U+00A0", index + 1));
        describe(error) + &hint.unwrap_or_default()
    })
}

/// Only the scanner's own fixed phrases are passed on; other errors can quote a value.
fn describe(error: serde_saphyr::Error) -> String {
    use serde_saphyr::Error;
    let mut innermost = &error;
    while let Error::AliasError { error, .. } = innermost {
        innermost = error;
    }
    let cause = match innermost {
        Error::DuplicateMappingKey { .. } => "a key is repeated; remove one".to_owned(),
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            "it is nested too deeply, or expands too far through aliases".to_owned()
        }
        Error::ExternalMessage { msg, .. } if !msg.contains(['`', '\'']) => {
            format!("{}; check the indentation and quoting", excerpt(msg))
        }
        _ => "not the YAML that is expected; check the indentation, and quote values with symbols"
            .to_owned(),
    };
    match error.location() {
        Some(place) => format!("line {}, column {}: {cause}", place.line(), place.column()),
        None => cause,
    }
}
