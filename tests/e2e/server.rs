//! A web server on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::harness::Desk;

pub const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
pub const OK: &str = "200 OK";
pub const NOT_FOUND: &str = "404 Not Found";

pub struct Server {
    pub address: String,
    log: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gets a request's path and its header lines, and gives a status, with any further headers, and a body.
    pub fn new(mut answer: impl FnMut(&str, &[String]) -> (&'static str, Vec<u8>) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: format!("http://{}", listener.local_addr().unwrap()), log: Arc::default() };
        let log = server.log.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let head: Vec<String> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { continue };
                log.lock().unwrap().push(path.to_owned());
                let (status, body) = answer(path, &head);
                let (tag, length) = (blake3::hash(&body), body.len());
                let headers = format!("ETag: \"{tag}\"\r\nX-Repo-Commit: {COMMIT}\r\nContent-Length: {length}");
                let body = if head[0].starts_with("HEAD") { &[] } else { &body[..] };
                let start = format!("HTTP/1.1 {status}\r\nConnection: close\r\n{headers}\r\n\r\n");
                let _ = stream.write_all(&[start.as_bytes(), body].concat());
            }
        });
        server
    }

    /// The paths requested since the last call.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.log.lock().unwrap())
    }

    /// A desk for which this server is the hub and every other host.
    pub fn desk(&self) -> Desk {
        let desk = Desk::new().set("HF_HUB_OFFLINE", "0").set("NO_PROXY", "127.0.0.1");
        desk.set("HF_ENDPOINT", &self.address).set("HEPTA_MIRROR", &self.address)
    }
}
