//! Well-known mail hosts: their servers, and how to log in there.

use super::imap::{Protocol, Server};
use crate::mail::Address;

pub struct KnownHost {
    /// The domains of the addresses that it gives out.
    domains: &'static [&'static str],
    pub imap: &'static str,
    pub smtp: &'static str,
    /// What to do when a login is refused.
    login_advice: &'static str,
    /// Its SMTP server puts a copy of all sent mail into the Sent folder.
    pub files_sent_mail: bool,
    /// It changes mail on its way in, so that DKIM signatures fail. This is the id of its `Authentication-Results`.
    pub results_to_trust: Option<&'static str>,
}

const HOSTS: [KnownHost; 6] = [
    KnownHost {
        domains: &["gmail.com", "googlemail.com"],
        imap: "imaps://imap.gmail.com",
        smtp: "smtps://smtp.gmail.com",
        login_advice: "Gmail wants an app password, not the account's own: turn on 2-step verification, then create one \
                       at https://myaccount.google.com/apppasswords",
        files_sent_mail: true,
        results_to_trust: None,
    },
    KnownHost {
        domains: &["fastmail.com", "fastmail.fm"],
        imap: "imaps://imap.fastmail.com",
        smtp: "smtps://smtp.fastmail.com",
        login_advice: "Fastmail wants an app password, not the account's own: create one in its settings",
        files_sent_mail: false,
        results_to_trust: None,
    },
    KnownHost {
        domains: &["icloud.com", "me.com", "mac.com"],
        imap: "imaps://imap.mail.me.com",
        smtp: "smtp://smtp.mail.me.com",
        login_advice: "iCloud wants an app password, not the account's own: create one at https://account.apple.com",
        files_sent_mail: false,
        results_to_trust: None,
    },
    KnownHost {
        domains: &["outlook.com", "hotmail.com", "live.com", "msn.com"],
        imap: "imaps://outlook.office365.com",
        smtp: "smtp://smtp-mail.outlook.com",
        login_advice: "Microsoft takes no passwords: set `auth = \"xoauth2\"` and a `key_command` that prints a token",
        files_sent_mail: true,
        results_to_trust: Some(crate::mail::results::MICROSOFT),
    },
    KnownHost {
        domains: &["proton.me", "protonmail.com", "pm.me"],
        imap: "imap://127.0.0.1:1143",
        smtp: "smtp://127.0.0.1:1025",
        login_advice: "Proton wants the password that Proton Bridge shows, not the account's own",
        files_sent_mail: true,
        results_to_trust: None,
    },
    KnownHost {
        domains: &["agentmail.to"],
        imap: "imaps://imap.agentmail.to",
        smtp: "smtps://smtp.agentmail.to",
        login_advice: "AgentMail wants an API key as the password",
        files_sent_mail: false,
        results_to_trust: None,
    },
];

impl KnownHost {
    pub fn of_domain(domain: &str) -> Option<&'static KnownHost> {
        HOSTS.iter().find(|host| host.domains.contains(&domain))
    }

    /// The host whose IMAP server this is. It may serve a customer's own domain. A server on this machine could be
    /// anything, so it is known only together with the address.
    pub(super) fn serving(imap: &Server, address: &Address) -> Option<&'static KnownHost> {
        let host = HOSTS.iter().find(|host| Server::parse(host.imap, Protocol::Imap).is_ok_and(|it| it == *imap))?;
        (!crate::net::is_loopback_host(&imap.host) || host.domains.contains(&address.domain())).then_some(host)
    }

    /// What to do when `address` is refused a login at `imap`.
    pub fn advice(imap: &Server, address: &Address) -> &'static str {
        let host = KnownHost::serving(imap, address).or_else(|| KnownHost::of_domain(address.domain()));
        host.map_or("check the user name and the password; many providers want an app password", |it| it.login_advice)
    }
}
