//! Checks who wrote a message, by its DKIM signatures.

use std::{collections::HashMap, net::SocketAddr, time::Duration};

use mail_auth::{
    AuthenticatedMessage, DkimResult, DnsError, Error, MessageAuthenticator,
    common::{cache::NoCache, verify::VerifySignature},
    dkim::Signature,
    dmarc::{self, Alignment},
    hickory_resolver::{
        config::{NameServerConfig, ResolverConfig, ResolverOpts},
        system_conf::read_system_conf,
    },
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::signatures::{self, covers};
use crate::{
    config::Imap,
    mail::{
        Address, Summary,
        parsed::Head,
        plain::{head, one_line},
        results,
        trust::{Authentication, Check, Dmarc, Doubt, Evidence, Finding},
    },
    provider::{Fault, FaultKind},
};

/// A laptop changes networks, so the system's resolver settings are read again after this long.
const RESOLVER_LIFE: Duration = Duration::from_mins(10);

pub struct Verifier {
    mailbox: Address,
    dns: Option<SocketAddr>,
    trusted_server: Option<String>,
    resolver: Mutex<Option<(MessageAuthenticator, Instant)>>,
    /// For each message that waits for DNS, the name that could not be looked up.
    awaited: Mutex<HashMap<String, String>>,
}

/// A name that DNS could not be asked about. It may exist.
struct Unresolved {
    name: String,
    cause: String,
}

/// The other results of checking a message, besides the finding.
#[derive(Default)]
struct Notes {
    checks: Vec<Check>,
    /// Hashes of the signatures that the finding rests on.
    signatures: Vec<String>,
}

impl Verifier {
    pub fn new(settings: &Imap) -> Verifier {
        Verifier {
            mailbox: settings.address.clone(),
            dns: settings.dns,
            trusted_server: settings.trust_results_from.clone(),
            resolver: Mutex::default(),
            awaited: Mutex::default(),
        }
    }

    /// Fails only if DNS does, so that the message is checked again later. Removes from `summary` the addresses that
    /// the proving signature does not cover, since anyone could have added those.
    pub async fn verify(&self, raw: &[u8], summary: &mut Summary) -> Result<Evidence, Fault> {
        let mut notes = Notes::default();
        let finding = match self.judge(raw, summary, &mut notes).await {
            Ok(finding) => finding,
            Err(unresolved) => {
                self.awaited.lock().insert(summary.id.clone(), unresolved.name.clone());
                return Err(self.fault(unresolved));
            }
        };
        let domain = summary.sender().map(|sender| sender.domain().to_owned());
        summary.verified_domain = domain.clone().filter(|_| !matches!(finding, Finding::Doubted(_)));
        let status = if matches!(finding, Finding::VouchedBy(_)) { "pass" } else { "unchecked" }.to_owned();
        let spf = Check { status: "unchecked".into(), ..Check::default() };
        let Notes { checks: dkim, signatures } = notes;
        let authentication = Authentication { spf, dkim, dmarc: Dmarc { status, domain, ..Dmarc::default() } };
        Ok(Evidence { authentication: Some(authentication), finding: Some(finding), signatures, ..Evidence::default() })
    }

    /// Fails while the lookup that the message waits for still does. That saves downloading it again in vain.
    pub async fn retry_lookup(&self, id: &str) -> Result<(), Fault> {
        let Some(name) = self.awaited.lock().get(id).cloned() else { return Ok(()) };
        let resolver = self.resolver(&name).map_err(|unresolved| self.fault(unresolved))?;
        if let Err(Error::Dns(DnsError::Resolver(cause))) = resolver.txt_raw_lookup(name.as_str()).await {
            return Err(self.fault(Unresolved { name, cause }));
        }
        self.awaited.lock().remove(id);
        Ok(())
    }

    fn fault(&self, Unresolved { name, cause }: Unresolved) -> Fault {
        *self.resolver.lock() = None;
        let name = one_line(head(&name, 200));
        Fault::new(
            FaultKind::TooEarly,
            "dns_failed",
            format_args!("its sender cannot be checked, because the DNS lookup of {name} fails: {cause}"),
        )
    }

    async fn judge(&self, raw: &[u8], summary: &mut Summary, notes: &mut Notes) -> Result<Finding, Unresolved> {
        let (head, doubted) = (Head::of(raw), |doubt| Ok(Finding::Doubted(doubt)));
        let Some(sender) = summary.sender() else { return doubted(Doubt::NoSingleSender) };
        if head.is_ambiguous() {
            return doubted(Doubt::AmbiguousHeaders);
        }
        let domain = sender.ascii_domain();
        let is_related = |signer: &str| is_within(signer, &domain) || is_within(&domain, signer);
        let message = head.has("dkim-signature").then(|| AuthenticatedMessage::parse(raw)).flatten();
        if let Some(server) = self.trusted_server.as_ref().filter(|server| results::vouch(&head, server, &domain)) {
            // The server does not say which signature passed, so a header counts only if all of them cover it.
            let all = message.iter().flat_map(|message| &message.dkim_headers).map(|header| &header.header);
            let own: Vec<_> = all.filter(|signature| is_related(&signature.d)).collect();
            signatures::drop_unsigned_addresses(summary, |name| own.iter().all(|signature| covers(signature, name)));
            notes.signatures = own.into_iter().map(signatures::hash).collect();
            return Ok(Finding::VouchedBy(server.clone()));
        }
        let (Some(mut message), checks) = (message, &mut notes.checks) else { return doubted(Doubt::Unsigned) };
        if !matches!(message.froms(), [only] if only.eq_ignore_ascii_case(sender.as_str())) {
            return doubted(Doubt::AmbiguousHeaders);
        }
        checks.extend(signatures::keep_acceptable(&mut message, is_related));
        let Some(first) = message.dkim_headers.first() else {
            let is_by_others = checks.iter().all(|check| check.aligned == Some(false));
            return doubted(if is_by_others { Doubt::SignedByOthers } else { Doubt::BadSignature });
        };

        let resolver = self.resolver(&first.header.domain_key())?;
        let outputs = resolver.verify_dkim(&message).await;
        let (mut doubt, mut unresolved, mut proofs) = (Doubt::BadSignature, None, Vec::new());
        for (output, signature) in outputs.iter().filter_map(|output| Some((output, output.signature()?))) {
            checks.push(signatures::check_of(output.result(), signature));
            match output.result() {
                DkimResult::TempError(cause) => {
                    unresolved = Some(Unresolved { name: signature.domain_key(), cause: cause.to_string() })
                }
                DkimResult::Pass if !is_aligned(&resolver, &signature.d, &domain).await? => {
                    doubt = Doubt::SignedByOthers
                }
                DkimResult::Pass if !self.covers_enough(signature, &head, summary) => doubt = Doubt::PartlySigned,
                DkimResult::Pass => proofs.push(signature),
                _ => {}
            }
        }
        let Some(proof) = proofs.first() else { return unresolved.map_or(doubted(doubt), Err) };
        if results::report_failure(&head, is_related) {
            return doubted(Doubt::ReportedFailure);
        }
        signatures::drop_unsigned_addresses(summary, |name| proofs.iter().any(|signature| covers(signature, name)));
        notes.signatures = proofs.iter().copied().map(signatures::hash).collect();
        Ok(Finding::SignedBy(proof.d.to_ascii_lowercase()))
    }

    /// Whether the signature covers the subject, and the header that names the mailbox if one does.
    fn covers_enough(&self, signature: &Signature, head: &Head, summary: &Summary) -> bool {
        let naming: Vec<_> = [("to", &summary.to), ("cc", &summary.cc)]
            .into_iter()
            .filter(|(_, list)| self.mailbox.receives_for_any(*list))
            .collect();
        (covers(signature, "subject") || !head.has("subject"))
            && (naming.is_empty() || naming.iter().any(|(name, _)| covers(signature, name)))
    }

    /// `needed_for` is the name that an error is about.
    fn resolver(&self, needed_for: &str) -> Result<MessageAuthenticator, Unresolved> {
        let mut current = self.resolver.lock();
        if let Some((resolver, _)) = current.as_ref().filter(|(_, made_at)| made_at.elapsed() < RESOLVER_LIFE) {
            return Ok(resolver.clone());
        }
        let resolver = new_resolver(self.dns)
            .map_err(|cause| Unresolved { name: needed_for.to_owned(), cause: cause.to_string() })?;
        Ok(current.insert((resolver, Instant::now())).0.clone())
    }
}

fn new_resolver(server: Option<SocketAddr>) -> anyhow::Result<MessageAuthenticator> {
    let (config, mut options) = match server {
        Some(server) => {
            let mut only = NameServerConfig::udp_and_tcp(server.ip());
            only.connections.iter_mut().for_each(|connection| connection.port = server.port());
            (ResolverConfig::from_name_servers(vec![only]), ResolverOpts::default())
        }
        None => read_system_conf()?,
    };
    (options.timeout, options.attempts) = (Duration::from_secs(3), 1);
    Ok(MessageAuthenticator::new(config, options)?)
}

/// A domain's signature proves senders at that domain and its subdomains. A subdomain's proves its parent only if the
/// parent's DMARC record allows that, since some domains give subdomains to strangers.
async fn is_aligned(resolver: &MessageAuthenticator, signer: &str, from: &str) -> Result<bool, Unresolved> {
    if is_within(from, signer) {
        return Ok(true);
    }
    let name = format!("_dmarc.{from}.");
    match resolver.txt_lookup::<dmarc::Dmarc>(name.as_str(), None::<&NoCache<_, _>>).await {
        Ok(record) => Ok(record.adkim == Alignment::Relaxed),
        Err(Error::Dns(DnsError::Resolver(cause))) => Err(Unresolved { name, cause }),
        Err(_) => Ok(false),
    }
}

/// Whether `domain` is `parent` or one of its subdomains. A top-level domain is nobody's parent.
fn is_within(domain: &str, parent: &str) -> bool {
    let (domain, parent) = (domain.to_ascii_lowercase(), parent.to_ascii_lowercase());
    domain == parent || (parent.contains('.') && domain.ends_with(&format!(".{parent}")))
}
