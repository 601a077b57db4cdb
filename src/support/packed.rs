//! A value that must be kept but is seldom read, in a tenth of the memory.

use std::io::{BufWriter, Read, Write};
use std::marker::PhantomData;
use std::sync::Arc;

use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Compressed JSON. Equal values pack to equal bytes.
#[derive(Clone, PartialEq)]
pub struct Packed<T>(Arc<[u8]>, PhantomData<T>);

impl<T: Serialize + DeserializeOwned> Packed<T> {
    pub fn new(value: &T) -> Self {
        let mut bytes = Vec::new();
        let mut writer = BufWriter::new(DeflateEncoder::new(&mut bytes, Compression::fast()));
        serde_json::to_writer(&mut writer, value).expect("memory takes any write");
        writer.flush().expect("memory takes any write");
        drop(writer);
        Self(bytes.into(), PhantomData)
    }

    pub fn unpack(&self) -> T {
        let mut json = Vec::new();
        DeflateDecoder::new(&*self.0).read_to_end(&mut json).expect("`new` compressed it");
        serde_json::from_slice(&json).expect("`new` wrote it from the same type")
    }
}

impl<T: Serialize + DeserializeOwned> Serialize for Packed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.unpack().serialize(serializer)
    }
}

impl<'de, T: Serialize + DeserializeOwned> Deserialize<'de> for Packed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(|value| Self::new(&value))
    }
}
