//! Reading what others send, without letting them choose how much memory it takes.

use bytes::{Bytes, BytesMut};

/// Why no whole reply was read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    #[error("gave a reply of over {} MiB", .0 >> 20)]
    TooLarge(usize),
}

/// A reply's body, if it has at most `limit` bytes.
pub async fn body(response: &mut reqwest::Response, limit: usize) -> Result<Bytes, ReadError> {
    let announced = response.content_length().unwrap_or(0).try_into().unwrap_or(usize::MAX);
    if announced > limit {
        return Err(ReadError::TooLarge(limit));
    }
    let mut body = BytesMut::with_capacity(announced);
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Err(ReadError::TooLarge(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.freeze())
}

/// About the most memory that `json` takes once parsed. For many tiny objects, that is a hundred
/// times its length.
pub fn json_weight(json: &[u8]) -> usize {
    let overhead = |byte: &u8| match byte {
        b'{' => 700,
        b'[' => 128,
        b',' => 96,
        _ => 0,
    };
    json.len() + json.iter().map(overhead).sum::<usize>()
}
