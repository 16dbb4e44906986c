mod automation;
mod containers;
mod context;
mod history;
mod html;
mod limits;
mod parts;

use super::{ParsedMail, read};

/// A message with these headers, one a line, and this body.
fn parsed(headers: &str, body: impl AsRef<[u8]>) -> ParsedMail {
    read(&raw(headers, body))
}

fn raw(headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    [headers.replace('\n', "\r\n").as_bytes(), b"\r\n\r\n", body.as_ref()].concat()
}

fn html_mail(html: &str) -> ParsedMail {
    parsed("Content-Type: text/html; charset=utf-8", html)
}

/// A multipart with its `Content-Type`, to be read as a message or nested in another.
fn multipart(subtype: &str, parts: &[&str]) -> String {
    let boundary = format!("b{}", parts.concat().len());
    let body: String = parts.iter().map(|part| format!("--{boundary}\r\n{part}\r\n")).collect();
    format!("Content-Type: multipart/{subtype}; boundary=\"{boundary}\"\r\n\r\n{body}--{boundary}--\r\n")
}
