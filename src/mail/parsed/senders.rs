//! What an address or a mail program's name says about whether a person is behind it.

use super::Party;
use super::phrases::List;

/// How mailboxes that nobody reads are named, without punctuation.
static NO_REPLY_MAILBOXES: List = List::new(
    "noreply|donotreply|dontreply|noresponse|mailerdaemon|autoreply|autoresponder|nepasrepondre|noresponder|\
    naoresponda|naoresponder|nonrispondere|nichtantworten|keineantwort",
);
const SYSTEM_MAILBOXES: [&str; 8] =
    ["mailer-daemon", "postmaster", "post_master", "bounce", "bounces", "listserv", "majordomo", "daemon"];
const SYSTEM_NAMES: [&str; 4] = ["mailer-daemon", "mailer daemon", "mail delivery s", "mail administrator"];
static BROADCAST_MAILBOXES: List = List::new(
    "news|newsletter|newsletters|marketing|notification|notifications|notify|alert|alerts|updates|digest|announce",
);
static DEPARTMENT_MAILBOXES: List = List::new(
    "support|help|helpdesk|info|hello|contact|service|customerservice|care|sales|billing|accounts|orders|team|feedback",
);
/// Programs in which people write mail, as `User-Agent` or `X-Mailer` names them.
const MAIL_PROGRAMS: [&str; 13] = [
    "thunderbird",
    "apple mail",
    "iphone mail",
    "ipad mail",
    "microsoft outlook",
    "macoutlook",
    "mutt",
    "evolution",
    "kmail",
    "claws mail",
    "k-9 mail",
    "roundcube",
    "em client",
];

/// Whether `address` is one that nobody reads, such as `no-reply@`.
pub fn is_no_reply(address: &str) -> bool {
    let mailbox = mailbox(address);
    let pieces: Vec<_> = mailbox.split(|c: char| !c.is_ascii_alphabetic()).take(16).collect();
    // The name must start where a piece starts, so that `bruno.reply` does not match `noreply`.
    let mut tails = (0..pieces.len()).map(|start| pieces[start..].concat());
    tails.any(|tail| NO_REPLY_MAILBOXES.starts(&tail))
}

/// Whether the raw value of a `From` header names a mail server or a list server. A bounce's may have no address.
pub fn is_mail_system(from: &str) -> bool {
    let from = from.to_ascii_lowercase();
    let address = from.rsplit('<').next().unwrap_or_default().trim_end_matches('>').trim();
    let mailbox = mailbox(address);
    from.ends_with("<>")
        || SYSTEM_NAMES.iter().any(|name| from.trim_start_matches('"').starts_with(name))
        || mailbox.ends_with("-bounces")
        || mailbox.split(['+', ' ']).next().is_some_and(|name| SYSTEM_MAILBOXES.contains(&name))
}

/// Whether `address` belongs to a program that sends notifications or newsletters.
pub fn is_program(address: &str) -> bool {
    is_no_reply(address) || is_mail_system(address) || is_named(address, &BROADCAST_MAILBOXES)
}

/// Whether `reply_to` leads away from the sender, as a contact form's does. A shop's receipt leads to its own staff.
pub fn replies_reach_a_visitor(from: &str, reply_to: &[Party]) -> bool {
    reply_to.iter().any(|Party { address, .. }| {
        let is_own_department = is_named(address, &DEPARTMENT_MAILBOXES) && is_same_organisation(address, from);
        address.contains('@') && !address.eq_ignore_ascii_case(from) && !is_program(address) && !is_own_department
    })
}

pub fn is_mail_program(user_agent: &str) -> bool {
    let user_agent = user_agent.to_ascii_lowercase();
    MAIL_PROGRAMS.iter().any(|name| user_agent.contains(name))
}

fn is_named(address: &str, names: &List) -> bool {
    mailbox(address).split('+').next().is_some_and(|name| names.has(name))
}

/// Whether the two domains are equal, or one is a subdomain of the other.
fn is_same_organisation(one: &str, other: &str) -> bool {
    let dotted = |address: &str| format!(".{}", address.rsplit('@').next().unwrap_or_default().to_ascii_lowercase());
    let (one, other) = (dotted(one), dotted(other));
    one.ends_with(&other) || other.ends_with(&one)
}

/// The part before the `@`, in lower case.
fn mailbox(address: &str) -> String {
    address.split('@').next().unwrap_or_default().to_ascii_lowercase()
}
