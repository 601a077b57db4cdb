//! Putting our mark on a project that someone else made, and taking it off again.

use super::keystone::Keystone;
use super::marks::Resource;
use crate::domain::identity::{Mark, Part, Tag};
use crate::domain::text::excerpt;
use crate::ports::{Adoptable, CloudError};
use crate::provider::openstack::client::call::Error;
use crate::provider::openstack::client::session::Session;

/// `home` is the account's session in its own project.
pub async fn inspect(
    keystone: &Keystone,
    home: &Session,
    id: &str,
) -> Result<Result<Adoptable, String>, Error> {
    let is_home = home.token().await?.project_id.as_deref() == Some(id);
    let project = keystone.get(Part::Project, id).await?;
    Ok(match project.filter(|it| it.domain_id.as_ref() == Some(&keystone.domain_id)) {
        None => Err(format!(
            "the Region's domain has no project with the ID {:?}; give its ID, not its name",
            excerpt(id)
        )),
        Some(_) if is_home => {
            Err("that is the service account's own project; name another".to_owned())
        }
        Some(Resource { enabled: false, .. }) => {
            Err("that project is disabled; enable it first".to_owned())
        }
        Some(project) => Ok(Adoptable { mark: project.mark(), name: project.name }),
    })
}

/// It keeps the project's name, tags and description.
pub async fn mark(keystone: &Keystone, id: &str, mark: &Mark, tags: &[Tag]) -> Result<(), Error> {
    let gone = || CloudError::Refused("the project to adopt is gone".to_owned());
    let project = keystone.get(Part::Project, id).await?.ok_or_else(gone)?;
    if project.mark().is_some_and(|other| !other.is_of_the_same_region(mark)) {
        return Err(
            CloudError::Refused("another Region has just adopted that project".to_owned()).into()
        );
    }
    keystone.update(Part::Project, id, project.marked(mark, tags), None).await
}

/// What has another mark, or none, is left as it is.
pub async fn unmark(keystone: &Keystone, part: Part, id: &str, mark: &Mark) -> Result<(), Error> {
    let Some(ours) = keystone.get(part, id).await?.filter(|it| it.mark().as_ref() == Some(mark))
    else {
        return Ok(());
    };
    // Otherwise the account could take an unmarked project for its own.
    if part == Part::Project {
        let reader = keystone.role("reader").await?;
        for role in &reader {
            keystone.revoke(id, &keystone.session.user.id, role).await?;
        }
    }
    keystone.update(part, id, ours.unmarked(part), None).await
}
