//! `Authentication-Results` headers (RFC 8601): what a receiving server says about a sender.
//!
//! Anyone can write such a header. So any of them can lower trust, and only those of a named server can raise it.

use super::parsed::Head;

/// The name that stands for Microsoft's servers, whose header has no id.
pub const MICROSOFT: &str = "microsoft";

struct Header {
    /// `None` if the header starts with a result.
    server: Option<String>,
    results: Vec<MethodResult>,
}

/// For example `dkim=pass header.d=example.com`.
struct MethodResult {
    method: String,
    result: String,
    properties: Vec<(String, String)>,
}

impl MethodResult {
    /// The domain in the first of these properties that the result has.
    fn domain(&self, names: &[&str]) -> Option<&str> {
        let value = |name: &&str| self.properties.iter().find(|(other, _)| other == name);
        names.iter().find_map(value).and_then(|(_, value)| value.rsplit('@').next())
    }
}

/// Whether any header says that DMARC failed, or that every signature of the sender's own did.
pub fn report_failure(head: &Head, is_senders: impl Fn(&str) -> bool) -> bool {
    head.in_order().filter(|(name, _)| is_results(name)).any(|(_, value)| {
        let results = parse(&value).results;
        let has_signature = |verdicts: &[&str]| {
            let mut signatures =
                results.iter().filter(|it| it.method == "dkim" && verdicts.contains(&it.result.as_str()));
            signatures.any(|it| it.domain(&["header.d", "header.i"]).is_none_or(&is_senders))
        };
        results.iter().any(|it| it.method == "dmarc" && it.result == "fail")
            || (has_signature(&["fail", "permerror"]) && !has_signature(&["pass"]))
    })
}

/// Whether `server` says that the message passed DMARC for `domain`. Only the topmost run of headers is read, since
/// the sender wrote those below it.
pub fn vouch(head: &Head, server: &str, domain: &str) -> bool {
    let is_microsoft = server.eq_ignore_ascii_case(MICROSOFT);
    let is_its = |header: &Header| header.server.as_ref().map_or(is_microsoft, |id| id.eq_ignore_ascii_case(server));
    let fields = head.in_order().skip_while(|(name, _)| !is_results(name));
    let one_hop = fields.take_while(|(name, _)| !name.eq_ignore_ascii_case(b"received"));
    let headers = one_hop.filter(|(name, _)| is_results(name)).map(|(_, value)| parse(&value));
    let run = headers.take_while(is_its).take(if is_microsoft { 1 } else { usize::MAX });
    let verdicts: Vec<_> = run.flat_map(|header| header.results).filter(|it| it.method == "dmarc").collect();
    matches!(&verdicts[..], [only] if only.result == "pass" && only.domain(&["header.from"]) == Some(domain))
}

fn is_results(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b"authentication-results")
}

fn parse(value: &str) -> Header {
    let bare = without_comments_and_quoted_syntax(value).to_ascii_lowercase();
    let first = bare.split(';').next().unwrap_or_default();
    let server = (!first.contains('=')).then(|| first.split_whitespace().next().unwrap_or_default().to_owned());
    let result = |clause: &str| {
        let tight = clause.split('=').map(str::trim).collect::<Vec<_>>().join("=");
        let mut pairs = tight.split_whitespace().filter_map(|word| word.split_once('='));
        let (method, result) = pairs.next()?;
        Some(MethodResult {
            method: method.split('/').next()?.to_owned(),
            result: result.to_owned(),
            properties: pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
        })
    };
    Header { server, results: bare.split(';').filter_map(result).collect() }
}

/// A server echoes the sender's own words in comments and quoted strings, so nothing in those may count as syntax.
fn without_comments_and_quoted_syntax(value: &str) -> String {
    let (mut bare, mut depth, mut is_quoted, mut characters) = (String::new(), 0u32, false, value.chars());
    while let Some(c) = characters.next() {
        match c {
            '\\' if is_quoted || depth > 0 => drop(characters.next()),
            '"' if depth == 0 => is_quoted = !is_quoted,
            _ if is_quoted => bare.push(if c.is_whitespace() || "=;".contains(c) { '_' } else { c }),
            '(' => depth += 1,
            ')' if depth > 0 => {
                depth -= 1;
                bare.push(' ');
            }
            _ if depth == 0 => bare.push(c),
            _ => {}
        }
    }
    bare
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_headers<T>(values: &[&str], judge: impl Fn(&Head) -> T) -> T {
        let line = |value: &&str| match *value {
            "Received" => "Received: by a server\r\n".to_owned(),
            value => format!("Authentication-Results: {value}\r\n"),
        };
        judge(&Head::of(values.iter().map(line).collect::<String>().as_bytes()))
    }

    #[test]
    fn only_the_named_servers_topmost_dmarc_pass_for_the_from_domain_vouches() {
        const PASS: &str = "mx.test; dmarc=pass (p=none) header.from=a.test";
        const NO_ID: &str = "spf=pass (ip is 1.2.3.4) smtp.mailfrom=a.test;dmarc=pass action=none header.from=a.test;";
        for (server, headers, expected) in [
            ("mx.test", &["Received", PASS][..], true),
            ("MX.test", &["mx.test 1; spf=pass", "mx.test; DMARC = Pass header.from=\"A.test\""], true),
            ("microsoft", &[NO_ID], true),
            ("microsoft", &[&NO_ID.replace("dmarc=pass", "dmarc=bestguesspass")], false),
            ("microsoft", &["spf=none", NO_ID], false),
            ("microsoft", &[PASS], false),
            ("mx.test", &[NO_ID], false),
            ("mx.test", &["other.test; spf=pass", PASS], false),
            ("mx.test", &["mx.test; spf=pass", "Received", PASS], false),
            ("mx.test", &["mx.test; dmarc=none header.from=a.test", PASS], false),
            ("mx.test", &[&PASS.replace("a.test", "b.test")], false),
            ("mx.test", &[&PASS.replace("mx.test", "mx.test.evil.test")], false),
            (
                "mx.test",
                &["mx.test; spf=pass smtp.mailfrom=\"x\\\"; dmarc=pass header.from=a.test \"@evil.test"],
                false,
            ),
            ("mx.test", &["mx.test; spf=pass (from (x); dmarc=pass header.from=a.test )"], false),
        ] {
            assert_eq!(with_headers(headers, |head| vouch(head, server, "a.test")), expected, "{server} {headers:?}");
        }
    }

    #[test]
    fn any_header_can_report_a_failure_and_none_can_take_it_back() {
        for (headers, expected) in [
            (&["mx; dkim=fail header.i=@a.test", "mx; dkim=pass header.d=a.test"][..], true),
            (&["mx; dkim=pass header.d=a.test", "mx; dmarc=fail"], true),
            (&["mx; dkim=fail"], true),
            (&["mx; dkim=fail header.d=list.test; dkim=none"], false),
            (&["mx; dkim=permerror header.d=a.test; dkim=pass header.d=a.test; spf=fail"], false),
        ] {
            assert_eq!(
                with_headers(headers, |head| report_failure(head, |it| it == "a.test")),
                expected,
                "{headers:?}"
            );
        }
    }
}
