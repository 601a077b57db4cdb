use aws_lc_rs::encoding::AsDer;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use super::*;
use crate::domain::signing::pem;

const CURVES: [&str; 3] = ["P-256", "P-384", "P-521"];

fn vectors() -> Value {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/signatures.json");
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// A PEM key, an image ID and its signature, all made by OpenSSL.
pub(crate) fn signed(curve: &str) -> (String, String, String) {
    let vectors = vectors();
    let mut cases = vectors["cases"].as_array().unwrap().iter();
    let case = cases.find(|case| case["key"] == curve && case["valid"] == true).unwrap();
    (text(&vectors["keys"][curve]), text(&case["id"]), text(&case["digest"]))
}

#[test]
fn every_openssl_vector_gets_its_verdict() {
    let vectors = vectors();
    let cases = vectors["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 21);
    for case in cases {
        let key = PublicKey::parse(&text(&vectors["keys"][text(&case["key"])])).unwrap();
        let verdict = key.verifies(text(&case["id"]).as_bytes(), &text(&case["digest"]));
        assert_eq!(verdict, case["valid"], "{} {}", case["key"], case["what"]);
    }
}

#[test]
fn keys_are_read_however_they_were_saved() {
    for curve in CURVES {
        let (key, id, signature) = signed(curve);
        let one_line = key.replace('\n', "").replace("KEY-----M", "KEY-----\nM");
        let wrapped = STANDARD.encode(&key).replace("LS0t", "LS0t\r\n");
        let forms = [key.replace('\n', "\r\n"), format!("a note\n{key}\n\n"), one_line, wrapped];
        for form in forms {
            assert!(PublicKey::parse(&form).unwrap().verifies(id.as_bytes(), &signature), "{form}");
        }
    }
}

#[test]
fn the_wrong_kind_of_key_is_named() {
    use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair, RsaKeyPair};
    let rsa = RsaKeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048).unwrap();
    let edwards = Ed25519KeyPair::generate().unwrap();
    let (key, ..) = signed("P-256");
    for (text, error) in [
        (pem("PUBLIC KEY", rsa.public_key().as_der().unwrap().as_ref()), KeyError::Rsa),
        (pem("RSA PUBLIC KEY", rsa.public_key().as_ref()), KeyError::Rsa),
        (pem("PUBLIC KEY", edwards.public_key().as_der().unwrap().as_ref()), KeyError::Unsupported),
        (pem("PRIVATE KEY", b"as Baski labels it"), KeyError::Private),
        (STANDARD.encode(pem("EC PRIVATE KEY", b"SEC1")), KeyError::Private),
        (key.repeat(2), KeyError::Several),
        (key[..100].to_owned(), KeyError::Damaged),
        (String::new(), KeyError::NotPem),
    ] {
        assert_eq!(PublicKey::parse(&text).unwrap_err(), error, "{text}");
    }
}

#[test]
fn a_verdict_is_reused_only_for_the_same_key_message_and_signature() {
    let (key, id, signature) = signed("P-384");
    let trusted = [PublicKey::parse(&key).unwrap()];
    let other = [PublicKey::parse(&signed("P-256").0).unwrap()];
    let mut verdicts = Verdicts::default();
    let mut pass = |keys: &[PublicKey], id: &str| {
        (verdicts.signer(keys, id.as_bytes(), &signature).is_some(), verdicts.end_pass())
    };
    assert_eq!(pass(&trusted, &id), (true, 1));
    assert_eq!(pass(&trusted, &id), (true, 0));
    assert_eq!(pass(&other, &id), (false, 1));
    assert_eq!(pass(&trusted, "another"), (false, 1));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..Default::default() })]

    #[test]
    fn a_signature_with_any_bit_flipped_is_refused(
        curve in prop::sample::select(&CURVES), at: prop::sample::Index, bit in 0..8u8,
    ) {
        let (key, id, signature) = signed(curve);
        let mut der = decode_base64(&signature).unwrap();
        *at.get_mut(&mut der) ^= 1 << bit;
        prop_assert!(!PublicKey::parse(&key).unwrap().verifies(id.as_bytes(), &STANDARD.encode(der)));
    }

    #[test]
    fn a_line_break_anywhere_in_a_signature_changes_nothing(
        curve in prop::sample::select(&CURVES), at: prop::sample::Index, end in "\r?\n",
    ) {
        let (key, id, mut signature) = signed(curve);
        signature.insert_str(at.index(signature.len()), &end);
        prop_assert!(PublicKey::parse(&key).unwrap().verifies(id.as_bytes(), &signature));
    }

    #[test]
    fn noise_is_neither_a_key_nor_a_signature(curve in prop::sample::select(&CURVES), noise: Vec<u8>) {
        let (key, id, _) = signed(curve);
        prop_assert!(PublicKey::parse(&pem("PUBLIC KEY", &noise)).is_err());
        prop_assert!(!PublicKey::parse(&key).unwrap().verifies(id.as_bytes(), &STANDARD.encode(noise)));
    }
}
