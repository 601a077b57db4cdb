//! A proxy in front of the real services that can drop, delay, fail or alter chosen calls.
//!
//! It rewrites each token's catalog to point at itself, so it sees every call that follows. It
//! also leaves out the parts of the lab that only other tests asked for.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{HeaderMap, Method, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use super::{Api, Kube, Lab, Part, Reply, Service, Value, json};

/// A call on its way to the cloud. A rule may edit it.
#[derive(Clone, Debug)]
pub struct Call {
    pub service: Service,
    pub method: Method,
    /// With the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Call {
    /// The call without its IDs and values, such as `Keystone GET /v3/users/_`.
    pub fn label(&self) -> String {
        let (path, query) = self.path.split_once('?').unwrap_or((&self.path, ""));
        let mask = |part| if str::len(part) >= 32 { "_" } else { part };
        let path: Vec<&str> = path.split('/').map(mask).collect();
        let hidden = if query.contains("os_hidden") { " (hidden)" } else { "" };
        format!("{} {} {}{hidden}", self.service, self.method, path.join("/"))
    }

    pub fn is(&self, label: &str) -> bool {
        self.label() == label
    }
}

pub const LOGIN: &str = "Keystone POST /v3/auth/tokens";
pub const FLAVORS: &str = "Nova GET /v2.1/flavors/detail";
pub const IMAGES: &str = "Glance GET /v2/images";

/// What becomes of a call.
pub enum Action {
    Pass,
    /// The cloud never sees it.
    Answer(u16, Value),
    Redirect(String),
    /// 429, with this many seconds in `Retry-After`.
    Throttle(u32),
    /// The cloud does it, and its reply is edited.
    Alter(Box<dyn FnOnce(&mut Value) + Send>),
    /// The cloud does it, and the connection breaks.
    LoseReply,
    /// It waits at the gate, before the cloud sees it.
    HoldBefore(Gate),
    /// The cloud does it, and the reply waits at the gate.
    HoldAfter(Gate),
}

impl Action {
    pub fn fail(status: u16) -> Self {
        Self::Answer(status, json!({"error": {"message": "injected"}}))
    }

    pub fn alter(edit: impl FnOnce(&mut Value) + Send + 'static) -> Self {
        Self::Alter(Box::new(edit))
    }
}

/// Holds calls until a test lets them go.
#[derive(Clone)]
pub struct Gate(Arc<(Semaphore, Semaphore)>);

impl Gate {
    pub fn new() -> Self {
        Self(Arc::new((Semaphore::new(0), Semaphore::new(0))))
    }

    pub async fn reached(&self) {
        let arrival = tokio::time::timeout(std::time::Duration::from_secs(120), self.0.0.acquire());
        arrival.await.expect("no call reached the gate").unwrap().forget();
    }

    pub fn open(&self) {
        self.0.1.close();
    }

    async fn wait(&self) {
        self.0.0.add_permits(1);
        let _closed = self.0.1.acquire().await;
    }
}

type Rule = Box<dyn FnMut(&mut Call) -> Action + Send>;

#[derive(Default)]
struct State {
    rule: Option<Rule>,
    calls: Vec<Call>,
    /// Every password, token and credential secret that went by.
    secrets: BTreeSet<String>,
    created_projects: Vec<String>,
    /// What to do once a store write that was let through has happened.
    after_write: Option<Action>,
    in_flight: usize,
    has_placement: bool,
}

#[derive(Clone)]
pub struct Proxy {
    pub url: String,
    state: Arc<Mutex<State>>,
    upstream: Api,
    lab: &'static Lab,
    pub parts: &'static [Part],
}

impl Proxy {
    pub async fn start(tls: Option<TlsAcceptor>) -> Self {
        Self::before(Lab::plain(), &[], tls).await
    }

    pub async fn before(
        lab: &'static Lab,
        parts: &'static [Part],
        tls: Option<TlsAcceptor>,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let proxy = Self {
            url,
            state: Arc::default(),
            upstream: Api::new("").trusting(&Kube::shared().ca),
            lab,
            parts,
        };
        let this = proxy.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                let (this, tls) = (this.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => this.serve(tls.accept(stream).await.ok()?).await,
                        None => this.serve(stream).await,
                    }
                });
            }
        });
        proxy
    }

    pub fn endpoint(&self, service: Service) -> String {
        format!("{}/{service}", self.url)
    }

    /// Decides the fate of every call from now on.
    pub fn rule(&self, rule: impl FnMut(&mut Call) -> Action + Send + 'static) {
        self.state.lock().unwrap().rule = Some(Box::new(rule));
    }

    /// Decides the fate of calls with one label, and passes the rest.
    pub fn on(
        &self,
        label: &'static str,
        mut rule: impl FnMut(&mut Call) -> Action + Send + 'static,
    ) {
        self.rule(move |call| if call.is(label) { rule(call) } else { Action::Pass });
    }

    /// Calls to Placement go straight to the lab, unless this comes before the daemon's login.
    pub fn include_placement(&self) {
        self.state.lock().unwrap().has_placement = true;
    }

    pub fn pass_all(&self) {
        self.state.lock().unwrap().rule = None;
    }

    /// The calls since this was last asked.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.state.lock().unwrap().calls)
    }

    pub fn count(&self, label: &str) -> usize {
        self.state.lock().unwrap().calls.iter().filter(|call| call.is(label)).count()
    }

    pub fn secrets(&self) -> BTreeSet<String> {
        self.state.lock().unwrap().secrets.clone()
    }

    /// The IDs of the projects created since this was last asked.
    pub fn take_created_projects(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().created_projects)
    }

    /// Whether the cloud has answered every call that was passed on.
    pub fn is_idle(&self) -> bool {
        self.state.lock().unwrap().in_flight == 0
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin) -> Option<()> {
        let service = hyper::service::service_fn(|request| self.handle(request));
        let http = hyper::server::conn::http1::Builder::new();
        http.serve_connection(TokioIo::new(stream), service).await.ok()
    }

    async fn handle(&self, request: Request<Incoming>) -> io::Result<Response<reqwest::Body>> {
        let (parts, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let target = parts.uri.path_and_query().unwrap().as_str();
        let (service, path) = target[1..].split_once('/').unwrap();
        let mut call = Call {
            service: service.parse().unwrap(),
            method: parts.method,
            path: format!("/{path}"),
            headers: parts.headers,
            body: serde_json::from_slice(&body).unwrap_or_default(),
        };
        if call.path.contains("watch=true") {
            return self.request(&call).send().await.map(Response::from).map_err(io::Error::other);
        }
        let mut reply = match self.decide(&mut call) {
            Action::Answer(status, body) => return Ok(response(status, HeaderMap::new(), &body)),
            Action::Redirect(to) => {
                let location = [(hyper::header::LOCATION, to.parse().unwrap())];
                return Ok(response(307, location.into_iter().collect(), &Value::Null));
            }
            Action::Throttle(seconds) => {
                let pause = [(hyper::header::RETRY_AFTER, seconds.into())];
                return Ok(response(429, pause.into_iter().collect(), &Value::Null));
            }
            Action::Pass => self.forward(&call).await,
            Action::Alter(edit) => {
                let mut reply = self.forward(&call).await;
                edit(&mut reply.json);
                reply
            }
            Action::LoseReply => {
                self.forward(&call).await;
                return Err(io::Error::other("the reply is lost"));
            }
            Action::HoldBefore(gate) => {
                gate.wait().await;
                self.forward(&call).await
            }
            Action::HoldAfter(gate) => {
                let reply = self.forward(&call).await;
                gate.wait().await;
                reply
            }
        };
        reply.headers.remove("content-length");
        reply.headers.remove("transfer-encoding");
        Ok(response(reply.status, reply.headers, &reply.json))
    }

    /// A store write asks twice, before and after. Rules see it as one call, like any other.
    fn decide(&self, call: &mut Call) -> Action {
        let state = &mut *self.state.lock().unwrap();
        if call.service == Service::Store {
            match call.path.strip_suffix("/before") {
                Some(write) => call.path = write.to_owned(),
                None => return state.after_write.take().unwrap_or(Action::Pass),
            }
        }
        let action = state.rule.as_mut().map_or(Action::Pass, |rule| rule(call));
        state.calls.push(call.clone());
        match action {
            Action::LoseReply | Action::HoldAfter(_) if call.service == Service::Store => {
                state.after_write = Some(action);
                Action::Pass
            }
            action => action,
        }
    }

    /// In a task of its own, since the cloud carries on when a caller is killed.
    async fn forward(&self, call: &Call) -> Reply {
        if call.service == Service::Store {
            return Reply {
                status: 200,
                headers: HeaderMap::new(),
                bytes: vec![],
                json: json!({}),
            };
        }
        let request = self.request(call);
        self.state.lock().unwrap().in_flight += 1;
        let (this, call) = (self.clone(), call.clone());
        let exchange = tokio::spawn(async move {
            let mut reply = Reply::to(request).await;
            this.redirect_catalog(&mut reply.json);
            this.note(&call, &reply);
            reply
        });
        exchange.await.unwrap()
    }

    fn request(&self, call: &Call) -> reqwest::RequestBuilder {
        let mut headers = call.headers.clone();
        headers.remove("host");
        headers.remove("content-length");
        let origin = match call.service {
            Service::Kube => std::env::var("KUBE_LAB_URL").unwrap(),
            service => self.lab.origin(service),
        };
        let url = format!("{origin}{}", call.path);
        let request = self.upstream.request(call.method.clone(), &url).headers(headers);
        if call.body.is_null() { request } else { request.body(call.body.to_string()) }
    }

    fn redirect_catalog(&self, body: &mut Value) {
        let Some(catalog) = body.pointer_mut("/token/catalog") else { return };
        let entries = catalog.as_array_mut().unwrap();
        for (part, name) in [(Part::Cinder, "cinder"), (Part::Octavia, "octavia")] {
            entries.retain(|entry| entry["name"] != name || self.parts.contains(&part));
        }
        for entry in entries.iter_mut().filter(|_| !self.parts.contains(&Part::Region2)) {
            entry["endpoints"].as_array_mut().unwrap().retain(|it| it["region_id"] != "RegionTwo");
        }
        let mut text = catalog.to_string();
        use Service::*;
        let placement = self.state.lock().unwrap().has_placement.then_some(Placement);
        for service in
            [Keystone, Nova, Glance, Neutron, Cinder, Octavia, NovaTwo].into_iter().chain(placement)
        {
            text = text.replace(&self.lab.origin(service), &self.endpoint(service));
        }
        *catalog = serde_json::from_str(&text).unwrap();
    }

    fn note(&self, call: &Call, reply: &Reply) {
        let mut state = self.state.lock().unwrap();
        state.in_flight -= 1;
        let secrets = [
            call.body["user"]["password"].as_str(),
            call.body["auth"]["identity"]["password"]["user"]["password"].as_str(),
            reply.json["application_credential"]["secret"].as_str(),
            reply.headers.get("x-subject-token").and_then(|token| token.to_str().ok()),
        ];
        state.secrets.extend(secrets.into_iter().flatten().map(str::to_owned));
        if call.is("Keystone POST /v3/projects") && reply.is_ok() {
            state.created_projects.push(super::text(&reply.json["project"]["id"]));
        }
    }
}

fn response(status: u16, headers: HeaderMap, body: &Value) -> Response<reqwest::Body> {
    let bytes = match body {
        Value::Null => Bytes::new(),
        Value::String(raw) => raw.clone().into(),
        json => json.to_string().into(),
    };
    let mut response = Response::new(reqwest::Body::from(bytes));
    *response.status_mut() = status.try_into().unwrap();
    *response.headers_mut() = headers;
    response
}
