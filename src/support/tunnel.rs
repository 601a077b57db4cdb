//! Many byte streams over one WebSocket, which are opened by the end that was dialled.
//!
//! A WebSocket passes HTTP proxies and Ingresses. Its binary messages carry yamux, which gives each
//! stream its own flow control. Its text messages carry each end's state, of which only the latest
//! matters. Both ends send pings, and give up on a silent connection.

use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use futures::{Sink, SinkExt, StreamExt};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::{Instant, timeout};
use tokio_tungstenite::WebSocketStream;
pub use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_util::compat::{FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
use tokio_util::io::{InspectReader, ReaderStream};

const MAX_STREAMS: usize = 1024;
const PING_PERIOD: Duration = Duration::from_secs(10);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const BUFFER: usize = 16 << 10;
const LARGEST_MESSAGE: usize = 256 << 10;
/// By how much the streams' windows may grow together, on a link with a long round trip.
const WINDOW_GROWTH: usize = 16 << 20;
const CLOSED: &str = "its tunnel has closed";

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

pub type Stream = Box<dyn Io>;

/// One end. It works while the future that came with it runs.
pub struct Tunnel {
    requests: mpsc::Sender<oneshot::Sender<yamux::Stream>>,
    permits: Arc<Semaphore>,
    heard: Arc<Mutex<Instant>>,
    /// The other end's state, which is empty until it has sent one.
    pub remote_state: watch::Receiver<String>,
}

/// A stream that the other end has opened.
pub struct Arrival(yamux::Stream);

impl Arrival {
    pub async fn accept(self) -> std::io::Result<Stream> {
        let mut stream = self.0.compat();
        // This acknowledges it. yamux opens no more streams while 256 wait for that.
        let _empty = stream.write(&[]).await?;
        Ok(Box::new(stream))
    }
}

impl Tunnel {
    /// `socket` has been upgraded. The future runs the tunnel, and gives the cause of its end.
    pub fn start(
        socket: impl Io,
        role: Role,
        own_state: watch::Receiver<String>,
        on_arrival: impl FnMut(Arrival) + Send + 'static,
    ) -> (Self, impl Future<Output = anyhow::Error> + Send + 'static) {
        let (requests, requested) = mpsc::channel(1);
        let (state_sender, remote_state) = watch::channel(String::new());
        let heard = Arc::new(Mutex::new(Instant::now()));
        let permits = Arc::new(Semaphore::new(MAX_STREAMS));
        let tunnel = Self { requests, permits, heard: heard.clone(), remote_state };
        let run = async move {
            let config = WebSocketConfig::default()
                .read_buffer_size(BUFFER)
                .write_buffer_size(BUFFER)
                .max_frame_size(Some(LARGEST_MESSAGE))
                .max_message_size(Some(LARGEST_MESSAGE));
            let (sink, source) =
                WebSocketStream::from_raw_socket(socket, role, Some(config)).await.split();
            let (inner, outer) = tokio::io::duplex(2 * BUFFER);
            let (outgoing, incoming) = tokio::io::split(outer);
            let Err(cause) = tokio::select! {
                ended = multiplex(inner, role, requested, on_arrival) => ended,
                ended = send(outgoing, own_state, sink) => ended,
                ended = receive(source, incoming, state_sender, &heard) => ended,
            };
            cause
        };
        (tunnel, run)
    }

    pub async fn open(&self) -> anyhow::Result<Stream> {
        let permit = self.permits.clone().try_acquire_owned();
        let permit = permit.map_err(|_| anyhow!("its tunnel carries {MAX_STREAMS} requests"))?;
        let (reply, opened) = oneshot::channel();
        self.requests.send(reply).await.ok().context(CLOSED)?;
        let stream = opened.await.ok().context(CLOSED)?;
        // The closure is only a place for the permit to last as long as the stream.
        Ok(Box::new(InspectReader::new(stream.compat(), move |_| {
            let _held = &permit;
        })))
    }

    /// When the other end last sent anything.
    pub fn heard(&self) -> Instant {
        *self.heard.lock()
    }
}

async fn multiplex(
    pipe: DuplexStream,
    role: Role,
    mut requests: mpsc::Receiver<oneshot::Sender<yamux::Stream>>,
    mut on_arrival: impl FnMut(Arrival),
) -> anyhow::Result<Infallible> {
    // Reaching yamux's own limit ends the connection, and it counts a closed stream a moment longer.
    let most = 2 * MAX_STREAMS;
    let mut config = yamux::Config::default();
    config.set_max_num_streams(most);
    let windows = most * yamux::DEFAULT_CREDIT as usize + WINDOW_GROWTH;
    config.set_max_connection_receive_window(Some(windows));
    let mode = if role == Role::Client { yamux::Mode::Client } else { yamux::Mode::Server };
    let mut connection = yamux::Connection::new(pipe.compat(), config, mode);
    let mut waiting = None;
    poll_fn(|context| {
        loop {
            if waiting.is_none()
                && let Poll::Ready(request) = requests.poll_recv(context)
            {
                waiting = request;
            }
            if waiting.is_some()
                && let Poll::Ready(stream) = connection.poll_new_outbound(context)?
                && let Some(reply) = waiting.take()
            {
                let _or_nobody_waits = reply.send(stream);
                continue;
            }
            let stream =
                ready!(connection.poll_next_inbound(context)).context("it was closed")??;
            // Each would hold a window of data, for as long as the other end chose.
            if role == Role::Server {
                return Poll::Ready(Err(anyhow!("the end that dialled opened a stream")));
            }
            on_arrival(Arrival(stream));
        }
    })
    .await
}

async fn send(
    bytes: impl AsyncRead + Unpin,
    mut state: watch::Receiver<String>,
    mut sink: impl Sink<Message, Error = tungstenite::Error> + Unpin,
) -> anyhow::Result<Infallible> {
    let mut chunks = ReaderStream::with_capacity(bytes, BUFFER);
    let mut pings = tokio::time::interval(PING_PERIOD);
    pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    state.mark_changed();
    loop {
        let message = tokio::select! {
            chunk = chunks.next() => Message::Binary(chunk.context("it was closed")??),
            Ok(()) = state.changed() => Message::text(state.borrow_and_update().as_str()),
            _ = pings.tick() => Message::Ping(Default::default()),
        };
        sink.send(message).await?;
    }
}

async fn receive(
    mut source: impl futures::Stream<Item = tungstenite::Result<Message>> + Unpin,
    mut bytes: impl AsyncWrite + Unpin,
    state: watch::Sender<String>,
    heard: &Mutex<Instant>,
) -> anyhow::Result<Infallible> {
    loop {
        let take_one = async {
            match source.next().await.transpose()? {
                Some(Message::Binary(chunk)) => bytes.write_all(&chunk).await?,
                Some(Message::Text(text)) => drop(state.send_replace(text.to_string())),
                Some(Message::Close(_)) | None => bail!("it was closed"),
                Some(_) => {}
            }
            Ok(())
        };
        let silent = |_| anyhow!("nothing came for {} s", LONGEST_SILENCE.as_secs());
        timeout(LONGEST_SILENCE, take_one).await.map_err(silent)??;
        *heard.lock() = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    fn fixed(state: &str) -> watch::Receiver<String> {
        watch::channel(state.to_owned()).1
    }

    /// The accepting end of a tunnel, whose dialling end sends back what follows a `+`.
    fn to_an_echo() -> Tunnel {
        let (near, far) = tokio::io::duplex(1 << 10);
        let echo = |arrival: Arrival| {
            tokio::spawn(async move {
                let (mut from, mut to) = tokio::io::split(arrival.accept().await?);
                match from.read_u8().await? {
                    b'+' => tokio::io::copy(&mut from, &mut to).await,
                    _ => tokio::io::copy(&mut from, &mut tokio::io::sink()).await,
                }
            });
        };
        tokio::spawn(Tunnel::start(far, Role::Client, fixed(""), echo).1);
        let (tunnel, run) = Tunnel::start(near, Role::Server, fixed(""), drop);
        tokio::spawn(run);
        tunnel
    }

    async fn open_with(tunnel: &Tunnel, first: &[u8]) -> Stream {
        let stream = timeout(Duration::from_hours(1), tunnel.open()).await;
        let mut stream = stream.expect("it never opened").unwrap();
        stream.write_all(first).await.unwrap();
        stream
    }

    #[tokio::test(start_paused = true)]
    async fn streams_that_get_no_answer_hold_up_no_other_and_one_too_many_is_refused() {
        let (tunnel, mut streams) = (to_an_echo(), Vec::new());
        for _ in 1..MAX_STREAMS {
            streams.push(open_with(&tunnel, b"-").await);
        }
        let mut last = open_with(&tunnel, b"+a").await;
        assert_eq!(last.read_u8().await.unwrap(), b'a');
        let refusal = tunnel.open().await.err().unwrap();
        assert_eq!(refusal.to_string(), "its tunnel carries 1024 requests");
        drop(last);
        assert_eq!(open_with(&tunnel, b"+b").await.read_u8().await.unwrap(), b'b');
    }

    #[tokio::test(start_paused = true)]
    async fn a_stream_that_nobody_reads_holds_up_no_other() {
        let tunnel = to_an_echo();
        let mut unread = open_with(&tunnel, b"+").await;
        let filled = timeout(Duration::from_mins(5), unread.write_all(&vec![0; 32 << 20])).await;
        assert!(filled.is_err(), "it was buffered without bound");
        assert_eq!(open_with(&tunnel, b"+a").await.read_u8().await.unwrap(), b'a');
    }

    #[tokio::test(start_paused = true)]
    async fn the_end_that_dialled_cannot_open_a_stream() {
        let (near, far) = tokio::io::duplex(1 << 10);
        let (dialling, run) = Tunnel::start(far, Role::Client, fixed(""), drop);
        tokio::spawn(run);
        let dialled = tokio::spawn(Tunnel::start(near, Role::Server, fixed(""), drop).1);
        let _stream = open_with(&dialling, b"a").await;
        let cause = timeout(Duration::from_hours(1), dialled).await.unwrap().unwrap();
        assert_eq!(cause.to_string(), "the end that dialled opened a stream");
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_connection_is_given_up() {
        let (near, _silent) = tokio::io::duplex(1 << 10);
        let (tunnel, run) = Tunnel::start(near, Role::Server, fixed(""), drop);
        assert_eq!(run.await.to_string(), "nothing came for 30 s");
        assert_eq!(tunnel.open().await.err().unwrap().to_string(), "its tunnel has closed");
    }
}
