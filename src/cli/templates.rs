//! The manifests that `init` writes. They are text rather than values, to carry comments.

use secrecy::ExposeSecret;

use crate::crd::API_VERSION;
use crate::domain::bootable::ProposedQuotas;
use crate::domain::proposal::{Proposal, Verdict};
use crate::domain::region::{Account, Site};
use crate::domain::text::{enumerate, excerpt, is_unprintable};

pub fn secret(name: &str, account: &Account) -> String {
    let project = account.project_id.as_deref().map(|id| format!("  project-id: {}\n", quoted(id)));
    format!(
        "# The account that manages the domain. Keep this file out of version control.
apiVersion: v1
kind: Secret
metadata:
  name: {}
stringData:
  domain-id: {}
  user-id: {}
  password: {}
{}",
        quoted(name),
        quoted(&account.domain_id),
        quoted(&account.user_id),
        quoted(account.password.expose_secret()),
        project.unwrap_or_default(),
    )
}

/// `secret` names the Secret of its account.
pub fn region(
    name: &str,
    secret: &str,
    site: &Site,
    proposals: &[Proposal],
    quotas: &ProposedQuotas,
    keys: &[String],
) -> String {
    let [name, secret, endpoint] = [name, secret, site.endpoint.as_str()].map(quoted);
    let identity = identity(quotas);
    let mut place = format!("    interface: {}\n", quoted(&site.interface));
    place.extend(site.region_name.iter().map(|it| format!("    regionName: {}\n", quoted(it))));
    place.extend(site.ca_bundle.iter().map(|pem| format!("    caBundle: |\n{}", indented(pem, 6))));
    let descriptors: String = proposals.iter().map(descriptor).collect();
    let trust = match keys {
        [] => "      # No signature is checked until you make a key with `regiond image keygen`, and list it.
      #requiredSignature: content
      #signingKeys: []\n"
            .to_owned(),
        keys => {
            let keys: String = keys.iter().map(|pem| format!("      - |\n{}", indented(pem, 8))).collect();
            format!(
                "      # Sign images with `regiond image sign`. For those that Baski signs, write id here.
      requiredSignature: content
      signingKeys:\n{keys}"
            )
        }
    };
    format!(
        "# Written by `regiond init`, and yours to edit. `regiond check` tests it against the cloud.
apiVersion: {API_VERSION}
kind: Region
metadata:
  name: {name}
spec:
  provider: openstack
  openstack:
    endpoint: {endpoint}
{place}    serviceAccountSecret:
      name: {secret}
{identity}    compute:
      # What kubeadm needs.
      minCpus: 2
      minMemory: 2Gi
      excludeSwap: true
      # Proposed from the names in the flavors' extra specs. Check each vendor and model.
      gpuDescriptors:
{descriptors}    image:
      # Only images that name their Kubernetes version.
      #propertiesInclude: [k8s]
{trust}"
    )
}

fn identity(ProposedQuotas { quotas, are_needed }: &ProposedQuotas) -> String {
    let all = [("instances", quotas.instances), ("cores", quotas.cores), ("ram", quotas.ram)];
    let fields = all.into_iter().filter_map(|(name, amount)| Some(format!("{name}: {}", amount?)));
    let fields = Vec::from_iter(fields).join(", ");
    let (why, off) = match are_needed {
        true => ("The cloud's default quotas are too small for some flavors.", ""),
        false => ("The cloud's default quotas hold one server of every flavor.", "#"),
    };
    let lines = format!(
        "# {why} These hold a cluster of any.
# They need a policy override; see docs/cloud.md. With a ceiling, callers can ask for more.
{off}identity:
{off}  quotas:
{off}    defaults: {{{fields}}}"
    );
    indented(&lines, 4)
}

fn descriptor(Proposal { property, expression, name, verdict, flavors }: &Proposal) -> String {
    let (name, flavors) = (excerpt(name), excerpt(&enumerate(flavors)));
    let (property, expression) = (quoted(property), quoted(expression));
    let lines = match verdict {
        Verdict::Gpu { vendor, model } => {
            let mut lines =
                format!("# In {flavors}.\n- property: {property}\n  expression: {expression}\n");
            lines.extend(vendor.iter().map(|vendor| format!("  vendor: {vendor}\n")));
            lines.extend(model.iter().map(|model| format!("  model: {}\n", quoted(model))));
            lines
        }
        Verdict::Undecided => format!(
            "# DECIDE: if {name}, in {flavors}, is a GPU, uncomment this.\n\
             #- property: {property}\n#  expression: {expression}\n"
        ),
        Verdict::Machine => format!(
            "# DECIDE: {name}, in {flavors}, is a whole machine.\n\
             # If it has GPUs, state them in compute.flavors.metadata.\n"
        ),
    };
    indented(&lines, 6)
}

fn indented(text: &str, spaces: usize) -> String {
    text.lines().map(|line| format!("{:spaces$}{}\n", "", line.trim_end())).collect()
}

/// Single quotes keep an expression's backslashes readable, but cannot hold every character.
fn quoted(text: &str) -> String {
    if !text.contains(is_unprintable) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    super::output::escape_unprintable(&serde_json::Value::from(text).to_string())
}
