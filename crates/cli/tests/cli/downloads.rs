//! Data sets by name, from a server of the test's own on the loopback interface; and archives.

use std::io::{BufRead, BufReader, Cursor, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use graphmill_testing::Papers;

use crate::graphs::{foreign, gzip};
use crate::sandbox::Sandbox;

pub const IMPORT: &str = "import ogbn-arxiv --out data";

/// Answers each request with what `respond` makes of its number and its `Range`.
pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

fn read_head(stream: &TcpStream) -> String {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n").to_lowercase()
}

impl Server {
    pub fn start(respond: impl Fn(usize, usize) -> Vec<u8> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = Arc::clone(&server.requests);
        std::thread::spawn(move || {
            for (number, mut stream) in listener.incoming().map_while(Result::ok).enumerate() {
                let mut head = read_head(&stream);
                requests.lock().unwrap().push(head.clone());
                // As a proxy, it answers in the name of whatever host is asked for.
                if head.starts_with("connect") {
                    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                    head = read_head(&stream);
                }
                let start = head
                    .split_once("range: bytes=")
                    .map_or(0, |it| it.1.split('-').next().unwrap().parse().unwrap());
                let _ = stream.write_all(&respond(number, start));
            }
        });
        server
    }

    /// One that sends [`archive`] without a fault.
    fn whole() -> Self {
        Self::start(|_, start| part(&archive(), "a", start, usize::MAX))
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    /// Whether the command succeeded, and what it said.
    pub fn run(
        &self,
        sandbox: &Sandbox,
        words: &str,
        variables: &[(&str, &str)],
    ) -> (bool, String) {
        let mut command = sandbox.command(words);
        let output = command
            .env("GRAPHMILL_MIRROR", &self.url)
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    }
}

pub fn status(code: u16, length: u64) -> Vec<u8> {
    format!("HTTP/1.1 {code} X\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n").into()
}

/// `file` from byte `start` on, broken off after `most` bytes.
pub fn part(file: &[u8], version: &str, start: usize, most: usize) -> Vec<u8> {
    let (total, code) = (file.len(), if start > 0 { 206 } else { 200 });
    let head = format!(
        "HTTP/1.1 {code} X\r\nETag: \"{version}\"\r\nContent-Range: bytes {start}-{}/{total}\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n",
        total - 1,
        total - start
    );
    [head.as_bytes(), &file[start..total.min(start.saturating_add(most))]].concat()
}

pub fn archive() -> Vec<u8> {
    std::fs::read(foreign("ogb-binary.zip")).unwrap()
}

#[test]
fn a_name_is_downloaded_once_through_errors_and_broken_transfers() {
    let server = Server::start(|number, start| {
        if number == 0 { status(503, 0) } else { part(&archive(), "a", start, 1000) }
    });
    let sandbox = Sandbox::new();
    let (is_ok, notes) =
        server.run(&sandbox, "train ogbn-arxiv --recipe sage --epochs 1 --out run", &[]);
    assert!(is_ok && notes.contains("resuming the download"), "{notes}");
    let requests = server.requests();
    assert!(
        requests[0].starts_with("get /arxiv.zip") && requests[3].contains("range: bytes=2000-"),
        "{requests:?}"
    );
    // From here on, nothing needs the server.
    sandbox.ok("predict run --out labels.csv");
    assert_eq!(sandbox.ok("import ogbn-arxiv --directed --out data").last()["classes"], 40);
    assert_eq!(sandbox.list("cache/downloads"), [".ogbn-arxiv.lock", "ogbn-arxiv"]);
}

#[test]
fn a_later_command_goes_on_unless_the_file_has_changed() {
    for (version, starts) in [("a", &[700][..]), ("b", &[700, 0])] {
        let asked = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&asked);
        let server = Server::start(move |number, start| match number {
            0 => part(&archive(), "a", 0, 700),
            1 => status(403, 0),
            _ => (seen.lock().unwrap().push(start), part(&archive(), version, start, usize::MAX)).1,
        });
        let sandbox = Sandbox::new();
        let (is_ok, notes) = server.run(&sandbox, IMPORT, &[]);
        assert!(!is_ok && notes.contains("arxiv.zip") && notes.contains("403"), "{notes}");
        assert!(server.run(&sandbox, IMPORT, &[]).0);
        assert_eq!(*asked.lock().unwrap(), starts);
    }
}

#[test]
fn what_cannot_succeed_ends_with_its_cause() {
    type Respond = fn() -> Vec<u8>;
    let cases: [(Respond, usize, &str); 4] = [
        (|| status(200, 1 << 55), 1, "of disk"),
        (|| b"HTTP/1.1 200 OK\r\n\r\nabc".into(), 1, "does not state its size"),
        (|| part(b"<html>Sign in</html>", "a", 0, 99), 1, "damaged"),
        // A server that ignores ranges and always breaks off.
        (|| part(&archive(), "a", 0, 100), 6, "6 times"),
    ];
    for (respond, requests, cause) in cases {
        let (server, sandbox) = (Server::start(move |_, _| respond()), Sandbox::new());
        let (is_ok, notes) = server.run(&sandbox, IMPORT, &[]);
        assert!(!is_ok && notes.contains(cause), "{notes}");
        assert_eq!((server.requests().len(), sandbox.list("")), (requests, vec!["cache".into()]));
        assert!(!sandbox.path("cache/downloads/arxiv.zip").exists());
    }
}

#[test]
fn proxy_variables_are_honoured() {
    let igb = || std::fs::read(foreign("igb_heterogeneous_tiny.tar.gz")).unwrap();
    let [mirror, proxy] =
        [(); 2].map(|()| Server::start(move |_, start| part(&igb(), "a", start, usize::MAX)));
    assert!(mirror.run(&Sandbox::new(), "info igb-het-tiny", &[("http_proxy", &proxy.url)]).0);
    assert_eq!([&mirror, &proxy].map(|it| it.requests().len()), [0, 1]);
    assert!(
        mirror
            .run(
                &Sandbox::new(),
                "info igb-het-tiny",
                &[("HTTPS_PROXY", &proxy.url), ("NO_PROXY", "127.0.0.1")]
            )
            .0
    );
    assert_eq!([&mirror, &proxy].map(|it| it.requests().len()), [1, 1]);
}

#[test]
fn the_proxy_of_the_scheme_wins_over_the_others() {
    let [mirror, proxy, other] = [(); 3].map(|()| Server::whole());
    let socks = other.url.replace("http", "socks5");
    let with_password = proxy.url.replace("//", "//user:p%40ss@");
    let variables =
        [("all_proxy", &*socks), ("https_proxy", &other.url), ("http_proxy", &with_password)];
    let (is_ok, notes) = mirror.run(&Sandbox::new(), IMPORT, &variables);
    assert!(is_ok, "{notes}");
    assert_eq!([&mirror, &proxy, &other].map(|it| it.requests().len()), [0, 1, 0]);
    // That is "user:p@ss" in Base64, which the server has put in lower case.
    assert!(proxy.requests()[0].contains("basic dxnlcjpwqhnz"), "{:?}", proxy.requests());
}

#[test]
fn https_proxy_serves_an_https_address_beside_a_socks_proxy() {
    let [mirror, proxy] = [(); 2].map(|()| Server::whole());
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(IMPORT);
    command.env("GRAPHMILL_MIRROR", mirror.url.replace("http", "https"));
    command.env("all_proxy", mirror.url.replace("http", "socks5")).env("https_proxy", &proxy.url);
    // Neither server speaks TLS, so it is enough to see which of them is asked.
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    while proxy.requests().is_empty() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(10));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(mirror.requests().is_empty() && proxy.requests()[0].starts_with("connect 127.0.0.1"));
}

#[test]
fn a_proxy_that_cannot_be_used_is_named_and_not_passed_by() {
    let mirror = Server::whole();
    let socks = mirror.url.replace("http://", "socks5://user:secret@");
    for (name, value) in [("all_proxy", &*socks), ("http_proxy", "http://user:secret@no proxy")] {
        let (is_ok, notes) = mirror.run(&Sandbox::new(), IMPORT, &[(name, value)]);
        assert!(!is_ok && notes.contains(&format!("unset {name}")), "{notes}");
        assert!(!notes.contains("secret") && mirror.requests().is_empty(), "{notes}");
    }
    let excepted = [("all_proxy", &*socks), ("no_proxy", "localhost, 127.0.0.1")];
    assert!(mirror.run(&Sandbox::new(), IMPORT, &excepted).0);
    let (is_ok, notes) = mirror.run(&Sandbox::new(), IMPORT, &[("https_proxy", &socks)]);
    assert!(is_ok && notes.contains("https_proxy names a SOCKS proxy"), "{notes}");
}

#[test]
fn a_mirrors_password_is_not_shown() {
    let server = Server::start(|_, _| status(404, 0));
    for (credentials, cause) in [("//user:secret@", "404"), ("//user:secret @", "not an http")] {
        let mirror = server.url.replace("//", credentials);
        let (is_ok, notes) = server.run(&Sandbox::new(), IMPORT, &[("GRAPHMILL_MIRROR", &mirror)]);
        assert!(!is_ok && notes.contains(cause) && !notes.contains("secret"), "{notes}");
    }
}

#[test]
fn an_archive_that_the_user_put_in_the_cache_is_never_deleted() {
    let sandbox = Sandbox::new();
    let place = "cache/downloads/arxiv.zip";
    sandbox.write(place, &archive()[..2000]);
    sandbox.fails(IMPORT, 1, &["arxiv.zip", "cut short", "left as it is"]);
    assert_eq!(sandbox.read(place), archive()[..2000]);

    sandbox.write(place, archive());
    sandbox.ok(IMPORT).says("no longer needed");
    assert_eq!(sandbox.read(place), archive());
}

#[test]
fn a_name_is_cached_once_however_it_is_spelled() {
    let server = Server::whole();
    let sandbox = Sandbox::new();
    for name in ["OGBN-Arxiv", "ogbn-arxiv", "ogbn-ARXIV"] {
        assert!(server.run(&sandbox, &format!("info {name}"), &[]).0);
    }
    let imports = sandbox.list("cache/data");
    assert!(imports.len() == 1 && imports[0].starts_with("ogbn-arxiv-"), "{imports:?}");
}

#[test]
fn an_import_that_was_cached_under_another_spelling_is_used() {
    // Where release 0.1.0 put it, which holds while `Source::import_version` stays the same.
    // The mirror is no address, so a second import would fail.
    let cached = "ogbn-papers100m-eff61f427426eede";
    let sandbox = Sandbox::new();
    sandbox.add(&format!("cache/data/{cached}"), &Papers::new(50));
    for name in ["ogbn-papers100m", "ogbn-papers100M"] {
        sandbox.ok(&format!("info {name}"));
    }
    assert_eq!(sandbox.list("cache/data"), [cached]);
}

fn tar(name: &str, kind: tar::EntryType, size: u64) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_link_name("..").unwrap();
    header.set_cksum();
    gzip([header.as_bytes(), &vec![b'x'; size.min(2 << 20) as usize][..], &[0; 1536]].concat())
}

#[test]
fn an_archive_writes_nothing_outside_and_nothing_huge() {
    let (sandbox, mut zip) = (Sandbox::new(), zip::ZipWriter::new(Cursor::new(Vec::new())));
    zip.start_file("../../../escaped", zip::write::SimpleFileOptions::default()).unwrap();
    let absolute = sandbox.path("escaped").to_string_lossy().into_owned();
    for (name, bytes, cause) in [
        ("a.zip", zip.finish().unwrap().into_inner(), "outside"),
        ("a.zip", archive()[..2000].into(), "cut short"),
        ("a.tgz", tar("../../../escaped", tar::EntryType::Regular, 1), "outside"),
        ("a.tgz", tar(&absolute, tar::EntryType::Regular, 1), "outside"),
        ("a.tgz", tar("up", tar::EntryType::Symlink, 0), "a link"),
        ("a.tgz", tar("huge", tar::EntryType::Regular, 2 << 30), "over the limit of 1.0 GiB"),
        ("a.tgz", tar("name", tar::EntryType::GNULongName, 2 << 30), "header is over the limit"),
        ("a.tgz", tar("notes", tar::EntryType::Regular, 512), "no layout"),
    ] {
        sandbox.write(&format!("in/{name}"), bytes);
        sandbox.fails(&format!("import in/{name} --out data"), 1, &[name, cause]);
        assert_eq!(sandbox.list(""), ["in"]);
    }
}
