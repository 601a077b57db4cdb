//! An HTCondor pool, from its manifest to plain Kubernetes objects. Nothing here calls a cluster.
//!
//! ```text
//!   submit ── token ──► manager ◄── token ── workers
//!     │                (the key)                ▲
//!     └──────── a secret from each match ───────┘
//! ```
//!
//! Only the manager has the signing key. A job can read its worker's token, and that allows no more
//! than to be a worker. Every process runs as one ordinary user, from [`files`] of our own, since the
//! images' start script needs root.

mod files;
mod objects;
mod pod;
mod resources;
mod tokens;

use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

pub use self::objects::{POOL_LABEL, ROLE_LABEL};
pub use self::pod::MODEL_ANNOTATION;
use self::resources::Sizing;
pub use self::resources::count_gpus;
pub use self::tokens::SigningKey;
use crate::domain::gpu_quota::{self, GpuCounts};
use crate::domain::target::{self, Target};
use crate::domain::text::{excerpt, is_plain_name};
use crate::domain::units::later;
use crate::manifest::htcondor::{HTCondorSpec, Node};
use crate::manifest::{parse, unknown_fields};

const MAX_SIZE: u32 = 1000;
/// A StatefulSet's label adds the role and a hash, within 63 characters.
const LONGEST_NAME: usize = 40;
/// The operator's default.
const USUAL_DEADLINE_SECONDS: u32 = 31_500_000;
/// What the submit node writes as its termination message, before its command's exit code.
const COMMAND_ENDED: &str = "the command ended with ";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Manager,
    Submit,
    Execute,
}

/// A manifest that has been checked.
pub struct Pool {
    pub name: String,
    spec: HTCondorSpec,
    /// That of `execute.flavor`.
    target: Option<Target>,
    /// In the order of the roles.
    sizings: [Sizing; 3],
}

/// A pod that exists, and its GPUs.
pub struct Holder<'a> {
    pub role: Option<Role>,
    pub ordinal: u32,
    pub model: &'a str,
    pub gpus: u32,
}

impl Pool {
    /// `flavors` is asked only if the manifest names one.
    pub fn check<T: AsRef<[Target]>>(
        manifest: &Value,
        flavors: impl FnOnce() -> Result<T, String>,
    ) -> Result<Self, String> {
        let name = manifest["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        check_name("metadata.name", &name, LONGEST_NAME)?;
        unknown_fields::find::<HTCondorSpec>(manifest).into_all().next().map_or(Ok(()), Err)?;
        let spec: HTCondorSpec = parse(&manifest["spec"])?;
        if !(1..=MAX_SIZE).contains(&spec.size) {
            return Err(format!("spec.size must be from 1 to {MAX_SIZE}, and counts the manager"));
        }
        let find = |wanted: &str| {
            let found = flavors().and_then(|all| target::find(all.as_ref(), wanted).cloned());
            found.map_err(|why| format!("spec.execute.flavor {:?} {why}", excerpt(wanted)))
        };
        let target = given(&spec.execute.flavor).map(find).transpose()?;
        let sizing = |role, target| {
            let node = node_of(&spec, role);
            let checked = pod::check(node).and_then(|()| Sizing::of(node, &spec.resources, target));
            checked.map_err(|error| format!("spec.{role}.{error}"))
        };
        let sizings = [
            sizing(Role::Manager, None)?,
            sizing(Role::Submit, None)?,
            sizing(Role::Execute, target.as_ref())?,
        ];
        let pool = Self { name, spec, target, sizings };
        check_name("spec.serviceName", pool.service_name(), 63)?;
        if pool.service_name() == object_name(&pool.name, Role::Manager) {
            return Err("spec.serviceName is that of the manager's Service; choose another".into());
        }
        Ok(pool)
    }

    /// All that its pods ask for. Without a flavor, their model is unknown.
    fn gpus(&self) -> GpuCounts {
        let mut counts = GpuCounts::new();
        for role in [Role::Manager, Role::Submit, Role::Execute] {
            let count = count_gpus(&self.sizing(role).limits).saturating_mul(self.replicas(role));
            gpu_quota::add(&mut counts, self.model(role), count);
        }
        counts.retain(|_, count| *count > 0);
        counts
    }

    /// The most that it can hold while `pods` finish their jobs, and its own take their places.
    pub fn peak_gpus<'a>(&self, pods: impl IntoIterator<Item = Holder<'a>>) -> GpuCounts {
        let mut counts = self.gpus();
        for Holder { role, ordinal, model, gpus } in pods {
            let successor =
                role.filter(|&it| ordinal < self.replicas(it) && self.model(it) == model);
            let counted = successor.map_or(0, |role| count_gpus(&self.sizing(role).limits));
            if gpus > counted {
                gpu_quota::add(&mut counts, model, gpus - counted);
            }
        }
        counts
    }

    fn model(&self, role: Role) -> &str {
        let gpus = self.target(role).and_then(|target| target.gpus.as_ref());
        gpus.map_or(gpu_quota::UNKNOWN_MODEL, |gpus| &gpus.model)
    }

    fn target(&self, role: Role) -> Option<&Target> {
        self.target.as_ref().filter(|_| role == Role::Execute)
    }

    fn replicas(&self, role: Role) -> u32 {
        if role == Role::Execute { self.spec.size - 1 } else { 1 }
    }

    fn node(&self, role: Role) -> &Node {
        node_of(&self.spec, role)
    }

    fn sizing(&self, role: Role) -> &Sizing {
        &self.sizings[role as usize]
    }

    fn service_name(&self) -> &str {
        given(&self.spec.service_name).unwrap_or(&self.name)
    }

    fn password(&self) -> Option<String> {
        let password = self.spec.config.password.as_ref()?;
        Some(password.as_str().map_or_else(|| password.to_string(), str::to_owned))
            .filter(|text| !text.is_empty())
    }
}

/// The name of a role's StatefulSet, ConfigMap and Secret.
pub fn object_name(pool: &str, role: Role) -> String {
    format!("{pool}-{role}")
}

/// These need no valid manifest, so that a mistake in it hides none.
pub fn warnings(spec: &Value) -> Vec<String> {
    let is_given = |value: &Value| !value.is_null() && value != "";
    let has_no_end = spec["interactive"] != true && !is_given(&spec["submit"]["command"]);
    let password = "config.password is not needed, and whoever can read this manifest sees it; \
        remove it, since the pool has a random key";
    let endless = "there is no submit.command, so the pool runs until its deadline; add one, or \
        set interactive";
    let folder = spec["submit"]["workingDir"].as_str().filter(|path| !path.is_empty());
    let is_unkept = folder.is_some_and(|path| !Path::new(path).starts_with(files::HOME));
    let unkept = "submit.workingDir is not on the volume, so its files go with the pod; put it \
        under /home/pool";
    let has_password = is_given(&spec["config"]["password"]);
    let all = [(has_password, password), (has_no_end, endless), (is_unkept, unkept)];
    all.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.to_owned()).collect()
}

/// When a pool ends at the latest.
pub fn deadline(spec: &Value, created: Timestamp) -> Timestamp {
    let seconds = u32::deserialize(&spec["deadlineSeconds"]).unwrap_or(USUAL_DEADLINE_SECONDS);
    later(created, std::time::Duration::from_secs(seconds.into()))
}

/// The exit code of the submit node's command, from its container's termination message.
pub fn exit_code(message: &str) -> Option<i32> {
    message.strip_prefix(COMMAND_ENDED)?.trim().parse().ok()
}

fn node_of(spec: &HTCondorSpec, role: Role) -> &Node {
    match role {
        Role::Manager => &spec.manager,
        Role::Submit => &spec.submit,
        Role::Execute => &spec.execute.node,
    }
}

/// The operator writes an empty string for a field that was left out.
fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.trim().is_empty())
}

/// A Service's name is a DNS label that starts with a letter.
fn check_name(field: &str, name: &str, longest: usize) -> Result<(), String> {
    let is_label = is_plain_name(name) && !name.contains('.') && name.len() <= longest;
    (is_label && name.starts_with(char::is_alphabetic)).then_some(()).ok_or(format!(
        "{field} must start with a letter, and have up to {longest} lower-case letters, digits and dashes"
    ))
}

#[cfg(test)]
mod tests;
