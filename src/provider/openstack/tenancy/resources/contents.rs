//! Surveying and removing every kind, in every region of the catalog.

use std::collections::HashSet;

use futures::StreamExt;
use futures::future::join_all;

use super::{Kind, Kinds, ProjectApi, obstacle};
use crate::domain::deletion::{Class, Item, Resource};
use crate::ports::CloudError;
use crate::provider::openstack::client::call::{Error, Service};
use crate::provider::openstack::client::session::Session;

const CONCURRENT_REMOVALS: usize = 16;

/// What one session can reach of a project. It reads each list once, so it is good for one survey.
pub struct Contents<'a> {
    /// In the order of removal.
    services: Vec<(ProjectApi<'a>, &'static [&'static dyn Kind])>,
}

impl<'a> Contents<'a> {
    pub async fn open(
        session: &'a Session,
        domain_id: &'a str,
        project_id: &'a str,
        kinds: Kinds,
    ) -> Result<Self, CloudError> {
        let token = session.token().await?;
        let mut services = Vec::new();
        for (service, kinds) in kinds {
            for (region, endpoint) in token.catalog.everywhere(service, session.address())? {
                let lists = Default::default();
                let api =
                    ProjectApi { session, service, region, endpoint, domain_id, project_id, lists };
                services.push((api, kinds));
            }
        }
        // Every identity was made with Nova's help, so such a catalog is not the whole cloud.
        if services.iter().all(|(api, _)| api.service != Service::Nova) {
            let message = "the project's catalog has no Nova, so its servers cannot be listed";
            return Err(CloudError::Refused(message.to_owned()));
        }
        Ok(Self { services })
    }

    /// It fails if any list does. A service that refuses us is reported as a blocker instead, since
    /// trying again will not help, and an admin may choose to abandon what it holds.
    pub async fn survey(&self) -> Result<Vec<Resource>, CloudError> {
        let lists = join_all(self.kinds().into_iter().map(|(api, kind)| list(api, kind))).await;
        let mut survey: Vec<Resource> = lists.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
        // Something that changed between two lists is in both, as a refusal is in each kind's.
        let mut seen = HashSet::new();
        survey.retain(|Resource { item, .. }| {
            seen.insert((item.kind.clone(), item.id.clone(), item.region.clone()))
        });
        Ok(survey)
    }

    /// Stops after the first kind that cannot be removed, since later ones may depend on it.
    pub async fn remove(&self, doomed: &[Item], removed: &mut Vec<Item>) -> Result<(), CloudError> {
        for (api, kind) in self.kinds() {
            let items =
                doomed.iter().filter(|it| it.kind == kind.name() && it.region == api.region);
            let removals: Vec<_> = items.map(|item| remove(api, kind, item)).collect();
            let at_once = if kind.is_independent() { CONCURRENT_REMOVALS } else { 1 };
            let outcomes: Vec<_> =
                futures::stream::iter(removals).buffered(at_once).collect().await;
            removed.extend(outcomes.iter().flatten().cloned());
            outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?;
        }
        Ok(())
    }

    fn kinds(&self) -> Vec<(&ProjectApi<'a>, &'static dyn Kind)> {
        let pairs =
            self.services.iter().flat_map(|(api, kinds)| kinds.iter().map(move |it| (api, *it)));
        pairs.collect()
    }
}

async fn list(api: &ProjectApi<'_>, kind: &dyn Kind) -> Result<Vec<Resource>, CloudError> {
    let mut resources = match kind.list(api).await {
        Ok(resources) => resources,
        Err(refusal) if refusal.is(403) => vec![unlisted(api.service, refusal)],
        Err(error) => {
            let region = Some(&api.region).filter(|region| !region.is_empty());
            let place = region.map(|region| format!(" in {region}")).unwrap_or_default();
            return Err(CloudError::from(error).within(&format!("the survey failed{place}")));
        }
    };
    resources.iter_mut().for_each(|resource| resource.item.region.clone_from(&api.region));
    Ok(resources)
}

async fn remove(api: &ProjectApi<'_>, kind: &dyn Kind, item: &Item) -> Result<Item, CloudError> {
    let failure = |error| CloudError::from(error).within(&format!("{item} was not removed"));
    kind.remove(api, &item.id).await.map(|()| item.clone()).map_err(failure)
}

fn unlisted(service: Service, refusal: Error) -> Resource {
    let reason = format!(
        "it would not list what the project holds ({}), so an operator must add a role that may \
         to the Region's identity.clusterRoles, and let Keystone's domain_managed_target_role \
         allow it",
        CloudError::from(refusal)
    );
    let (id, name) = (<&str>::from(service).to_owned(), format!("{service:?}"));
    Resource {
        item: Item { kind: "service".to_owned(), id, name, region: String::new() },
        class: Class::Unlisted,
        obstacle: Some(obstacle(reason)),
        needs: Vec::new(),
        serves: Vec::new(),
    }
}
