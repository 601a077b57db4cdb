//! The manifests that `init` writes. They are text rather than values, to carry comments.

use secrecy::ExposeSecret;

use crate::domain::flavor::RawFlavor;
use crate::domain::text::{enumerate, excerpt, is_unprintable};
use crate::manifest::API_VERSION;
use crate::provider::openstack::admin::proposal::{Proposal, Verdict, propose_classes};
use crate::provider::openstack::bootable::ProposedQuotas;
use crate::provider::openstack::{Account, CloudAddress};

pub fn secret(name: &str, account: &Account) -> String {
    let project = account.project_id.as_deref().map(|id| format!("  project-id: {}\n", quoted(id)));
    let pem = |key, text| format!("  {key}: |\n{}", indented(text, 4));
    let certificate = account.certificate.as_ref().map(|own| {
        format!(
            "  # The client certificate of the login that ran `regiond init`. Better, give it its own.\n{}{}",
            pem("tls.crt", own.certificate.expose_secret()),
            pem("tls.key", own.key.expose_secret())
        )
    });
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
{}{}",
        quoted(name),
        quoted(&account.domain_id),
        quoted(&account.user_id),
        quoted(account.password.expose_secret()),
        project.unwrap_or_default(),
        certificate.unwrap_or_default(),
    )
}

/// What `init` has learnt of a cloud.
pub struct Findings {
    pub flavors: Vec<RawFlavor>,
    pub proposals: Vec<Proposal>,
    pub quotas: ProposedQuotas,
    /// Placement's resource classes, if the login may list them.
    pub classes: Option<Vec<String>>,
}

/// `secret` names the Secret of its account.
pub fn region(
    name: &str,
    secret: &str,
    address: &CloudAddress,
    findings: &Findings,
    keys: &[String],
) -> String {
    let Findings { flavors, proposals, quotas, classes } = findings;
    let [name, secret, endpoint] = [name, secret, address.endpoint.as_str()].map(quoted);
    let identity = identity(quotas);
    let mut place = format!("    interface: {}\n", quoted(&address.interface));
    place.extend(address.region_name.iter().map(|it| format!("    regionName: {}\n", quoted(it))));
    place.extend(
        address.ca_bundle.iter().map(|pem| format!("    caBundle: |\n{}", indented(pem, 6))),
    );
    let descriptors: String = proposals.iter().map(descriptor).collect();
    let (limits, aliases) =
        (limits(flavors, proposals), pci_aliases(proposals, classes.as_deref()));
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
{limits}      # Proposed from the names in the flavors' extra specs. Check each vendor and model.
      gpuDescriptors:
{descriptors}{aliases}    image:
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

/// What kubeadm needs, as far as that hides no flavor which may have a GPU.
fn limits(flavors: &[RawFlavor], proposals: &[Proposal]) -> String {
    let is_special =
        |it: &&RawFlavor| proposals.iter().any(|proposal| proposal.flavors.contains(&it.name));
    let line = |rule: &str, hides: fn(&RawFlavor) -> bool| match flavors
        .iter()
        .filter(is_special)
        .find(|flavor| hides(flavor))
    {
        Some(flavor) => format!("# This would hide {}.\n#{rule}\n", excerpt(&flavor.name)),
        None => format!("{rule}\n"),
    };
    let lines = [
        line("minCpus: 2", |flavor| flavor.cpus < 2),
        line("minMemory: 2Gi", |flavor| flavor.memory_mib < 2048),
        line("excludeSwap: true", |flavor| flavor.swap_mib > 0),
    ];
    indented(&format!("# What kubeadm needs.\n{}", lines.concat()), 6)
}

fn pci_aliases(proposals: &[Proposal], classes: Option<&[String]>) -> String {
    let pairs = propose_classes(proposals, classes.unwrap_or_default());
    if pairs.is_empty() {
        return String::new();
    }
    let is_spare = |class: &&String| {
        class.starts_with("CUSTOM_PCI_") && !pairs.iter().any(|it| it.1 == Some(class.as_str()))
    };
    let spare = match classes.map(|all| Vec::from_iter(all.iter().filter(is_spare))) {
        None => "This login may not list Placement's classes.".to_owned(),
        Some(spare) if spare.is_empty() => {
            "Placement has no other class of PCI devices.".to_owned()
        }
        Some(spare) => format!("Placement also has {}.", excerpt(&enumerate(&spare))),
    };
    let entry = |&(alias, class): &(&str, Option<&str>)| match class {
        Some(class) => format!("- {{name: {}, resourceClass: {}}}\n", quoted(alias), quoted(class)),
        None => format!(
            "# DECIDE: the class of {}, if Placement tracks it. {spare}\n#- {{name: {}, resourceClass: CUSTOM_}}\n",
            excerpt(alias),
            quoted(alias)
        ),
    };
    let lines = format!(
        "# For counting capacity. Proposed from Placement's classes; check them against nova.conf.
# For exact counts of flavors with pinned CPUs or huge pages, also add hosts; see docs/capacity.md.
pciAliases:\n{}",
        String::from_iter(pairs.iter().map(entry))
    );
    indented(&lines, 6)
}

fn descriptor(Proposal { property, expression, name, verdict, flavors }: &Proposal) -> String {
    let (name, flavors) = (excerpt(name), excerpt(&enumerate(flavors)));
    let (property, expression) = (quoted(property), quoted(expression));
    let lines = match verdict {
        Verdict::Gpu { vendor, model, memory_gib, is_share } => {
            let mut lines =
                format!("# In {flavors}.\n- property: {property}\n  expression: {expression}\n");
            lines.extend(vendor.iter().map(|vendor| format!("  vendor: {vendor}\n")));
            lines.extend(model.iter().map(|model| format!("  model: {}\n", quoted(model))));
            lines.extend(memory_gib.iter().map(|gib| format!("  memory: {gib}Gi\n")));
            lines.extend(is_share.then_some("  share: true\n"));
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
    crate::support::yaml::escape_unprintable(&serde_json::Value::from(text).to_string())
}
