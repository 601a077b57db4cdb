//! Small helpers for text that people type or read.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use sha2::{Digest, Sha256};

/// Decodes a file saved as UTF-8 or, as Windows tools do, as UTF-16 with a byte-order mark.
pub fn decode_text(bytes: &[u8]) -> Result<String, String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err("it is not UTF-8; save it as UTF-8".to_owned()),
    }
}

/// Decodes base64, ignoring the line breaks and spaces that tools wrap it with.
pub fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let compact: Vec<u8> = text.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    STANDARD_PAD_INDIFFERENT.decode(compact).ok()
}

/// Decodes base64 that should hold text.
pub fn decode_base64_text(text: &str) -> Option<String> {
    String::from_utf8(decode_base64(text)?).ok()
}

/// Bytes in lower-case hexadecimal.
pub fn hex(bytes: &[u8]) -> String {
    base16ct::lower::encode_string(bytes)
}

/// Accepts PEM as it is or wrapped in base64, as Kubernetes resources carry it.
pub fn unwrap_pem(text: &str) -> Option<String> {
    let is_pem = |text: &str| text.contains("-----BEGIN ");
    if is_pem(text) {
        return Some(text.to_owned());
    }
    decode_base64_text(text).filter(|text| is_pem(text))
}

/// 128 bits of SHA-256. Parts are framed by length, so `ab, c` differs from `a, bc`.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> [u8; 16] {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_be_bytes());
        hash.update(part);
    }
    let whole = hash.finalize();
    std::array::from_fn(|index| whole[index])
}

/// A [`digest`] in hexadecimal.
pub fn fingerprint<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    hex(&digest(parts))
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    candidates.into_iter().min_by_key(|candidate| distance(word, candidate))
}

/// The number of typing slips between two words, ignoring case.
pub fn distance(a: &str, b: &str) -> usize {
    strsim::damerau_levenshtein(&a.to_lowercase(), &b.to_lowercase())
}

/// Joins the first few items, and counts the rest.
pub fn enumerate<T: ToString>(items: &[T]) -> String {
    const SHOWN: usize = 20;
    let shown: Vec<String> = items.iter().take(SHOWN).map(T::to_string).collect();
    match items.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Shows the characters that a terminal would act on, and those that reorder text, as escapes.
pub fn printable(text: &str) -> String {
    let shown = |c: char| match is_unprintable(c) {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    text.chars().map(shown).collect()
}

/// Whether a character would do something rather than show.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Makes outside text fit for a message: one line, no control characters, bounded.
pub fn excerpt(text: &str) -> String {
    excerpt_of(text, 300)
}

/// An [`excerpt`] of up to `length` characters.
pub fn excerpt_of(text: &str, length: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || is_unprintable(c));
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(length) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// The innermost cause of an error, which is the one that says what went wrong.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    excerpt(&chain.last().unwrap_or(error).to_string())
}

/// Whether `name` is fit for a URL, a Kubernetes name or label, and a Keystone tag.
pub fn is_plain_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let fits = name.len() <= 63 && name.chars().all(|c| plain(c) || c == '-' || c == '.');
    fits && name.starts_with(plain) && name.ends_with(plain)
}

/// Whether `text` has the form of an image's ID.
pub fn is_uuid(text: &str) -> bool {
    text.parse::<uuid::fmt::Hyphenated>().is_ok()
}

/// Whether a URL's host is this machine, so that plain HTTP to it is private.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// Whether what is sent to `url` is encrypted, or never leaves this machine.
pub fn is_private(url: &url::Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && url.host_str().is_some_and(is_loopback)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fingerprints_tell_where_parts_end() {
        assert_ne!(fingerprint(["ab", "c"]), fingerprint(["a", "bc"]));
    }

    #[test]
    fn excerpts_are_one_short_printable_line() {
        assert_eq!(excerpt("a\n\x1b[31m  b"), "a [31m b");
        assert_eq!(excerpt(&"é".repeat(1000)).chars().count(), 301);
    }
}
