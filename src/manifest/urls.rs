//! Reading URLs. None is quoted back, since it may hold a password.

use url::Url;

/// Keystone's URL.
pub fn endpoint(text: &str) -> Result<Url, &'static str> {
    server(text)
        .map_err(|_| "must be a URL like https://keystone.example:5000, with no user or query")
}

/// Any server's URL.
pub fn server(text: &str) -> Result<Url, &'static str> {
    let is_bare = |url: &Url| url.query().is_none() && url.fragment().is_none() && !has_user(url);
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.filter(is_bare).ok_or("must be a URL like https://host.example, with no user or query")
}

/// A Kubernetes API's URL. As in Kubernetes, a host with or without a port stands for HTTPS.
pub fn api_server(text: &str) -> Result<Url, &'static str> {
    match text.trim() {
        url if url.contains("://") => server(url),
        host if host.parse::<std::net::Ipv6Addr>().is_ok() => server(&format!("https://[{host}]")),
        host => server(&format!("https://{host}")),
    }
}

/// A server's URL as people write it, with no slash at its end.
pub fn plain(url: &Url) -> String {
    url.as_str().trim_end_matches('/').to_owned()
}

/// A proxy's URL, from a Secret.
pub fn proxy(text: &str) -> Result<Url, &'static str> {
    let is_known = |url: &Url| matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h");
    let url = Url::parse(text.trim()).ok().filter(|url| is_known(url) && url.has_host());
    url.ok_or("must be an http, https or socks5 URL, like http://proxy.example:3128")
}

/// A proxy's URL, from a resource that many can read.
pub fn public_proxy(text: &str) -> Result<Url, &'static str> {
    Some(proxy(text)?).filter(|url| !has_user(url)).ok_or("is not secret, so it can have no user")
}

fn has_user(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}
