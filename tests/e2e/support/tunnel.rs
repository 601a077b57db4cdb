//! An HTTP proxy that can be cut, to stand for the network between two sites.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub struct Tunnel {
    pub url: String,
    is_cut: Arc<Mutex<CancellationToken>>,
    connections: Arc<AtomicUsize>,
}

impl Tunnel {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let tunnel = Self { url, is_cut: Arc::default(), connections: Arc::default() };
        let this = tunnel.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                this.connections.fetch_add(1, Ordering::SeqCst);
                let is_cut = this.is_cut.lock().unwrap().clone();
                tokio::spawn(is_cut.run_until_cancelled_owned(relay(stream)));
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

async fn relay(client: TcpStream) -> std::io::Result<()> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while client.read_line(&mut head).await? > 2 {}
    let port = head.strip_prefix("CONNECT 127.0.0.1:").and_then(|rest| rest.split(' ').next());
    let mut server = TcpStream::connect(format!("127.0.0.1:{}", port.unwrap_or_default())).await?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}
