//! Taints and tolerations, with the meaning that Kubernetes gives them, for regions and nodes.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

/// Keeps work away unless it is tolerated.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, ToSchema,
)]
pub struct Taint {
    /// Names the taint, such as maintenance.
    pub key: String,
    /// Tells taints of one key apart.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// NoSchedule keeps new identities and replicas away. With NoExecute, plans also move the
    /// current replicas out.
    pub effect: Effect,
}

/// What a taint does.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, ToSchema,
)]
#[schema(as = TaintEffect)]
#[derive(strum::Display, strum::EnumString)]
pub enum Effect {
    NoSchedule,
    NoExecute,
}

/// Lets work past the taints that it matches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Toleration {
    /// The taint's key. Left out, with the operator Exists, it matches every key.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub key: String,
    /// Equal, the default, or Exists, which matches every value.
    pub operator: Operator,
    /// The taint's value.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// The taint's effect. By default, either.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "empty_is_none")]
    #[schemars(with = "Option<Effect>")]
    pub effect: Option<Effect>,
    /// Has no effect. It lets a pod's tolerations be given as they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

/// How a toleration compares values.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema,
)]
#[schema(as = TolerationOperator)]
pub enum Operator {
    #[default]
    Equal,
    Exists,
}

fn empty_is_none<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Effect>, D::Error> {
    let name = Option::<String>::deserialize(from)?.filter(|name| !name.is_empty());
    name.map(|name| Effect::deserialize(name.into_deserializer())).transpose()
}

/// The most taints on a region, and the most tolerations in a request.
pub const MAX_TAINTS: usize = 64;

impl Toleration {
    /// Refuses those that cannot mean what was meant.
    pub fn check_all(tolerations: &[Self]) -> Result<(), String> {
        if tolerations.len() > MAX_TAINTS {
            return Err(format!("give at most {MAX_TAINTS} tolerations"));
        }
        tolerations.iter().enumerate().try_for_each(|(index, it)| match it.operator {
            Operator::Equal if it.key.is_empty() => {
                Err(format!("tolerations[{index}] needs a key, or the operator Exists"))
            }
            Operator::Exists if !it.value.is_empty() => {
                Err(format!("tolerations[{index}] has the operator Exists; remove its value"))
            }
            _ => Ok(()),
        })
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        (self.key.is_empty() || self.key == taint.key)
            && (self.operator == Operator::Exists || self.value == taint.value)
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}

/// The harshest taint that nothing tolerates.
pub fn untolerated<'a>(
    taints: impl IntoIterator<Item = &'a Taint>,
    tolerations: &[Toleration],
) -> Option<&'a Taint> {
    let stands = |taint: &&Taint| !tolerations.iter().any(|it| it.tolerates(taint));
    taints.into_iter().filter(stands).max_by_key(|taint| taint.effect)
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

/// `KEY[=VALUE][:EFFECT]`, as `kubectl taint` writes a taint.
impl FromStr for Toleration {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (rest, effect) = text.rsplit_once(':').map_or((text, None), |it| (it.0, Some(it.1)));
        let effect = effect.map(str::parse).transpose();
        let (key, operator, value) = match rest.split_once('=') {
            Some((key, value)) => (key, Operator::Equal, value),
            None => (rest, Operator::Exists, ""),
        };
        match effect {
            Ok(effect) if !key.is_empty() => Ok(Self {
                key: key.to_owned(),
                operator,
                value: value.to_owned(),
                effect,
                ..Self::default()
            }),
            _ => Err("write it as KEY, KEY=VALUE or KEY=VALUE:NoSchedule"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_toleration_matches_by_key_value_and_effect() {
        let taint = Taint { key: "gpu".into(), value: "h100".into(), effect: Effect::NoSchedule };
        let is_tolerated = |it: Toleration| untolerated([&taint], &[it]).is_none();
        for (text, expected) in [
            ("gpu", true),
            ("gpu=h100", true),
            (&*taint.to_string(), true),
            ("gpu=", false),
            ("gpu=a100", false),
            ("gpu:NoExecute", false),
            ("cpu", false),
        ] {
            assert_eq!(is_tolerated(text.parse().unwrap()), expected, "{text}");
        }
        assert!(is_tolerated(Toleration { operator: Operator::Exists, ..Toleration::default() }));
        assert!(Toleration::check_all(&[Toleration::default()]).is_err());
        assert!("".parse::<Toleration>().is_err() && "a:Never".parse::<Toleration>().is_err());
    }
}
