//! Ports for programs that cannot be told to pick one.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering};

/// A loopback address that is free, and stays so: the kernel picks only higher ports by itself.
pub fn free_address() -> String {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    // Apart from the labs' ports, and most likely from those of another run.
    let first = 20_000 + (std::process::id() % 60) as u16 * 100;
    std::iter::repeat_with(|| format!("127.0.0.1:{}", first + NEXT.fetch_add(1, Ordering::Relaxed)))
        .find(|address| TcpListener::bind(address).is_ok())
        .unwrap()
}
