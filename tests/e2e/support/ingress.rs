//! nginx, set up as ingress-nginx sets it up: it ends TLS, and takes turns between its backends.

use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::*;

pub struct Ingress {
    pub url: String,
    pub ca: String,
    _process: Child,
    _home: TempDir,
}

impl Ingress {
    /// The backends are addresses that speak `scheme`. They need not be up yet.
    pub async fn start(scheme: &str, backends: &[String]) -> Self {
        let (home, address) = (TempDir::new().unwrap(), free_address());
        let (ca, certificate, key) = tls::certificate();
        let servers: String =
            backends.iter().map(|it| format!("server {it} max_fails=0;")).collect();
        let folders = ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"];
        let folders: String = folders.map(|name| format!("{name}_temp_path {name};")).concat();
        // With no master process it keeps its user, but as root it still looks the setting up.
        let config = format!(
            "user root root; daemon off; error_log stderr crit; master_process off; pid pid; events {{}}
            http {{
                access_log off; {folders}
                map $http_upgrade $upgrading {{ default upgrade; '' ''; }}
                upstream replicas {{ {servers} keepalive 8; }}
                server {{
                    listen {address} ssl; ssl_certificate tls.crt; ssl_certificate_key tls.key;
                    location / {{
                        proxy_pass {scheme}://replicas; proxy_http_version 1.1; proxy_buffering off;
                        proxy_set_header Upgrade $http_upgrade;
                        proxy_set_header Connection $upgrading;
                        proxy_set_header X-Forwarded-For $remote_addr;
                    }}
                }}
            }}"
        );
        for (name, content) in [("nginx.conf", config), ("tls.crt", certificate), ("tls.key", key)]
        {
            std::fs::write(home.path().join(name), content).unwrap();
        }
        let mut nginx = Command::new("nginx");
        nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(home.path());
        let process = nginx.kill_on_drop(true).spawn().unwrap();
        eventually("nginx listens", || async {
            tokio::net::TcpStream::connect(&address).await.is_ok()
        })
        .await;
        Self { url: format!("https://{address}"), ca, _process: process, _home: home }
    }
}
