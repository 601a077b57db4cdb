//! The daemon's flags.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use axum::http::HeaderValue;
use ipnet::IpNet;
use tracing::level_filters::LevelFilter;

use crate::domain::address::parse_network;
use crate::domain::dns::{Name, Naming};
use crate::domain::units::parse_duration;
use crate::manifest;
use crate::server::{self, auth};
use crate::telemetry::logs;

/// The flags of `regiond serve`.
#[derive(Debug, clap::Args)]
pub struct Serve {
    /// The folder of Region and Secret manifests
    #[arg(
        long,
        env = "REGIOND_CONFIG",
        value_name = "DIR",
        required_unless_present = "kubernetes"
    )]
    pub config: Option<PathBuf>,

    /// The folder of the embedded store; created if missing
    #[arg(long, env = "REGIOND_STATE", value_name = "DIR", required_unless_present = "kubernetes")]
    pub state: Option<PathBuf>,

    /// Keep Regions, Secrets and Identities in Kubernetes: this pod's cluster, or KUBECONFIG's
    #[arg(long, env = "REGIOND_KUBERNETES", conflicts_with_all = ["config", "state"])]
    pub kubernetes: bool,

    /// The namespace of the Regions and Identities [default: the pod's, or the context's]
    #[arg(long, env = "REGIOND_NAMESPACE", value_name = "NS", conflicts_with = "config")]
    pub namespace: Option<String>,

    /// Other namespaces in which Regions may name Secrets
    #[arg(long, env = "REGIOND_SECRET_NAMESPACES", value_name = "NS,...")]
    #[arg(value_delimiter = ',', conflicts_with = "config")]
    pub secret_namespaces: Vec<String>,

    /// Do not watch the cluster for IdentityClaims
    #[arg(long, env = "REGIOND_NO_CLAIMS", conflicts_with = "config")]
    pub no_claims: bool,

    /// Do not look for Cluster API's objects, and so never wait for them
    #[arg(long, env = "REGIOND_NO_CLUSTER_API", conflicts_with = "config")]
    pub no_cluster_api: bool,

    /// Run the HTCondor pools that teams declare in their namespaces
    #[arg(long, env = "REGIOND_HTCONDOR", conflicts_with = "config")]
    pub htcondor: bool,

    /// Gives a new store the ID of a lost one, so that the drift check reports what that one left
    #[arg(long, env = "REGIOND_INSTALLATION_ID", value_name = "UUID")]
    pub installation_id: Option<uuid::Uuid>,

    /// This installation's name, for its peers [default: regiond- and the start of its ID]
    #[arg(long, env = "REGIOND_INSTALLATION_NAME", value_name = "NAME", value_parser = parse_name)]
    pub installation_name: Option<String>,

    /// The API's address; beyond loopback it needs an authenticator
    #[arg(long, env = "REGIOND_LISTEN", value_name = "ADDRESS")]
    #[arg(default_value = "127.0.0.1:8080", value_parser = parse_address)]
    pub listen: SocketAddr,

    /// The address of /healthz, /readyz and /metrics
    #[arg(long, env = "REGIOND_ADMIN_LISTEN", value_name = "ADDRESS")]
    #[arg(default_value = "127.0.0.1:9090", value_parser = parse_address)]
    pub admin_listen: SocketAddr,

    /// How often each cloud is read, give or take a tenth
    #[arg(long, env = "REGIOND_REFRESH_INTERVAL", value_name = "DURATION")]
    #[arg(default_value = "60s", value_parser = parse_duration)]
    pub refresh_interval: Duration,

    /// How long the last good listings are served while a cloud is down
    #[arg(long, env = "REGIOND_MAX_STALE", value_name = "DURATION")]
    #[arg(default_value = "1h", value_parser = parse_duration)]
    pub max_stale: Duration,

    /// How long a change in a region's health must hold before it is published
    #[arg(long, env = "REGIOND_HEALTH_THRESHOLD", value_name = "DURATION")]
    #[arg(default_value = "30s", value_parser = parse_duration)]
    pub health_threshold: Duration,

    /// When a half-made identity that nobody retries is rolled back
    #[arg(long, env = "REGIOND_ABANDON_AFTER", value_name = "DURATION")]
    #[arg(default_value = "10m", value_parser = parse_duration)]
    pub abandon_after: Duration,

    /// How often the records are compared with each cloud
    #[arg(long, env = "REGIOND_AUDIT_INTERVAL", value_name = "DURATION")]
    #[arg(default_value = "15m", value_parser = parse_duration)]
    pub audit_interval: Duration,

    /// How often each identity's servers are read, for its usage and its GPU quota
    #[arg(long, env = "REGIOND_USAGE_INTERVAL", value_name = "DURATION")]
    #[arg(default_value = "5m", value_parser = parse_duration)]
    pub usage_interval: Duration,

    /// How long usage is kept, also after an identity's deletion
    #[arg(long, env = "REGIOND_USAGE_RETENTION", value_name = "DURATION")]
    #[arg(default_value = "400d", value_parser = parse_duration)]
    pub usage_retention: Duration,

    /// How many identities each caller may create in a minute
    #[arg(long, env = "REGIOND_CREATIONS_PER_MINUTE", value_name = "N", default_value = "60")]
    pub creations_per_minute: NonZeroU32,

    /// A PEM certificate chain for the API; read again when it is renewed
    #[arg(long, env = "REGIOND_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// The certificate's PEM private key
    #[arg(long, env = "REGIOND_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// Serve TLS for these DNS names and addresses, from a CA that regiond keeps in the cluster
    #[arg(long, env = "REGIOND_TLS_NAMES", value_name = "NAME,...", value_delimiter = ',')]
    #[arg(value_parser = parse_tls_name, conflicts_with_all = ["tls_cert", "config"])]
    pub tls_names: Vec<String>,

    /// Other namespaces that get a ConfigMap with that CA's certificate
    #[arg(long, env = "REGIOND_TLS_CA_NAMESPACES", value_name = "NS,...", value_delimiter = ',')]
    #[arg(requires = "tls_names")]
    pub tls_ca_namespaces: Vec<String>,

    /// Web origins whose pages may call the API
    #[arg(long, env = "REGIOND_CORS_ORIGINS", value_name = "ORIGIN,...", value_delimiter = ',')]
    #[arg(value_parser = server::parse_origin, requires = "authenticator")]
    pub cors_origins: Vec<HeaderValue>,

    /// The networks of proxies whose X-Forwarded-For or Forwarded header is believed
    #[arg(long, env = "REGIOND_TRUSTED_PROXIES", value_name = "CIDR,...", value_delimiter = ',')]
    #[arg(value_parser = parse_network)]
    pub trusted_proxies: Vec<IpNet>,

    /// The DNS domain in which exported services get names
    #[arg(long, env = "REGIOND_DNS_DOMAIN", value_name = "NAME")]
    dns_domain: Option<Name>,

    /// A label before "svc" in those names, as Kubernetes Federation had
    #[arg(long, env = "REGIOND_DNS_FEDERATION", value_name = "NAME", requires = "dns_domain")]
    dns_federation: Option<Name>,

    /// The servers that the zone file names for that domain
    #[arg(long, env = "REGIOND_DNS_NAMESERVERS", value_name = "NAME,...", value_delimiter = ',')]
    #[arg(default_value = "localhost")]
    dns_nameservers: Vec<Name>,

    /// An OTLP/HTTP collector for traces, such as http://localhost:4318
    #[arg(long, env = "REGIOND_OTLP_ENDPOINT", value_name = "URL")]
    pub otlp_endpoint: Option<url::Url>,

    /// One of error, warn, info, debug and trace; audit lines are always written
    #[arg(long, env = "REGIOND_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    pub log_level: LevelFilter,

    /// How log lines are written
    #[arg(long, env = "REGIOND_LOG_FORMAT", value_name = "FORMAT", default_value = "json")]
    pub log_format: logs::Format,

    #[command(flatten, next_help_heading = "Authentication")]
    pub auth: auth::Flags,
}

impl Serve {
    /// Where exported services have their names, if they have any.
    pub fn naming(&self) -> anyhow::Result<Option<Naming>> {
        let Some(domain) = self.dns_domain.clone() else { return Ok(None) };
        anyhow::ensure!(
            !self.dns_nameservers.iter().any(|server| server.is_within(&domain)),
            "--dns-nameservers must be outside --dns-domain, whose zone has no address for them"
        );
        let (federation, nameservers) = (self.dns_federation.clone(), self.dns_nameservers.clone());
        Ok(Some(Naming { domain, federation, nameservers }))
    }
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let address = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    address.ok_or_else(|| "write it like 127.0.0.1:8080, 0.0.0.0:8080 or [::1]:8080".to_owned())
}

fn parse_tls_name(text: &str) -> Result<String, &'static str> {
    let name = rustls::pki_types::ServerName::try_from(text.strip_prefix("*.").unwrap_or(text));
    name.map(|_| text.to_owned()).map_err(|_| "give a DNS name or an IP address, with no port")
}

/// A name that a Peer could have.
pub fn parse_name(text: &str) -> Result<String, &'static str> {
    manifest::check_peer_name(text).map(|()| text.to_owned())
}
