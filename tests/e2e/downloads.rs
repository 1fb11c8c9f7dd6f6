//! The real download code against a server on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::harness::*;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const ROWS: &str = "{\"q\": \"up\", \"a\": \"down\"}\n";

/// Serves the `llama` fixture as `org/open` and, with the right token, as `org/gated`; and [`ROWS`] as `rows.jsonl`.
/// Returns its address and the requests that it has had.
fn serve() -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, log) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(Vec::new())));
    let requests = log.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let head: Vec<String> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { continue };
            requests.lock().unwrap().push(path.to_owned());
            let (file, trusted) =
                (path.rsplit('/').next().unwrap(), head.iter().any(|line| line.ends_with("Bearer secret")));
            let (status, body) = match std::fs::read(format!("{}/{file}", fixture("llama"))) {
                _ if file == "rows.jsonl" => ("200 OK", ROWS.into()),
                _ if path.starts_with("/org/gated/") && !trusted => {
                    ("401 Unauthorized\r\nX-Error-Code: GatedRepo", Vec::new())
                }
                Ok(bytes) if path.starts_with("/org/open/") || path.starts_with("/org/gated/") => ("200 OK", bytes),
                _ => ("404 Not Found", Vec::new()),
            };
            let headers = format!(
                "ETag: \"{file}\"\r\nX-Repo-Commit: {COMMIT}\r\nContent-Length: {}\r\nConnection: close",
                body.len()
            );
            let body = if head[0].starts_with("HEAD") { &[] } else { &body[..] };
            let _ = stream.write_all(&[format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n").as_bytes(), body].concat());
        }
    });
    (address, log)
}

fn online(address: &str) -> Desk {
    Desk::new().set("HF_HUB_OFFLINE", "0").set("HF_ENDPOINT", address).set("NO_PROXY", "127.0.0.1")
}

#[test]
fn a_hub_model_is_downloaded_pinned_and_then_usable_offline() {
    let (address, log) = serve();
    let desk = online(&address);
    let line = "run starter_grammar --model org/open --max-instances 2";
    desk.ok(line);
    assert_eq!(desk.runs("results")[0].0["settings"]["model"]["description"]["revision"], COMMIT);
    log.lock().unwrap().clear();
    desk.ok(&format!("{line} --offline --out again"));
    assert_eq!(*log.lock().unwrap(), Vec::<String>::new());
    assert_eq!(desk.untimed_records("again"), desk.untimed_records("results"));
}

#[test]
fn an_unknown_or_gated_model_says_so_and_a_token_opens_the_gate() {
    let (address, _) = serve();
    let desk = online(&address);
    desk.fails(2, "run --model org/absent", &["org/absent", "not found on the hub"]);
    desk.fails(2, "run --model org/gated", &["org/gated is gated", "HF_TOKEN"]);
    let (matrix, messages) =
        desk.set("HF_TOKEN", "secret").both("run starter_grammar --model org/gated --max-instances 2");
    assert!(matrix.contains("starter_grammar") && !format!("{matrix}{messages}").contains("secret"));
}

#[test]
fn data_is_downloaded_once_checked_against_its_pin_and_looked_for_locally_first() {
    let (address, log) = serve();
    let desk = online(&address);
    let scenario = |source: &str| {
        let rest = "[instance]\ninput = '{{ q }}'\nreferences = '{{ a }}'\n[prompt]\nmethod = 'generation'";
        desk.write("own/s.toml", format!("name = 's'\n[[sources]]\nfiles.test = 'rows.jsonl'\n{source}\n{rest}"));
    };
    let first_input =
        |flags: &str| json_lines(&desk.ok(&format!("show own/s.toml --format instances {flags}")))[0]["input"].clone();

    scenario(&format!("download = '{address}'\nsha256.'rows.jsonl' = '00'"));
    desk.fails(3, "show own/s.toml", &["SHA-256", "pinned 00"]);
    scenario("download = 'hf:org/set'");
    assert_eq!(first_input(""), "up");
    assert!(log.lock().unwrap().contains(&"/datasets/org/set/resolve/main/rows.jsonl".to_owned()));
    scenario(&format!("download = '{address}'"));
    assert_eq!(first_input(""), "up");

    log.lock().unwrap().clear();
    desk.write("data/rows.jsonl", ROWS.replace("up", "local"));
    assert_eq!([first_input(""), first_input("--data data")], ["up", "local"]);
    assert_eq!(*log.lock().unwrap(), Vec::<String>::new());
}
