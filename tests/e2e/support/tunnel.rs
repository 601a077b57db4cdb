//! An HTTP or SOCKS proxy that can be cut, to stand for the network between two sites.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub struct Tunnel {
    pub url: String,
    is_cut: Arc<Mutex<CancellationToken>>,
    connections: Arc<AtomicUsize>,
    /// The last `CONNECT` request.
    pub head: Arc<Mutex<String>>,
}

impl Tunnel {
    /// `scheme` is `http` or `socks5`.
    pub async fn start(scheme: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let (is_cut, connections, head) = Default::default();
        let tunnel = Self { url, is_cut, connections, head };
        let this = tunnel.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                this.connections.fetch_add(1, Ordering::SeqCst);
                let is_cut = this.is_cut.lock().unwrap().clone();
                tokio::spawn(is_cut.run_until_cancelled_owned(relay(
                    stream,
                    scheme,
                    this.head.clone(),
                )));
            }
        });
        tunnel
    }

    /// Breaks every connection, and each new one.
    pub fn cut(&self) {
        self.is_cut.lock().unwrap().cancel();
    }

    pub fn mend(&self) {
        *self.is_cut.lock().unwrap() = CancellationToken::new();
    }

    pub fn was_used(&self) -> bool {
        self.connections.load(Ordering::SeqCst) > 0
    }
}

async fn relay(client: TcpStream, scheme: &str, head: Arc<Mutex<String>>) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let (port, consent): (_, &[u8]) = match scheme {
        "http" => (read_connect(&mut client, &head).await?, b"HTTP/1.1 200 OK\r\n\r\n"),
        _ => (read_socks(&mut client).await?, &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]),
    };
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.write_all(consent).await?;
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}

/// This and the next return the port that is asked for.
async fn read_connect(client: &mut BufReader<TcpStream>, seen: &Mutex<String>) -> io::Result<u16> {
    let mut head = String::new();
    while client.read_line(&mut head).await? > 2 {}
    seen.lock().unwrap().clone_from(&head);
    let port = head.strip_prefix("CONNECT 127.0.0.1:").and_then(|rest| rest.split(' ').next());
    port.unwrap_or_default().parse().map_err(io::Error::other)
}

/// RFC 1928, with no login, and the target as an IPv4 address.
async fn read_socks(client: &mut BufReader<TcpStream>) -> io::Result<u16> {
    let [_version, methods] = client.read_u16().await?.to_be_bytes();
    client.read_exact(&mut vec![0; methods.into()]).await?;
    client.write_all(&[5, 0]).await?;
    match client.read_u64().await?.to_be_bytes() {
        [5, 1, 0, 1, 127, 0, 0, 1] => client.read_u16().await,
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}
