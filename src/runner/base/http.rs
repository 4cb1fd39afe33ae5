//! A read-only HTTP server for a few pages that are costly to make.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::Mutex;

/// The least that hyper allows.
const MOST_REQUEST_BYTES: usize = 8192;
const REQUEST_TIME: Duration = Duration::from_secs(5);
/// The first profile has to read the binaries' debug information.
const CONNECTION_TIME: Duration = Duration::from_secs(60);
/// A further one ends the oldest, so that idle clients cannot shut others out.
const MOST_CONNECTIONS: usize = 64;
const BETWEEN_CONNECTIONS: Duration = Duration::from_millis(2);
/// However often a page is asked for, making it takes at most this fraction of the time.
const DUTY: u32 = 10;
const LEAST_LIFE: Duration = Duration::from_secs(1);

/// Reads `[HOST:]PORT`. A bare port is on loopback.
pub fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim();
    let bare =
        text.trim_start_matches(':').parse().ok().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    bare.or_else(|| text.to_socket_addrs().ok()?.next())
        .ok_or("expected a port, or a host and a port such as 0.0.0.0:9464")
}

type Make = Box<dyn FnMut() -> Result<Vec<u8>> + Send>;

pub struct Page {
    pub path: &'static str,
    content_type: &'static str,
    source: Arc<Mutex<Source>>,
}

struct Source {
    make: Make,
    /// With the time until which it is served again.
    latest: Option<(Result<Bytes, String>, Instant)>,
}

impl Page {
    pub fn new(
        path: &'static str,
        content_type: &'static str,
        make: impl FnMut() -> Result<Vec<u8>> + Send + 'static,
    ) -> Self {
        Self {
            path,
            content_type,
            source: Arc::new(Mutex::new(Source { make: Box::new(make), latest: None })),
        }
    }

    async fn content(&self) -> Result<Bytes, String> {
        let mut source = self.source.clone().lock_owned().await;
        if let Some((content, _)) =
            source.latest.as_ref().filter(|(_, until)| Instant::now() < *until)
        {
            return content.clone();
        }
        let make = move || {
            let began = Instant::now();
            let content = (source.make)().map(Bytes::from).map_err(|error| format!("{error:#}\n"));
            let life = (began.elapsed() * DUTY).clamp(LEAST_LIFE, CONNECTION_TIME);
            source.latest = Some((content.clone(), Instant::now() + life));
            content
        };
        tokio::task::spawn_blocking(make).await.map_err(|error| error.to_string())?
    }
}

pub struct Server {
    listener: TcpListener,
    runtime: tokio::runtime::Runtime,
}

impl Server {
    pub fn bind(address: SocketAddr) -> Result<Self> {
        let listener =
            TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            listener,
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        })
    }

    /// For the user, who may have left the port to the kernel.
    pub fn describe(&self, pages: &[Page]) -> Result<String> {
        let address = self.listener.local_addr()?;
        let links: Vec<_> =
            pages.iter().map(|page| format!("http://{address}{}", page.path)).collect();
        Ok(format!("serving {}", links.join(" and ")))
    }

    /// Returns only if it cannot begin.
    pub fn serve(self, pages: Vec<Page>) -> Result<Infallible> {
        let pages: Arc<[Page]> = pages.into();
        self.runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            let mut connections = VecDeque::<tokio::task::JoinHandle<_>>::new();
            loop {
                if let Ok((stream, _)) = listener.accept().await {
                    connections.retain(|it| !it.is_finished());
                    let excess = connections.len().saturating_sub(MOST_CONNECTIONS - 1);
                    connections.drain(..excess).for_each(|oldest| oldest.abort());
                    let talk = tokio::time::timeout(CONNECTION_TIME, talk(stream, pages.clone()));
                    connections.push_back(tokio::spawn(talk));
                }
                tokio::time::sleep(BETWEEN_CONNECTIONS).await;
            }
        })
    }
}

async fn talk(stream: tokio::net::TcpStream, pages: Arc<[Page]>) {
    let service = hyper::service::service_fn(|request| {
        let (pages, (head, _)) = (pages.clone(), request.into_parts());
        async move { Ok::<_, Infallible>(answer(&pages, &head.method, head.uri.path()).await) }
    });
    let mut options = http1::Builder::new();
    options.timer(TokioTimer::new()).header_read_timeout(REQUEST_TIME).half_close(true);
    options.keep_alive(false).max_buf_size(MOST_REQUEST_BYTES);
    let _ = options.serve_connection(TokioIo::new(stream), service).await;
}

async fn answer(pages: &[Page], method: &Method, path: &str) -> Response<Full<Bytes>> {
    const TEXT: &str = "text/plain; charset=utf-8";
    let (status, content_type, body) = match pages.iter().find(|page| page.path == path) {
        _ if method != Method::GET && method != Method::HEAD => {
            (StatusCode::METHOD_NOT_ALLOWED, TEXT, Bytes::new())
        }
        Some(page) => match page.content().await {
            Ok(content) => (StatusCode::OK, page.content_type, content),
            Err(why) => (StatusCode::SERVICE_UNAVAILABLE, TEXT, why.into()),
        },
        None => {
            let paths: Vec<_> = pages.iter().map(|page| page.path).collect();
            (StatusCode::NOT_FOUND, TEXT, format!("mishim serves {}\n", paths.join(" and ")).into())
        }
    };
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    response
}
