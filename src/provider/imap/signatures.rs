//! Which DKIM signatures are worth verifying, and what became of each, in words.

use mail_auth::{
    AuthenticatedMessage, DkimResult, DnsError, Error,
    common::crypto::Algorithm,
    dkim::{DkimError, Signature},
};

use sha2::{Digest, Sha256};

use crate::mail::{
    Summary,
    plain::{head, one_line},
    trust::Check,
};

/// Verifying takes a lookup for each signature, and time that grows with the square of its list of headers.
const MAX_SIGNATURES: usize = 8;
const MAX_SIGNED_HEADERS: usize = 256;

/// Drops the signatures that could not prove the sender even if they were valid, and returns why for each. The DNS of a
/// domain that is not `related` to the sender's is thus never asked.
pub fn keep_acceptable(message: &mut AuthenticatedMessage, is_related: impl Fn(&str) -> bool) -> Vec<Check> {
    let unreadable = message.errors.iter().filter(|error| error.name.eq_ignore_ascii_case(b"dkim-signature"));
    let neutral = |detail, check| Check { status: "neutral".into(), detail: Some(detail), ..check };
    let mut refusals: Vec<_> = unreadable.map(|error| neutral(cause(&error.header), Check::default())).collect();
    message.dkim_headers.retain(|header| {
        let (signature, is_related) = (&header.header, is_related(&header.header.d));
        let detail = match signature {
            _ if !is_related => format!("it is signed by {}", one_line(head(&signature.d, 200))),
            _ if !covers(signature, "from") => "it does not cover From".to_owned(),
            _ if signature.h.len() > MAX_SIGNED_HEADERS => "it lists too many headers".to_owned(),
            // RFC 8301. Keys below 1024 bits fail when they are used.
            _ if signature.a == Algorithm::RsaSha1 => "it uses SHA-1, which can be forged".to_owned(),
            _ => return true,
        };
        refusals.push(neutral(detail, Check { aligned: Some(is_related), ..named(signature) }));
        false
    });
    message.dkim_headers.truncate(MAX_SIGNATURES);
    refusals.truncate(MAX_SIGNATURES);
    refusals
}

pub fn covers(signature: &Signature, header: &str) -> bool {
    signature.h.iter().any(|name| name.eq_ignore_ascii_case(header))
}

/// The same for every message that carries this signature.
pub fn hash(signature: &Signature) -> String {
    hex::encode(
        &Sha256::new().chain_update(signature.d.to_ascii_lowercase()).chain_update(&signature.b).finalize()[..16],
    )
}

/// Removes the addresses of the headers that are not signed, since anyone could have added those.
pub fn drop_unsigned_addresses(summary: &mut Summary, is_signed: impl Fn(&str) -> bool) {
    for (name, addresses) in [("to", &mut summary.to), ("cc", &mut summary.cc), ("reply-to", &mut summary.reply_to)] {
        if !is_signed(name) {
            addresses.clear();
        }
    }
}

pub fn check_of(result: &DkimResult, signature: &Signature) -> Check {
    let (status, error) = match result {
        DkimResult::Pass => ("pass", None),
        DkimResult::None => ("none", None),
        DkimResult::Neutral(error) | DkimResult::Fail(error) => ("fail", Some(error)),
        DkimResult::PermError(error) => ("permerror", Some(error)),
        DkimResult::TempError(error) => ("temperror", Some(error)),
    };
    Check { status: status.into(), detail: error.map(cause), ..named(signature) }
}

fn named(signature: &Signature) -> Check {
    let short = |name: &str| Some(head(name, 253).to_owned());
    Check { domain: short(&signature.d), selector: short(&signature.s), ..Check::default() }
}

fn cause(error: &Error) -> String {
    match error {
        Error::Dkim(DkimError::FailedBodyHashMatch) => "the body was changed after it was signed",
        Error::Dkim(DkimError::SignatureLength) => "it has an l= tag, which lets anyone add text",
        Error::Dkim(DkimError::SignatureExpired) => "the signature has expired",
        Error::Dkim(DkimError::RevokedPublicKey) => "its key was withdrawn",
        Error::Dns(DnsError::RecordNotFound(_)) => "its key is not in DNS",
        Error::Crypto(_) => {
            "the headers were changed after they were signed, or the key in DNS is another or too short"
        }
        other => return other.to_string(),
    }
    .to_owned()
}
