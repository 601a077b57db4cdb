//! A value that must be kept but is seldom read, in a tenth of the memory.

use std::io::{BufReader, BufWriter, Read};
use std::marker::PhantomData;
use std::sync::Arc;

use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde::de::DeserializeOwned;
use serde::ser::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// The fastest level leaves about twice as much.
const LEVEL: Compression = Compression::new(2);

/// Compressed JSON. Equal values pack to equal bytes.
#[derive(Clone, PartialEq)]
pub struct Packed<T> {
    bytes: Arc<[u8]>,
    json_length: usize,
    value: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> Packed<T> {
    pub fn new(value: &T) -> Self {
        let mut writer = BufWriter::new(DeflateEncoder::new(Vec::new(), LEVEL));
        serde_json::to_writer(&mut writer, value).expect("memory takes any write");
        let encoder = writer.into_inner().expect("memory takes any write");
        let json_length = encoder.total_in() as usize;
        let bytes = encoder.finish().expect("memory takes any write").into();
        Self { bytes, json_length, value: PhantomData }
    }

    pub fn unpack(&self) -> T {
        serde_json::from_str(&self.json()).expect("`new` wrote it from the same type")
    }

    /// `Part` has some of the fields of `T`. The others take no memory.
    pub fn unpack_part<Part: DeserializeOwned>(&self) -> Part {
        let json = BufReader::new(DeflateDecoder::new(&*self.bytes));
        serde_json::from_reader(json).expect("`new` wrote these fields")
    }

    fn json(&self) -> String {
        let mut json = String::with_capacity(self.json_length);
        DeflateDecoder::new(&*self.bytes).read_to_string(&mut json).expect("`new` compressed it");
        json
    }
}

/// For JSON only, into which the text is copied as it is.
impl<T: Serialize + DeserializeOwned> Serialize for Packed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.json()).map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl<'de, T: Serialize + DeserializeOwned> Deserialize<'de> for Packed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(|value| Self::new(&value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_stored_as_its_value_is() {
        let value = vec!["\"Größe\"".to_owned(); 10_000];
        let packed = Packed::new(&value);
        let stored = serde_json::to_string(&packed).unwrap();
        assert_eq!(stored, serde_json::to_string(&value).unwrap());
        assert_eq!(packed.json_length, stored.len());
        assert!(serde_json::from_str::<Packed<Vec<String>>>(&stored).unwrap() == packed);
        assert_eq!(packed.unpack(), value);
    }
}
