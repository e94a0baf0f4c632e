//! An HTTP client that sends exactly what it is told to.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, TcpStream},
    time::Duration,
};

use serde_json::Value;

/// How long a reply may take.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A whole reply.
#[derive(Debug)]
pub struct Reply {
    /// Such as 200.
    pub status: u16,
    /// With their names in lower case.
    pub headers: Vec<(String, String)>,
    /// As long as `Content-Length` says.
    pub body: String,
}

impl Reply {
    /// The first header of this lower-case name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(each, _)| each == name).map(|(_, value)| value.as_str())
    }

    /// The body, which must be JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// The IDs of a reply that must be a success.
    #[track_caller]
    pub fn ids(&self) -> Vec<String> {
        assert_eq!(self.status, 200, "{self:?}");
        serde_json::from_value(self.json()["ids"].take()).unwrap()
    }

    /// Asserts that this is a problem of this status and code, and returns its detail.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> String {
        let json = self.json();
        assert_eq!((self.status, json["code"].as_str()), (status, Some(code)), "{self:?}");
        assert_eq!(json["status"], status);
        assert_eq!(self.header("content-type"), Some("application/problem+json"));
        assert_eq!(self.header("cache-control"), Some("no-store"));
        json["detail"].as_str().unwrap().to_owned()
    }
}

/// A connection to a port on loopback.
pub struct Connection(BufReader<TcpStream>);

impl Connection {
    /// Connects, or panics.
    pub fn to(port: u16) -> Connection {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Connection(BufReader::new(stream))
    }

    /// A failed write shows in what is read next.
    pub fn write(&mut self, text: &str) {
        let _ = self.0.get_mut().write_all(text.as_bytes());
    }

    /// Sends a request such as `GET /healthz`, with a `Host` unless `headers` have one.
    pub fn send(&mut self, request: &str, headers: &[&str], body: &str) {
        let has_host = headers.iter().any(|header| header.starts_with("Host:"));
        let host = (!has_host).then_some("Host: 127.0.0.1");
        let headers: String = headers.iter().chain(&host).flat_map(|each| [each, "\r\n"]).collect();
        let length = body.len();
        self.write(&format!(
            "{request} HTTP/1.1\r\n{headers}Content-Length: {length}\r\n\r\n{body}"
        ));
    }

    /// Waits until a reply begins, and leaves it unread.
    pub fn await_reply(&mut self) {
        self.0.get_ref().peek(&mut [0]).expect("no reply");
    }

    /// The next reply, or `None` if the server has closed the connection before its end.
    pub fn reply(&mut self) -> Option<Reply> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            match self.0.read_line(&mut head) {
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => panic!("no reply"),
                Ok(0) | Err(_) => return None,
                Ok(_) => {}
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut parsed = httparse::Response::new(&mut headers);
        parsed.parse(head.as_bytes()).unwrap();
        let headers = parsed.headers.iter().map(|header| {
            (header.name.to_lowercase(), str::from_utf8(header.value).unwrap().to_owned())
        });
        let mut reply =
            Reply { status: parsed.code.unwrap(), headers: headers.collect(), body: String::new() };
        let length = reply.header("content-length").map_or(0, |length| length.parse().unwrap());
        let mut body = vec![0; length];
        self.0.read_exact(&mut body).ok()?;
        reply.body = String::from_utf8(body).unwrap();
        Some(reply)
    }

    /// Sends a request, and reads its reply.
    #[track_caller]
    pub fn ask(&mut self, request: &str, headers: &[&str], body: &str) -> Reply {
        self.send(request, headers, body);
        self.reply().expect("the server closed the connection")
    }
}
