//! A folder of manifests. A file that turns bad keeps its last good content.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Context;
use jiff::Timestamp;
use tokio::sync::watch;

use super::contents;
use super::manifest::{Manifest, Manifests};
use crate::catalog::Declaration;
use crate::domain::access::Audience;
use crate::domain::organization::Directory;
use crate::domain::peer::{HubDeclaration, PeerDeclaration, Sharing};
use crate::manifest::region::SecretRef;
use crate::manifest::{SecretData, declare_peer, hub, organization};
use crate::provider::declare;
use crate::support::watch_files::Contents;

pub struct Folder {
    path: PathBuf,
    files: BTreeMap<String, File>,
    /// Stands in for `creationTimestamp`, and does not move when a file is edited.
    first_seen: BTreeMap<String, Timestamp>,
}

#[derive(Default)]
struct File {
    last_good: Manifests,
    error: Option<String>,
}

impl Folder {
    /// Reads the folder once. Only a folder that cannot be listed is an error.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        Ok(Self::with(path, read(path)?))
    }

    /// Also returns its later contents, which are for [`Folder::absorb`].
    pub(super) fn watch(path: &Path) -> anyhow::Result<(Self, watch::Receiver<Contents>)> {
        let first = read(path)?;
        Ok((Self::with(path, first.clone()), contents::watch(path, first)?))
    }

    fn with(path: &Path, contents: Contents) -> Self {
        let mut folder =
            Self { path: path.to_owned(), files: BTreeMap::new(), first_seen: BTreeMap::new() };
        folder.absorb(contents);
        folder
    }

    pub(super) fn absorb(&mut self, contents: Contents) {
        self.files.retain(|name, _| contents.contains_key(name));
        for (name, bytes) in contents {
            let file = self.files.entry(name.clone()).or_default();
            let error = match bytes.and_then(|bytes| Manifests::parse(&bytes)) {
                Ok(manifests) => {
                    file.last_good = manifests;
                    None
                }
                Err(error) => Some(format!("{name}: {error}")),
            };
            if let Some(error) = error.as_ref().filter(|_| error != file.error) {
                tracing::error!(
                    file = name,
                    error,
                    "bad manifest file; what it last defined stays"
                );
            }
            file.error = error;
        }

        let mut first_seen = BTreeMap::new();
        for (name, file) in &self.files {
            for region in &file.last_good.regions {
                let known = self.first_seen.get(&region.name).copied();
                first_seen.insert(region.name.clone(), known.unwrap_or_else(|| self.born(name)));
            }
        }
        if first_seen.is_empty() && self.peer_manifests().next().is_none() {
            tracing::warn!(folder = %self.path.display(), "no Region is defined");
        }
        self.first_seen = first_seen;
    }

    fn born(&self, file: &str) -> Timestamp {
        let time = self.path.join(file).metadata().and_then(|it| it.created().or(it.modified()));
        time.ok().and_then(|time| time.try_into().ok()).unwrap_or_else(Timestamp::now)
    }

    /// What is wrong with each bad file.
    pub fn errors(&self) -> impl Iterator<Item = &String> {
        self.files.values().filter_map(|file| file.error.as_ref())
    }

    /// The Secret of this name.
    pub fn secret_named(&self, name: &str) -> Result<SecretData, String> {
        self.secret(&SecretRef { namespace: None, name: name.to_owned() })
    }

    /// The file that defines a Region.
    pub fn file_of_region(&self, name: &str) -> Option<PathBuf> {
        let defines = |file: &File| file.last_good.regions.iter().any(|it| it.name == name);
        self.files.iter().find(|(_, file)| defines(file)).map(|(name, _)| self.path.join(name))
    }

    /// The file that defines a Secret, and whether it holds nothing else.
    pub fn file_of_secret(&self, name: &str) -> Option<(PathBuf, bool)> {
        let defines = |file: &File| file.last_good.secrets.iter().any(|it| it.name == name);
        let (name, file) = self.files.iter().find(|(_, file)| defines(file))?;
        Some((self.path.join(name), file.last_good.objects == 1))
    }

    /// The names of its Secrets.
    pub fn secret_names(&self) -> impl Iterator<Item = &str> {
        self.files.values().flat_map(|file| &file.last_good.secrets).map(|it| it.name.as_str())
    }

    /// Each with the name of its file.
    fn peer_manifests(&self) -> impl Iterator<Item = (&String, &Manifest)> {
        self.files
            .iter()
            .flat_map(|(name, file)| file.last_good.peers.iter().map(move |it| (name, it)))
    }

    pub fn has_secrets(&self) -> bool {
        self.files.values().any(|file| !file.last_good.secrets.is_empty())
    }

    /// One declaration for each Region's name.
    pub fn declarations(&self) -> Vec<Declaration> {
        let mut declared: BTreeMap<&str, (String, Declaration)> = BTreeMap::new();
        for (name, file) in &self.files {
            for region in &file.last_good.regions {
                let place = format!("{name}: line {}", region.line);
                let first_seen = self.first_seen.get(&region.name).copied().unwrap_or_default();
                let mut declaration = declare(&region.value, first_seen, |it| self.secret(it));
                declaration.settings =
                    declaration.settings.map_err(|error| region.locate(name, &error));
                for warning in &mut declaration.warnings {
                    *warning = region.locate(name, warning);
                }
                if let Some(error) = &file.error {
                    declaration
                        .warnings
                        .push(format!("{error}; its last good content stays in force"));
                }
                // Letting either twin win could let a stray copy switch verification off.
                if let Some((other, twin)) = declared.get(region.name.as_str()) {
                    let error = format!("it is defined twice, at {other} and {place}; remove one");
                    declaration.settings = Err(error);
                    if twin.trust != declaration.trust {
                        declaration.trust.extend(twin.trust.clone());
                        declaration.meta.audience = Audience::ADMINS;
                        declaration.meta.sharing = Sharing::default();
                    }
                }
                declared.insert(&region.name, (place, declaration));
            }
        }
        declared.into_values().map(|(_, declaration)| declaration).collect()
    }

    /// One declaration for each Peer's name.
    pub fn peer_declarations(&self) -> Vec<PeerDeclaration> {
        let mut declared = BTreeMap::new();
        for (file, manifest) in self.peer_manifests() {
            let mut declaration =
                declare_peer(&manifest.value, self.born(file), |named| self.secret(named));
            // A manifest that was exported from a cluster is no longer in it.
            declaration.uid = None;
            declaration.pinned = None;
            if declared.contains_key(&manifest.name) {
                declaration.settings = Err("it is defined twice; remove one".to_owned());
            }
            declaration.settings =
                declaration.settings.map_err(|error| manifest.locate(file, &error));
            declared.insert(&manifest.name, declaration);
        }
        declared.into_values().collect()
    }

    /// One declaration for each Hub's name.
    pub fn hub_declarations(&self) -> Vec<HubDeclaration> {
        let mut declared = BTreeMap::new();
        for (name, file) in &self.files {
            for manifest in &file.last_good.hubs {
                let mut declaration = hub::declare(&manifest.value, |named| self.secret(named));
                if declared.contains_key(&manifest.name) {
                    declaration.route = Err("it is defined twice; remove one".to_owned());
                }
                declaration.route =
                    declaration.route.map_err(|error| manifest.locate(name, &error));
                declared.insert(&manifest.name, declaration);
            }
        }
        declared.into_values().collect()
    }

    pub fn organizations(&self) -> Directory {
        let mut directory = Directory::default();
        for (name, file) in &self.files {
            if file.error.is_some() && file.last_good.objects == 0 {
                directory.doubt = Some(format!(
                    "the manifest file {name} cannot be read, and may set some; an admin must correct it"
                ));
            }
            for manifest in &file.last_good.organizations {
                let mut declared = organization::declare(&manifest.value, None);
                if directory.organizations.contains_key(&manifest.name) {
                    declared.limits = Err("it is defined twice; remove one".to_owned());
                }
                declared.limits = declared.limits.map_err(|error| manifest.locate(name, &error));
                directory.organizations.insert(manifest.name.clone(), declared);
            }
        }
        directory
    }

    /// A missing namespace, on either side, matches any; an exact match wins over that.
    pub(super) fn secret(&self, wanted: &SecretRef) -> Result<SecretData, String> {
        let all = self
            .files
            .iter()
            .flat_map(|(file, it)| it.last_good.secrets.iter().map(move |s| (file, s)));
        let named: Vec<_> = all.filter(|(_, secret)| secret.name == wanted.name).collect();
        let (mut found, mut loose): (Vec<_>, Vec<_>) =
            named.into_iter().partition(|(_, secret)| secret.namespace == wanted.namespace);
        if found.is_empty() {
            loose.retain(|(_, secret)| secret.namespace.is_none() || wanted.namespace.is_none());
            found = loose;
        }
        let name = &wanted.name;
        match found.as_slice() {
            [(_, secret)] => Ok(secret.data.clone()),
            [(a, _), (b, _), ..] => {
                Err(format!("Secret {name:?} is in both {a} and {b}; remove one"))
            }
            [] => {
                let namespace = wanted.namespace.iter().map(|it| format!(" of namespace {it:?}"));
                Err(format!(
                    "Secret {name:?}{} is not in the folder; add it{}",
                    namespace.collect::<String>(),
                    self.errors()
                        .take(3)
                        .map(|error| format!(", or fix {error}"))
                        .collect::<String>(),
                ))
            }
        }
    }
}

fn read(path: &Path) -> anyhow::Result<Contents> {
    contents::read(path)
        .with_context(|| format!("cannot read the --config folder {}", path.display()))
}
