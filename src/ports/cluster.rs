//! A Kubernetes cluster that is a region.

use std::sync::Arc;

use async_trait::async_trait;

use super::CloudError;
use crate::provider::kubernetes::capacity::{ClusterAccess, ClusterState};

/// Opens clusters.
pub trait ClusterConnector: Send + Sync {
    /// The cluster is watched for as long as the view is kept.
    fn connect(&self, access: &ClusterAccess) -> Result<Arc<dyn ClusterView>, CloudError>;
}

/// A cluster's nodes and pods.
#[async_trait]
pub trait ClusterView: Send + Sync {
    /// Probes the cluster, and returns all that is known of it or nothing.
    async fn read(&self) -> Result<ClusterState, CloudError>;

    /// Returns once another read may give another answer.
    async fn changed(&self);
}
