//! Recognises mail that says something which we cannot read, so that it is not taken for blank mail.

use memchr::memmem;

use super::mime::Part;
use super::{Findings, Flaw};

/// Inline PGP with no more text around it than this is an encrypted message, and not a message about one.
const MAX_BYTES_AROUND_ARMOUR: usize = 200;

/// Why the text of a message cannot be read at all.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is encrypted with PGP")]
    Pgp,
    #[error("it is encrypted with S/MIME")]
    Smime,
    #[error("it is protected by Microsoft's rights management")]
    RightsManaged,
    #[error("its text is in an S/MIME container that could not be opened")]
    SmimeContainer,
    #[error("its text is in Outlook's own rich text format")]
    OutlookRichText,
    #[error("its text is in an encoding that could not be decoded")]
    Encoding,
    #[error("it is too large or too deeply nested to read")]
    TooComplex,
    #[error("it could not be parsed")]
    ParserFailed,
}

/// Why `message` cannot be read, given the `text` that was found in it. An attached message or file does not count.
pub(super) fn find(message: &Part, text: &str, has_files: bool, findings: &Findings) -> Option<Unreadable> {
    let leaves = message.leaves();
    let sealed = leaves.iter().find_map(|leaf| leaf.unreadable.or_else(|| protection(leaf)));
    let hit_a_limit = findings.flaw.is_some_and(Flaw::leaves_content_out);
    match sealed {
        // Outlook writes an RTF body even for a mail that is only a file, and usually a plain copy beside it.
        Some(Unreadable::OutlookRichText) if has_files || !text.is_empty() => {}
        Some(reason) => return Some(reason),
        None => {}
    }
    if message.media_type() == "multipart/encrypted" || is_inline_pgp(text) {
        Some(Unreadable::Pgp)
    } else if (findings.has_undecodable_text && !findings.has_words) || is_mostly_undecoded(text) {
        Some(Unreadable::Encoding)
    } else {
        (text.is_empty() && hit_a_limit).then_some(Unreadable::TooComplex)
    }
}

fn protection(leaf: &Part) -> Option<Unreadable> {
    match leaf.media_type() {
        // The control part of PGP/MIME. Lists and Exchange keep it when they replace `multipart/encrypted`.
        "application/pgp-encrypted" if leaf.bytes().trim_ascii_start().starts_with(b"Version:") => {
            Some(Unreadable::Pgp)
        }
        "application/x-microsoft-rpmsg-message" => Some(Unreadable::RightsManaged),
        _ => (leaf.extension().as_deref() == Some("rpmsg")).then_some(Unreadable::RightsManaged),
    }
}

fn is_inline_pgp(text: &str) -> bool {
    const END: &str = "-----END PGP MESSAGE-----";
    let mut starts = memmem::find_iter(text.as_bytes(), "-----BEGIN PGP MESSAGE-----");
    let Some(start) = starts.find(|&at| at == 0 || text.as_bytes()[at - 1] == b'\n') else { return false };
    let Some((_, after)) = text[start..].split_once(END) else { return start == 0 };
    let before = &text[..start];
    start == 0
        || (before.len() + after.len() <= MAX_BYTES_AROUND_ARMOUR
            && !before.contains('?')
            && !before.contains(super::body::ATTACHED_HEADING))
}

/// Whether most of `text` is the replacement character, as when its charset is unknown or wrongly labelled.
fn is_mostly_undecoded(text: &str) -> bool {
    let replaced = memmem::find_iter(text.as_bytes(), "\u{fffd}").count();
    replaced > 0 && 2 * replaced > text.chars().filter(|c| !c.is_whitespace()).count()
}
