//! Past each limit comes a clear refusal, from a daemon whose memory is capped.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::join_all;
use reqwest::Method;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::catalog::check_listings;
use crate::support::proxy::{FLAVORS, Gate, IMAGES};
use crate::support::rig::demo_region;
use crate::support::*;

/// Runs the daemon after a line of shell.
fn after(daemon: &mut Daemon, shell: &[&str], line: &str) {
    let script = format!("{line} && exec \"$0\" \"$@\"");
    let prefix = shell.iter().map(|&it| it.to_owned()).chain(["-c".into(), script]);
    daemon.program.splice(0..0, prefix);
    daemon.env.push(("PATH".into(), std::env::var("PATH").unwrap()));
}

/// The chart's limit on memory, and the usual one on files.
fn cap(daemon: &mut Daemon) {
    after(daemon, &["sh"], "ulimit -d 524288 && ulimit -S -n 1024");
}

async fn send(daemon: &Daemon, request: &str) -> TcpStream {
    let mut stream =
        TcpStream::connect(daemon.root.base.trim_start_matches("http://")).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

async fn answer(stream: &mut TcpStream) -> String {
    let mut reply = vec![0; 4096];
    let length = stream.read(&mut reply).await.unwrap();
    String::from_utf8_lossy(&reply[..length]).into_owned()
}

#[tokio::test]
async fn oversized_and_slow_requests_are_refused() {
    let mut rig = Rig::new(&[]).await;
    cap(&mut rig.daemon);
    rig.start().await;
    let (api, daemon) = (rig.api(), &rig.daemon);
    let post = |body: String| {
        let api = api.with("content-type", "application/json");
        Reply::to(api.request(Method::POST, "/identities").body(body))
    };
    post(json!({"name": "x".repeat(512 << 10)}).to_string()).await.fails(413, "at most 512 KiB");
    post(format!("{{\"tags\":{}", "[".repeat(100_000))).await.fails(400, "tags[0]");
    let deep = format!("{{\"quotas\":{{\"gpus\":{}", "[".repeat(100_000));
    post(deep).await.fails(400, "recursion limit");
    post(json!({"tags": vec![json!({"": 0}); 70_000]}).to_string()).await.fails(400, "tags");
    let long_head = format!("GET / HTTP/1.1\r\nx: {}", "x".repeat(64 << 10));
    assert_contains(&answer(&mut send(daemon, &long_head).await).await, "431");
    let whole_head = format!("GET / HTTP/1.1\r\nx: {}\r\n\r\n", "x".repeat(100_000));
    assert_contains(&answer(&mut send(daemon, &whole_head).await).await, "431");
    api.delete(&format!("/identities/{}", "x".repeat(60_000))).await.fails(414, "at most 16 KiB");
    api.delete(&format!("/identities/{}", "x".repeat(16_000))).await.fails(404, "no such identity");
    assert!(daemon.log().lines().all(|line| line.len() < 4000));

    let head = "POST /api/v1/regions/demo/identities HTTP/1.1\r\nhost: localhost\r\n\
        content-length: 500000\r\n\r\n{";
    let slow = join_all((0..70).map(|_| async { answer(&mut send(daemon, head).await).await }));
    let usual = async {
        daemon.logs("\"status\":503").await;
        post(json!({"name": ""}).to_string()).await.fails(400, "1 to 255 characters");
        let chunked = "POST /api/v1/placements HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
            transfer-encoding: chunked\r\n\r\ne\r\n{\"replicas\":1}\r\n0\r\n\r\n";
        assert_contains(&answer(&mut send(daemon, chunked).await).await, "200 OK");
    };
    let (answers, ()) = tokio::join!(slow, usual);
    let saying = |part| answers.iter().filter(|answer| answer.contains(part)).count();
    assert_eq!((saying("took over 10 s"), saying("too many large bodies")), (64, 6));
    rig.ends_clean().await;
}

#[tokio::test]
async fn clients_that_never_finish_their_headers_or_never_read_are_cut_off() {
    let mut daemon = Daemon::standalone(&[]);
    daemon.start().await;
    let _mute = send(&daemon, "GET /api/v1/regions HTTP/1.1\r\n").await;
    // More replies than the sockets' buffers hold.
    let _deaf =
        send(&daemon, &"GET /openapi.json HTTP/1.1\r\nhost: localhost\r\n\r\n".repeat(500)).await;
    let causes = || {
        let mut all: Vec<_> =
            daemon.events("connection ended").iter().map(|it| text(&it["error"])).collect();
        all.sort();
        all
    };
    eventually("both are cut off", || async { causes().len() == 2 }).await;
    assert_contains(&causes()[0], "timed out");
    assert_contains(&causes()[1], "read header from client timeout");
}

#[tokio::test]
async fn connections_past_the_limit_are_told_so() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let mut daemon = Daemon::standalone(&[]);
    cap(&mut daemon);
    daemon.start().await;

    let mut idle = Vec::new();
    for _ in 0..4096 {
        idle.push(send(&daemon, "GET /api/v1/regions HTTP/1.1\r\n").await);
    }
    daemon.api.get("/regions").await.fails(503, "4096 connections");
    assert_eq!(daemon.admin.get("/healthz").await.status, 200);
    idle[4095].write_all(b"host: localhost\r\n\r\n").await.unwrap();
    assert_contains(&answer(&mut idle[4095]).await, "200 OK");
    drop(idle);
    eventually("it has room", || async { daemon.api.get("/regions").await.is_ok() }).await;
}

#[tokio::test]
async fn oversized_manifests_are_refused() {
    let mut daemon = Daemon::standalone(&[]);
    cap(&mut daemon);
    let doubling = (0..40).map(|level| format!("a{}: &a{0} [*a{level}, *a{level}]\n", level + 1));
    daemon.write("config/aliases.yaml", "a0: &a0 [x]\n".to_owned() + &doubling.collect::<String>());
    daemon.write("config/nested.yaml", format!("a: {}{}", "{a: ".repeat(200), "}".repeat(200)));
    daemon.write("config/long.yaml", "#".repeat((4 << 20) + 1));
    let descriptor = |expression: String| json!({"property": "p", "expression": expression});
    let cases = [
        (vec![descriptor(format!("({})", "a".repeat(1024)))], "longer than 1024 bytes"),
        (vec![descriptor(r"((?:\pL{1000}){1000})".into())], "size limit"),
        (vec![descriptor("(a)".into()); 129], "at most 128"),
    ];
    for (index, (descriptors, _)) in cases.iter().enumerate() {
        let mut region = demo_region("http://127.0.0.1:1");
        region["metadata"]["name"] = format!("r{index}").into();
        region["spec"]["openstack"]["compute"]["gpuDescriptors"] = json!(descriptors);
        daemon.write(&format!("config/r{index}.json"), region);
    }
    daemon.start().await;

    let errors: Vec<String> = daemon
        .events("bad manifest file; what it last defined stays")
        .iter()
        .map(|it| text(&it["error"]))
        .collect();
    assert_eq!(errors.len(), 3);
    for (error, cause) in errors.iter().zip(["through aliases", "over 4 MiB", "nested too deeply"])
    {
        assert_contains(error, cause);
    }
    for (index, (_, cause)) in cases.iter().enumerate() {
        daemon.says(&format!("/regions/r{index}"), cause).await;
    }
}

/// A server that answers each request with `head`, then with `chunk` for ever, `pause` apart.
async fn broken_cloud(head: String, chunk: Vec<u8>, pause: Duration) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let script = Arc::new((head, chunk));
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let script = script.clone();
            tokio::spawn(async move {
                answer(&mut stream).await;
                let mut sent = stream.write_all(script.0.as_bytes()).await;
                while sent.is_ok() {
                    tokio::time::sleep(pause).await;
                    sent = stream.write_all(&script.1).await;
                }
            });
        }
    });
    url
}

#[tokio::test]
async fn clouds_that_hang_drip_or_send_garbage_trouble_no_other_region() {
    let mut rig = Rig::new(&[]).await;
    cap(&mut rig.daemon);
    let ok = "HTTP/1.1 200 OK\r\n";
    let heavy = format!("[{}0]", "{\"\":0},".repeat(1_000_000));
    let (never, second) = (Duration::from_hours(1), Duration::from_secs(1));
    let clouds = [
        ("hangs", String::new(), vec![], never, "timed out at"),
        ("drips", format!("{ok}\r\n"), vec![b' '], second, "timed out at"),
        ("babbles", "\u{1}not HTTP\r\n\r\n".to_owned(), vec![], never, "failed at"),
        ("floods", format!("{ok}\r\n"), vec![b' '; 1 << 20], Duration::ZERO, "over 32 MiB"),
        (
            "swells",
            format!("{ok}connection: close\r\ncontent-length: {}\r\n\r\n{heavy}", heavy.len()),
            vec![],
            never,
            "too many parts",
        ),
    ];
    for (name, head, chunk, pause, _) in clouds.clone() {
        let mut region = demo_region(&broken_cloud(head, chunk, pause).await);
        // Before `demo` in every order.
        region["metadata"]["name"] = format!("a-{name}").into();
        rig.daemon.write(&format!("config/a-{name}.json"), region);
    }
    rig.start().await;
    check_listings(&rig.api()).await;
    assert!(rig.create(json!({})).await.works().await);
    for (name, .., cause) in clouds {
        let path = format!("/regions/a-{name}");
        rig.daemon.says(&path, cause).await;
        rig.daemon.api.get(&format!("{path}/flavors")).await.fails(503, cause);
    }
}

#[tokio::test]
async fn a_list_without_an_end_is_given_up() {
    let mut rig = Rig::new(&[]).await;
    cap(&mut rig.daemon);
    let endless = |padding: usize| {
        move |_: &mut proxy::Call| {
            let (id, padding) = (unique("image"), ",".repeat(padding));
            let next = format!("/v2/images?marker={id}");
            Action::Answer(200, json!({"images": [{"id": id, "x": padding}], "next": next}))
        }
    };
    rig.proxy.on(IMAGES, endless(0));
    rig.launch().await;
    rig.reports("lists over 1000 pages").await;
    rig.proxy.on(IMAGES, endless(500_000));
    rig.reports("or 256 MiB").await;
}

#[tokio::test]
async fn calls_to_a_cloud_are_bounded_and_obey_retry_after() {
    let rig = Rig::ready(&["--refresh-interval=1h"]).await;
    let (api, roles) = (rig.api(), "Keystone GET /v3/roles");
    let (gate, arrived) = (Gate::new(), Arc::new(AtomicUsize::new(0)));
    let (hold, count) = (gate.clone(), arrived.clone());
    rig.proxy.on("Keystone GET /v3/projects", move |_| {
        count.fetch_add(1, Ordering::SeqCst);
        Action::HoldBefore(hold.clone())
    });
    let release = async {
        eventually("eight calls wait", || async { arrived.load(Ordering::SeqCst) >= 8 }).await;
        rig.daemon.has_started(12, "/drift").await;
        assert!(api.get("/flavors").await.is_ok());
        // This reads the store after the twelve have, which is their last step before the call.
        assert!(api.get("/identities").await.is_ok());
        assert_eq!(arrived.load(Ordering::SeqCst), 8);
        gate.open();
    };
    let (audits, ()) = tokio::join!(join_all((0..12).map(|_| api.get("/drift"))), release);
    assert!(audits.iter().all(Reply::is_ok));

    let (mut asked_at, asked_before) = (None, rig.proxy.count(roles));
    rig.proxy.on(roles, move |_| match asked_at.replace(std::time::Instant::now()) {
        None => Action::Throttle(1),
        Some(then) if then.elapsed() < Duration::from_secs(1) => Action::fail(400),
        Some(_) => Action::Throttle(600),
    });
    for _ in 0..2 {
        api.post("/identities", json!({})).await.fails(503, "as Retry-After asked");
    }
    api.get("/drift").await.fails(503, "as Retry-After asked");
    assert_eq!((rig.proxy.count(roles) - asked_before, rig.proxy.count(FLAVORS)), (2, 1));
}

#[tokio::test]
async fn a_full_disk_fails_a_creation_before_the_cloud_is_changed() {
    let mut rig = Rig::new(&[]).await;
    let mount = "mkdir state && mount -t tmpfs -o size=16m none state";
    after(&mut rig.daemon, &["unshare", "--map-root-user", "--mount", "sh"], mount);
    rig.start().await;
    let earlier = rig.create(json!({})).await;
    let filler = format!("/proc/{}/cwd/state/filler", rig.daemon.pid());
    let filling = std::fs::write(&filler, vec![0; 16 << 20]);
    assert_eq!(filling.unwrap_err().kind(), std::io::ErrorKind::StorageFull);

    rig.proxy.take_calls();
    rig.api().post("/identities", json!({})).await.fails(503, "make room");
    assert!(
        rig.proxy
            .take_calls()
            .iter()
            .all(|call| call.method == Method::GET || call.is(proxy::LOGIN))
    );
    assert_eq!(rig.identities().await.len(), 1);

    std::fs::remove_file(filler).unwrap();
    rig.api().delete(&earlier.path).await.ok();
    assert!(rig.create(json!({})).await.works().await);
}
