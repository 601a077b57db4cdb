//! What a pool's pods say of it.

use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::Value;

use crate::backend::kube::object::Object;
use crate::backend::kube::pools::PodView;
use crate::htcondor::{self, Holder, Role, object_name};
use crate::manifest::htcondor::HTCondorStatus;
use crate::manifest::{available, finished, unavailable};
use crate::ports::StoreError;
use crate::wire::ProvisioningStatus;

const PROVISIONED: &str = "Provisioned";

/// Why a pool's objects are not as its manifest says.
#[derive(Debug)]
pub struct Fault {
    pub reason: &'static str,
    pub message: String,
}

impl Fault {
    pub fn errored(message: impl ToString) -> Self {
        Self { reason: "Errored", message: message.to_string() }
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable(cause) => Self::errored(cause),
            StoreError::Conflict => {
                Self::errored("one of its objects kept changing; it is tried again")
            }
        }
    }
}

/// A pool at one moment.
pub struct Observed<'a> {
    pub name: String,
    pub spec: &'a Value,
    pub deadline: Timestamp,
    /// With those that are being deleted, which still hold their GPUs.
    pub pods: Vec<Arc<Object<PodView>>>,
    /// The UID of its submit node's StatefulSet. A pod of an earlier pool of this name has another.
    pub submit_set: Option<String>,
}

impl Observed<'_> {
    pub fn holders(&self) -> impl Iterator<Item = Holder<'_>> {
        self.pods.iter().map(|pod| {
            let ordinal = pod.name_any().rsplit('-').next().and_then(|last| last.parse().ok());
            let PodView { role, ref model, gpus, .. } = *pod.content;
            Holder { role, ordinal: ordinal.unwrap_or(u32::MAX), model, gpus }
        })
    }

    /// Its outcome and its command's exit code, if it has ended. That is for good.
    pub fn ending(&self, before: &HTCondorStatus, now: Timestamp) -> Option<(String, Option<i32>)> {
        let mut own = self.of(Role::Submit).filter(|pod| pod.owner == self.submit_set);
        let code = own.find_map(|pod| pod.exit_code).filter(|_| self.spec["interactive"] != true);
        match (&before.outcome, code) {
            (Some(outcome), _) => Some((outcome.clone(), before.exit_code)),
            (None, Some(0)) => Some(("Succeeded".to_owned(), code)),
            (None, Some(_)) => Some(("Failed".to_owned(), code)),
            (None, None) => (now >= self.deadline).then(|| ("DeadlineExceeded".to_owned(), None)),
        }
    }

    pub fn status(
        &self,
        before: &HTCondorStatus,
        ending: Option<(String, Option<i32>)>,
        fault: Option<Fault>,
    ) -> HTCondorStatus {
        let size = self.spec["size"].as_u64().and_then(|size| u32::try_from(size).ok());
        let workers = size.filter(|_| ending.is_none()).unwrap_or(1).saturating_sub(1);
        let (reason, message) = match (&ending, fault) {
            (_, Some(Fault { reason, message })) => (reason, message),
            (Some((_, code)), None) => ("Ended", self.epitaph(*code)),
            (None, None) => self.progress(workers),
        };
        let mut conditions = vec![match reason {
            PROVISIONED => available(
                (ProvisioningStatus::Provisioned, Some(message)),
                None,
                &before.conditions,
            ),
            _ => unavailable(reason, Some(message), &before.conditions),
        }];
        let (outcome, exit_code) =
            ending.map_or((None, None), |(outcome, code)| (Some(outcome), code));
        let end =
            outcome.iter().map(|it| finished(it, self.epitaph(exit_code), &before.conditions));
        conditions.extend(end);
        HTCondorStatus {
            conditions,
            size: (self.of(Role::Manager).count() + self.of(Role::Execute).count()) as u32,
            workers,
            ready_workers: self.ready(Role::Execute),
            outcome,
            exit_code,
            warnings: htcondor::warnings(self.spec),
            ..before.clone()
        }
    }

    fn epitaph(&self, exit_code: Option<i32>) -> String {
        let cause = exit_code.map_or("it reached its deadline".to_owned(), |it| {
            format!("its command ended with {it}")
        });
        let volume = object_name(&self.name, Role::Submit);
        format!("{cause}; its files stay on the volume claim {volume} until the pool is deleted")
    }

    fn progress(&self, workers: u32) -> (&'static str, String) {
        let staying = || self.pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
        let waiting =
            Vec::from_iter(staying().filter_map(|it| Some((it, it.content.no_room.as_ref()?))));
        let is_worker = |pod: &Object<PodView>| pod.content.role == Some(Role::Execute);
        let unplaced = Vec::from_iter(waiting.iter().filter(|(pod, _)| is_worker(pod)));
        let stuck = staying().find_map(|pod| Some((pod, pod.content.trouble.as_ref()?)));
        let ready = self.ready(Role::Execute);
        let counted = format!("{ready} of {workers} workers are ready");
        if let Some((_, cause)) = unplaced.first() {
            let count = unplaced.len();
            ("NoRoom", format!("the region has no room for {count} of {workers} workers: {cause}"))
        } else if let Some((pod, cause)) = stuck {
            ("Errored", format!("the pod {} does not start: {cause}", pod.name_any()))
        } else if let Some((pod, cause)) = waiting.first() {
            ("Provisioning", format!("the pod {} has no node: {cause}", pod.name_any()))
        } else if self.pods.len() < workers as usize + 2 {
            let fix = "if that lasts, `kubectl describe statefulset` says what refuses them";
            ("Provisioning", format!("{counted}, and some pods have not been created; {fix}"))
        } else if ready < workers || self.ready(Role::Manager) + self.ready(Role::Submit) < 2 {
            (
                "Provisioning",
                format!("{counted}, and some pods are starting, or finishing their jobs"),
            )
        } else {
            (PROVISIONED, counted)
        }
    }

    fn of(&self, role: Role) -> impl Iterator<Item = &PodView> {
        self.pods.iter().map(|pod| &*pod.content).filter(move |pod| pod.role == Some(role))
    }

    fn ready(&self, role: Role) -> u32 {
        self.of(role).filter(|pod| pod.is_ready).count() as u32
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pool_ends_for_good_with_its_own_command_or_at_its_deadline() {
        let (start, deadline) = (Timestamp::UNIX_EPOCH, Timestamp::MAX);
        let outcome = |spec: Value, (owner, exit_code): (&str, _), earlier: Option<&str>, now| {
            let pod = PodView {
                role: Some(Role::Submit),
                owner: Some(owner.into()),
                exit_code,
                ..PodView::default()
            };
            let pods = vec![Arc::new(Object { metadata: Default::default(), content: pod.into() })];
            let submit_set = Some("own".to_owned());
            let pool = Observed { name: "p".into(), spec: &spec, deadline, pods, submit_set };
            let before = HTCondorStatus { outcome: earlier.map(Into::into), ..Default::default() };
            pool.ending(&before, now).map(|(outcome, _)| outcome).unwrap_or_default()
        };
        let interactive = || json!({"interactive": true});
        assert_eq!(outcome(json!({}), ("own", Some(0)), None, deadline), "Succeeded");
        assert_eq!(outcome(json!({}), ("own", Some(3)), None, start), "Failed");
        assert_eq!(outcome(json!({}), ("an earlier pool's", Some(0)), None, start), "");
        assert_eq!(outcome(interactive(), ("own", Some(0)), None, start), "");
        assert_eq!(outcome(interactive(), ("own", None), None, deadline), "DeadlineExceeded");
        assert_eq!(outcome(interactive(), ("own", None), Some("Failed"), start), "Failed");
    }
}
