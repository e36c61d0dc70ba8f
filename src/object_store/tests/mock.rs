//! A server on the loopback address with the part of the XML API that S3 and Google share. It
//! keeps a record of its requests, and fails on demand.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use reqwest::Url;

/// The most keys in a page of a listing.
pub const PAGE: usize = 7;

pub struct Request {
    pub method: String,
    /// With the bucket's name first, as all keys here.
    pub key: String,
    pub query: HashMap<String, String>,
    pub headers: HashMap<String, String>,
    body: Vec<u8>,
}

#[derive(Clone, Copy)]
pub enum Fault {
    Status(u16),
    /// Hangs up in the middle of the answer's body.
    Cut,
    Slow(Duration),
}

pub type Faults = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

#[derive(Default)]
pub struct State {
    pub objects: BTreeMap<String, Vec<u8>>,
    pub uploads: HashMap<String, BTreeMap<usize, Vec<u8>>>,
    pub requests: Vec<Arc<Request>>,
    pub faults: Option<Faults>,
    /// Keys that may not be deleted.
    pub protected: BTreeSet<String>,
    pub most_at_once: usize,
    under_way: usize,
}

pub struct Mock {
    pub endpoint: String,
    state: Arc<Mutex<State>>,
}

impl Mock {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = shared.clone();
                thread::spawn(move || serve(stream, &state));
            }
        });
        Self { endpoint, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn fail(&self, faults: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.state().faults = Some(Box::new(faults));
    }

    /// The requests since the last call.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        std::mem::take(&mut self.state().requests)
    }
}

/// A status, header lines and a body.
type Response = (u16, String, Vec<u8>);

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> Option<()> {
    let request = Arc::new(read_request(&stream)?);
    let fault = {
        let state = &mut *state.lock();
        state.requests.push(request.clone());
        state.under_way += 1;
        state.most_at_once = state.most_at_once.max(state.under_way);
        state.faults.as_mut().and_then(|faults| faults(&request))
    };
    if let Some(Fault::Slow(time)) = fault {
        thread::sleep(time);
    }
    let (status, headers, body) = match fault {
        Some(Fault::Status(status)) => plain(status, ""),
        _ => state.lock().answer(&request),
    };
    state.lock().under_way -= 1;
    let sent = match fault {
        _ if request.method == "HEAD" => 0,
        Some(Fault::Cut) => body.len() / 2,
        _ => body.len(),
    };
    let head = format!(
        "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n",
        body.len()
    );
    stream
        .write_all(&[head.as_bytes(), &body[..sent]].concat())
        .ok()
}

fn read_request(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = (&mut reader).lines().map_while(Result::ok);
    let first = lines.next()?;
    let mut words = first.split(' ');
    let (method, target) = (words.next()?.to_owned(), words.next()?);
    let headers: HashMap<_, _> = (lines.take_while(|line| !line.is_empty()))
        .filter_map(|line| {
            line.split_once(": ")
                .map(|(a, b)| (a.to_lowercase(), b.to_owned()))
        })
        .collect();
    let length = headers
        .get("content-length")
        .map_or(0, |n| n.parse().unwrap());
    let mut body = vec![0; length];
    reader.read_exact(&mut body).ok()?;
    let url = Url::parse(&format!("http://127.0.0.1{target}")).unwrap();
    Some(Request {
        method,
        key: unescape(&url.path()[1..]),
        query: url.query_pairs().into_owned().collect(),
        headers,
        body,
    })
}

fn unescape(text: &str) -> String {
    let url = Url::parse(&format!("http://127.0.0.1/?{text}")).unwrap();
    url.query_pairs().next().unwrap().0.into_owned()
}

fn plain(status: u16, body: &str) -> Response {
    (status, String::new(), body.into())
}

fn tag(contents: &[u8]) -> String {
    let hash =
        (contents.iter().take(100)).fold(0u32, |hash, &byte| hash.rotate_left(5) ^ u32::from(byte));
    format!("\"{}-{hash}\"", contents.len())
}

fn describe(contents: &[u8]) -> String {
    let tag = tag(contents);
    format!("ETag: {tag}\r\nLast-Modified: Sun, 09 Sep 2001 01:46:40 GMT\r\n")
}

impl State {
    fn answer(&mut self, request: &Request) -> Response {
        let Request {
            key,
            query,
            headers,
            body,
            ..
        } = request;
        let source = (headers.get("x-amz-copy-source")).or(headers.get("x-goog-copy-source"));
        match (request.method.as_str(), query.get("uploadId"), source) {
            _ if key.starts_with("missing") => plain(404, ""),
            ("GET", ..) if query.contains_key("list-type") => self.list(key, query),
            ("GET" | "HEAD", ..) => self.get(key, headers),
            ("PUT", Some(id), _) => self.uploads.get_mut(id).map_or(plain(404, ""), |parts| {
                parts.insert(query["partNumber"].parse().unwrap(), body.clone());
                (200, describe(body), Vec::new())
            }),
            ("PUT", _, Some(source)) => self.put(key, self.objects[&unescape(source)].clone()),
            ("PUT", ..) => self.put(key, body.clone()),
            ("POST", Some(id), _) => {
                let parts: Vec<_> = self.uploads.remove(id).unwrap().into_values().collect();
                assert!(parts.iter().rev().skip(1).all(|part| part.len() >= 5 << 20));
                self.put(key, parts.concat())
            }
            ("POST", ..) if query.contains_key("uploads") => {
                self.uploads.insert(key.clone(), BTreeMap::new());
                plain(200, &format!("<Result><UploadId>{key}</UploadId></Result>"))
            }
            ("POST", ..) => self.delete_many(key, str::from_utf8(body).unwrap()),
            ("DELETE", Some(id), _) => plain(self.uploads.remove(id).map_or(404, |_| 204), ""),
            ("DELETE", ..) if self.protected.contains(key) => plain(403, ""),
            ("DELETE", ..) => plain(self.objects.remove(key).map_or(404, |_| 204), ""),
            _ => plain(400, ""),
        }
    }

    fn put(&mut self, key: &str, contents: Vec<u8>) -> Response {
        let body = format!("<Result><ETag>{}</ETag></Result>", tag(&contents));
        let response = (200, describe(&contents), body.into());
        self.objects.insert(key.to_owned(), contents);
        response
    }

    fn get(&self, key: &str, headers: &HashMap<String, String>) -> Response {
        let Some(contents) = self.objects.get(key) else {
            return plain(404, "");
        };
        if headers
            .get("if-match")
            .is_some_and(|wanted| *wanted != tag(contents))
        {
            return plain(412, "");
        }
        let Some(range) = headers.get("range") else {
            return (200, describe(contents), contents.clone());
        };
        let (first, last) = range["bytes=".len()..].split_once('-').unwrap();
        let place = format!("Content-Range: bytes {first}-{last}/{}\r\n", contents.len());
        let body = contents[first.parse().unwrap()..=last.parse().unwrap()].to_vec();
        (206, describe(contents) + &place, body)
    }

    fn list(&self, bucket: &str, query: &HashMap<String, String>) -> Response {
        let prefix = query.get("prefix").map_or("", String::as_str);
        let mut entries = BTreeMap::new();
        for (key, contents) in &self.objects {
            let Some(rest) = key.strip_prefix(&format!("{bucket}/{prefix}")) else {
                continue;
            };
            match rest.split_once('/') {
                Some((folder, _)) => entries.insert(
                    format!("{folder}/"),
                    format!("<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>"),
                ),
                None => entries.insert(
                    rest.to_owned(),
                    format!(
                        "<Contents><Key>{prefix}{rest}</Key><Size>{}</Size>\
                         <LastModified>2001-09-09T01:46:40.250Z</LastModified></Contents>",
                        contents.len()
                    ),
                ),
            };
        }
        let number = |name| query.get(name).map(|text| text.parse::<usize>().unwrap());
        let first = number("continuation-token").unwrap_or(0);
        let end = first + number("max-keys").unwrap_or(PAGE).min(PAGE);
        let mut page: String = entries.values().take(end).skip(first).cloned().collect();
        if end < entries.len() {
            page += &format!("<NextContinuationToken>{end}</NextContinuationToken>");
        }
        plain(200, &format!("<Result>{page}</Result>"))
    }

    fn delete_many(&mut self, bucket: &str, body: &str) -> Response {
        let mut report = String::new();
        for (name, _) in body
            .split("<Key>")
            .filter_map(|rest| rest.split_once("</Key>"))
        {
            let key = format!("{bucket}/{name}");
            report += &if self.protected.contains(&key) {
                format!("<Error><Key>{name}</Key><Code>AccessDenied</Code><Message/></Error>")
            } else {
                self.objects.remove(&key);
                format!("<Deleted><Key>{name}</Key></Deleted>")
            };
        }
        plain(200, &format!("<DeleteResult>{report}</DeleteResult>"))
    }
}
