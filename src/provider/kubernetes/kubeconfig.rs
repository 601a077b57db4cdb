//! How to reach a cluster, from a Secret. No message quotes it.
//!
//! A kubeconfig can run commands and read files, so whoever writes one could take over the daemon
//! or its own token. Only the fields below are read, and no library ever sees the file.

use secrecy::SecretString;
use serde_json::Value;

use super::addresses;
use super::capacity::ClusterAccess;
use crate::manifest::{SecretData, ca_bundle, urls};
use crate::support::yaml;

/// Each with what to do in its place.
const REFUSED: [(&str, &str); 6] = [
    ("exec", "runs a command; use a service account's token"),
    ("auth-provider", "runs a plugin; use a service account's token"),
    ("tokenFile", "reads a local file; use token"),
    ("client-certificate", "reads a local file; embed it with `kubectl config view --flatten`"),
    ("client-key", "reads a local file; embed it with `kubectl config view --flatten`"),
    ("certificate-authority", "reads a local file; embed it with `kubectl config view --flatten`"),
];

/// `section` is the Region's `spec.kubernetes`. An error goes on from the Secret's name.
pub fn access(secret: &SecretData, section: &Value) -> Result<ClusterAccess, String> {
    let given = |name: &str| section[name].as_str();
    let own_address = addresses::own(section)?;
    let endpoint = own_address.as_deref().or(given("apiEndpoint"));
    let mut access = match (secret.get("kubeconfig")?, secret.get("token")?) {
        (Some(text), _) => from_kubeconfig(text, endpoint)
            .map_err(|error| format!("has a kubeconfig that is refused: {error}"))?,
        (None, Some(token)) => ClusterAccess {
            server: endpoint.and_then(|text| urls::server(text).ok()).ok_or(
                "has a token, which needs a URL in spec.kubernetes.apiEndpoint, or an entry of \
                    serverAddressByClientCIDRs that covers this machine",
            )?,
            ca_bundle: secret
                .get("caBundle")?
                .or(secret.get("ca.crt")?)
                .map(ca_bundle)
                .transpose()
                .map_err(|error| format!("is refused: its caBundle {error}"))?,
            tls_server_name: None,
            skip_tls_verify: false,
            proxy: None,
            proxy_headers: Default::default(),
            token: Some(token.trim().into()),
            client: None,
        },
        (None, None) => return Err("needs the key kubeconfig, or token and caBundle".to_owned()),
    };
    if let Some(text) = given("proxyURL") {
        let proxy = urls::public_proxy(text).map_err(|_| "waits for a valid proxyURL")?;
        access.proxy = Some(proxy.as_str().into());
    }
    Ok(access)
}

fn from_kubeconfig(text: &str, endpoint: Option<&str>) -> Result<ClusterAccess, String> {
    let config = yaml::documents::<Value>(text.as_bytes())?.into_iter().next().unwrap_or_default();
    let entries = |kind: &str| config[format!("{kind}s")].as_array().map_or(&[][..], Vec::as_slice);
    for kind in ["user", "cluster"] {
        let is_set = |field: &str| {
            entries(kind).iter().any(|it| !it[kind][field].is_null() && it[kind][field] != "")
        };
        if let Some((field, fix)) = REFUSED.iter().find(|(field, _)| is_set(field)) {
            return Err(format!("{field} {fix}"));
        }
    }
    let named = |kind: &str, name: &Value| {
        match (entries(kind), name.as_str().unwrap_or_default()) {
        ([only], "") => Ok(&only[kind]),
        (all, name) => all.iter().find(|it| it["name"] == name).map(|it| &it[kind]).ok_or(format!(
            "its current {kind} is not defined; write it with `kubectl config view --minify --flatten`"
        )),
    }
    };
    let context = named("context", &config["current-context"])?;
    let (cluster, user) =
        (named("cluster", &context["cluster"])?, named("user", &context["user"])?);
    let text = |section: &Value, name: &str| {
        section[name].as_str().map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned)
    };
    if !user["as"].is_null() {
        return Err("it impersonates another user; give that user's own token".to_owned());
    }
    let token = text(user, "token").map(SecretString::from);
    let unwrapped = |name| text(user, name).map(|it| it.split_whitespace().collect::<String>());
    let client =
        unwrapped("client-certificate-data").zip(unwrapped("client-key-data").map(Into::into));
    if token.is_none() && client.is_none() {
        return Err("its user needs token, or client-certificate-data and client-key-data".into());
    }
    let server = urls::server(endpoint.or(cluster["server"].as_str()).unwrap_or_default());
    let proxy = text(cluster, "proxy-url").as_deref().map(urls::proxy).transpose();
    let roots = text(cluster, "certificate-authority-data").as_deref().map(ca_bundle).transpose();
    Ok(ClusterAccess {
        server: server.map_err(|error| format!("server {error}"))?,
        ca_bundle: roots.map_err(|_| "certificate-authority-data is not base64 of certificates")?,
        tls_server_name: text(cluster, "tls-server-name"),
        skip_tls_verify: cluster["insecure-skip-tls-verify"] == true,
        proxy: proxy.map_err(|error| format!("proxy-url {error}"))?.map(|url| url.as_str().into()),
        proxy_headers: Default::default(),
        token,
        client,
    })
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;
    use serde_json::json;

    use super::*;

    fn read(cluster: &str, user: &str) -> Result<ClusterAccess, String> {
        let kubeconfig = format!(
            "current-context: b
contexts: [{{name: a, context: {{cluster: a, user: a}}}}, {{name: b, context: {{cluster: b, user: b}}}}]
clusters: [{{name: a, cluster: {{server: 'https://a'}}}}, {{name: b, cluster: {{{cluster}}}}}]
users: [{{name: a, user: {{token: other}}}}, {{name: b, user: {{{user}}}}}]"
        );
        access(
            &SecretData::from_manifest(&json!({"stringData": {"kubeconfig": kubeconfig}})),
            &json!({}),
        )
    }

    #[test]
    fn the_current_context_is_used() {
        let access =
            read("server: 'https://b:6443', proxy-url: 'http://u:hunter2@p'", "token: hunter2")
                .unwrap();
        assert_eq!(access.server.as_str(), "https://b:6443/");
        assert_eq!(access.token.as_ref().unwrap().expose_secret(), "hunter2");
        assert!(access.proxy.is_some() && !format!("{access:?}").contains("hunter2"));
    }

    #[test]
    fn commands_and_local_files_are_refused_and_nothing_is_quoted() {
        let server = "server: 'https://b'";
        for (cluster, user, cause) in [
            (server, "token: t, exec: {command: hunter2}", "exec runs a command"),
            (server, "auth-provider: {name: hunter2}", "auth-provider runs a plugin"),
            (server, "tokenFile: hunter2", "tokenFile reads a local file"),
            (server, "client-certificate: hunter2", "client-certificate reads"),
            (server, "client-key: hunter2", "client-key reads"),
            ("certificate-authority: hunter2", "token: t", "certificate-authority reads"),
            (server, "token: t, as: hunter2", "impersonates"),
            (server, "password: hunter2", "needs token"),
            (server, "token: *hunter2", "line 4"),
            ("server: 'https://u:hunter2@b'", "token: t", "server must be a URL"),
        ] {
            let error = read(cluster, user).unwrap_err();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
