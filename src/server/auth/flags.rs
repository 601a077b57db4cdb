//! The flags that choose how callers are authenticated.

use std::path::PathBuf;

/// Any of the three sources can be used beside the others.
#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("authenticator").multiple(true)))]
pub struct Flags {
    /// Static tokens, one a line: token,user,uid,"group1,group2"
    #[arg(long, env = "REGIOND_TOKEN_FILE", value_name = "FILE", group = "authenticator")]
    pub token_file: Option<PathBuf>,

    /// Accept Kubernetes tokens that were issued for this audience
    #[arg(long, env = "REGIOND_TOKEN_REVIEW_AUDIENCE", value_name = "AUDIENCE")]
    #[arg(group = "authenticator", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub token_review_audience: Option<String>,

    /// Accept tokens of this OIDC issuer, written exactly as in their iss claim
    #[arg(long, env = "REGIOND_OIDC_ISSUER", value_name = "URL")]
    #[arg(group = "authenticator", requires = "oidc_audience")]
    pub oidc_issuer: Option<String>,

    /// The audience that OIDC tokens must have
    #[arg(long, env = "REGIOND_OIDC_AUDIENCE", value_name = "AUDIENCE", requires = "oidc_issuer")]
    pub oidc_audience: Option<String>,

    /// PEM certificates to trust for the issuer, beside the system's
    #[arg(long, env = "REGIOND_OIDC_CA_FILE", value_name = "FILE", requires = "oidc_issuer")]
    pub oidc_ca_file: Option<PathBuf>,

    /// The claim that names the caller; the name gets the prefix oidc:
    #[arg(long, env = "REGIOND_OIDC_USERNAME_CLAIM", value_name = "CLAIM", default_value = "sub")]
    pub oidc_username_claim: String,

    /// The claim that lists the caller's groups; dots lead into it, as in realm_access.roles
    #[arg(long, env = "REGIOND_OIDC_GROUPS_CLAIM", value_name = "CLAIM", default_value = "groups")]
    pub oidc_groups_claim: String,

    /// YAML that gives roles and organizations to users, groups and claims
    #[arg(long, env = "REGIOND_BINDINGS", value_name = "FILE", requires = "authenticator")]
    pub bindings: Option<PathBuf>,
}
