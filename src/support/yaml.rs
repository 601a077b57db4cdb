//! Reading and writing YAML. It may hold a password, so no error quotes the text.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::domain::text::{decode_text, excerpt, is_unprintable};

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

/// YAML that holds nothing which a terminal would act on.
pub fn write(value: &impl Serialize) -> anyhow::Result<String> {
    match serde_saphyr::to_string(value)? {
        yaml if escape_unprintable(&yaml) == yaml => Ok(yaml),
        // The YAML writer lets some through, and JSON is also YAML.
        _ => write_json(value),
    }
}

pub fn write_documents(values: &[impl Serialize]) -> anyhow::Result<String> {
    Ok(values.iter().map(write).collect::<anyhow::Result<Vec<_>>>()?.join("---\n"))
}

/// JSON allows the upper control characters as they are, and some terminals act on them.
pub fn write_json(value: &impl Serialize) -> anyhow::Result<String> {
    Ok(escape_unprintable(&serde_json::to_string_pretty(value)?) + "\n")
}

/// Rewrites JSON so that it means the same, and holds nothing that a terminal would act on.
pub fn escape_unprintable(json: &str) -> String {
    let escape = |c: char| match c != '\n' && is_unprintable(c) {
        true => format!("\\u{:04x}", u32::from(c)),
        false => c.to_string(),
    };
    json.chars().map(escape).collect()
}
