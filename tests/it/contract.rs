//! What the provider traits promise, checked for every provider by one suite.
//!
//! The `real_e2a` cases are ignored unless asked for; `docs/providers.md` says how to name a server for them.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::StreamExt;
use mail_builder::MessageBuilder;
use restante::{
    config::{Account, ImapEntry, Vendor},
    mail::{
        Address, Change, Direction, File, Outgoing, Receipt, Summary,
        listing::{Checkpoint, Listed, Urgency, Watched},
        location::{Filing, Remote},
        parsed,
    },
    provider::{
        self, Background, Capabilities, Depth, Fault, FaultKind, Fetched, Hint, Inbox, Prepared, Provider, admin,
        e2a::E2a,
        paged::{Folder, Listing, Page, Pages},
        sendhq::SendHq,
    },
    sandbox::Sandbox,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

use crate::{
    fake_sendhq::{self, FakeSendHq},
    imap::rig::{BOT, Client, Dovecot, PASSWORD, Smtp},
    support::OWNER,
};

/// A provider with one empty mailbox, and a way to get mail into it.
pub struct Rig {
    pub provider: Arc<dyn Provider>,
    pub mailbox: Address,
    pub url: String,
    pub key: String,
    account: Account,
    /// `None` for a provider that does not list by pages.
    pages: Option<Arc<dyn Pages>>,
    inlet: Inlet,
}

enum Inlet {
    Smtp(String),
    Fake(FakeSendHq),
    Imap(Dovecot),
}

fn gateway(vendor: Vendor, url: &str) -> Account {
    Account { url: Some(url.parse().unwrap()), ..Account::new("test".parse().unwrap(), vendor) }
}

pub fn open(vendor: Vendor, url: &str, key: &str) -> Arc<dyn Provider> {
    provider::open(&gateway(vendor, url), key.parse().unwrap()).unwrap()
}

pub fn request(vendor: Vendor, name: &str, arguments: Value) -> anyhow::Result<admin::Request> {
    admin::operation(vendor, name).unwrap().request(serde_json::from_value(arguments).unwrap())
}

pub fn mail<'a>(to: &'a str, subject: &'a str) -> MessageBuilder<'a> {
    MessageBuilder::new().from(("The Owner", OWNER)).to(to).subject(subject).text_body("Grüße from outside.")
}

impl Rig {
    pub async fn e2a() -> Rig {
        let sandbox = Sandbox::start(Default::default()).await.unwrap();
        Rig::at_e2a(sandbox.url(), sandbox.account_key(), sandbox.smtp_addr().to_string(), "sandbox.test").await
    }

    pub async fn real_e2a() -> Rig {
        let setting =
            |name| std::env::var(format!("TEST_E2A_{name}")).unwrap_or_else(|_| panic!("set TEST_E2A_{name}"));
        Rig::at_e2a(setting("URL"), setting("ACCOUNT_KEY"), setting("SMTP"), &setting("DOMAIN")).await
    }

    async fn at_e2a(url: String, key: String, smtp: String, domain: &str) -> Rig {
        let mailbox = format!("contract-{:08x}@{domain}", fastrand::u32(..)).parse().unwrap();
        let (provider, inlet) = (open(Vendor::E2a, &url, &key), Inlet::Smtp(smtp));
        let pages = E2a::new(Some(&url.parse().unwrap()), key.parse().unwrap()).unwrap().mailbox(&mailbox);
        let rig = Rig { provider, mailbox, account: gateway(Vendor::E2a, &url), url, key, pages: Some(pages), inlet };
        rig.administer("create_agent", json!({ "email": rig.mailbox })).await.unwrap();
        rig
    }

    pub async fn sendhq() -> Rig {
        Rig::at_sendhq(&FakeSendHq::start().await)
    }

    pub fn at_sendhq(fake: &FakeSendHq) -> Rig {
        Rig::at_sendhq_inbox(fake, fake_sendhq::INBOX)
    }

    pub fn at_sendhq_inbox(fake: &FakeSendHq, inbox: &str) -> Rig {
        let (url, key, mailbox) = (fake.url.clone(), fake_sendhq::KEY.to_owned(), inbox.parse().unwrap());
        let (provider, inlet) = (open(Vendor::Sendhq, &url, &key), Inlet::Fake(fake.clone()));
        let pages = SendHq::new(Some(&url.parse().unwrap()), key.parse().unwrap()).unwrap().mailbox(&mailbox);
        Rig { provider, mailbox, account: gateway(Vendor::Sendhq, &url), url, key, pages: Some(pages), inlet }
    }

    async fn imap() -> Rig {
        let (dovecot, mailbox) = (Dovecot::start(), BOT.parse::<Address>().unwrap());
        let (url, smtp) =
            (format!("imap://127.0.0.1:{}", dovecot.port), format!("smtp://127.0.0.1:{}", Smtp::start().port));
        let entry = ImapEntry {
            address: Some(mailbox.clone()),
            imap: Some(url.clone()),
            smtp: Some(smtp),
            ..ImapEntry::default()
        };
        let account = Account::new("test".parse().unwrap(), Vendor::Imap).with_imap(entry.checked().unwrap());
        let provider = provider::open(&account, PASSWORD.parse().unwrap()).unwrap();
        Rig { provider, mailbox, url, key: PASSWORD.into(), account, pages: None, inlet: Inlet::Imap(dovecot) }
    }

    fn capabilities(&self) -> &'static Capabilities {
        Capabilities::of(self.account.provider)
    }

    pub async fn administer(&self, name: &str, arguments: Value) -> Result<Value, Fault> {
        self.provider
            .administration()
            .unwrap()
            .administer(request(self.account.provider, name, arguments).unwrap())
            .await
    }

    pub async fn deliver(&self, mail: MessageBuilder<'_>) {
        let raw = mail.write_to_string().unwrap();
        match &self.inlet {
            Inlet::Fake(fake) => drop(fake.lock().deliver(self.mailbox.as_str(), raw.as_bytes())),
            Inlet::Imap(dovecot) => Client::connect(dovecot.port).append("INBOX", "", &raw),
            Inlet::Smtp(server) => submit(server, &self.mailbox, &raw).await,
        }
    }

    pub async fn receive(&self, subject: &str) -> Summary {
        self.deliver(mail(self.mailbox.as_str(), subject)).await;
        self.list(Folder::All).await.into_iter().find(|summary| summary.subject == subject).unwrap()
    }

    async fn remove(&self, id: &str) {
        match &self.inlet {
            Inlet::Fake(fake) => fake.lock().emails.retain(|email| email["id"] != id),
            _ => self.apply(id, &Change::Trash).await,
        }
    }

    async fn page(&self, listing: &Listing, cursor: Option<&str>) -> Page {
        let pages = self.pages.as_ref().unwrap();
        pages.read_limit().wait(Urgency::Requested).await;
        pages.page(listing, cursor).await.unwrap()
    }

    async fn follow(&self, listing: &Listing, mut page: Page) -> Vec<Summary> {
        let mut summaries = page.summaries;
        while let Some(cursor) = page.next {
            page = self.page(listing, Some(&cursor)).await;
            summaries.append(&mut page.summaries);
        }
        summaries
    }

    pub async fn listed(&self, listing: Listing) -> Vec<Summary> {
        self.follow(&listing, self.page(&listing, None).await).await
    }

    pub async fn list(&self, folder: Folder) -> Vec<Summary> {
        if self.pages.is_some() {
            return self.listed(Listing { folder, ..Listing::default() }).await;
        }
        let is_in_folder = |Listed { summary, location, .. }: &Listed| match (folder, location.as_ref().unwrap().filing)
        {
            (Folder::Trash, filing) => filing == Filing::Trash,
            (_, Filing::Trash) => false,
            (Folder::Unread, _) => summary.unread,
            (Folder::Sent, _) => summary.direction == Direction::Outbound,
            (Folder::All, _) => true,
        };
        self.scan_all().await.into_iter().filter(is_in_folder).map(|listed| listed.summary).collect()
    }

    /// All mail, newest first, as a new mirror would list it.
    async fn scan_all(&self) -> Vec<Listed> {
        let mut checkpoint = None;
        let mut all = self.follow_scan(Depth::Thorough, &mut checkpoint).await;
        all.extend(self.follow_scan(Depth::Background(Watched::default()), &mut checkpoint).await);
        all.sort_by_key(|listed| listed.summary.created_at);
        all.into_iter().rev().collect()
    }

    async fn remote(&self, id: &str) -> Remote {
        let listed = if self.pages.is_some() { Vec::new() } else { self.scan_all().await };
        let locations = listed.into_iter().filter(|listed| listed.summary.id == id).flat_map(|listed| listed.location);
        Remote { id: id.into(), locators: locations.map(|location| location.locator).collect(), ..Remote::default() }
    }

    pub async fn apply(&self, id: &str, change: &Change) {
        self.inbox().apply(&self.remote(id).await, change).await.unwrap();
    }

    pub async fn send(&self, mail: &Outgoing, key: &str) -> Result<Receipt, Fault> {
        let (transport, idempotency_key) = (self.provider.transport(&self.mailbox), format!("{}:{key}", self.mailbox));
        let mut background = Background::default();
        if let (restante::mail::Purpose::Reply(parent), false) = (&mail.purpose, self.capabilities().threads_replies) {
            background.references = parsed::Head::of(&self.fetch(parent).await?.raw).ancestry();
        }
        let (request, purpose) = (transport.prepare(mail, &background).await?.into(), mail.purpose.clone());
        let prepared =
            Prepared { purpose, idempotency_key, request, not_before: restante::time::Time::now(), claim: None };
        let sent = transport.begin(prepared).await?.await?;
        if let Some(copy) = sent.copy {
            self.inbox().file_as_sent(&sent.accepted.receipt.message_id, &copy).await?;
        }
        Ok(sent.accepted.receipt)
    }

    fn inbox(&self) -> Arc<dyn Inbox> {
        self.provider.inbox(&self.mailbox)
    }

    pub async fn fetch(&self, id: &str) -> Result<Fetched, Fault> {
        self.inbox().fetch(&self.remote(id).await).await
    }

    /// Follows a scan to its end, moving `checkpoint`. Returns each subject, and whether that mail is history.
    async fn scan(&self, depth: Depth, checkpoint: &mut Option<Checkpoint>) -> HashSet<(String, bool)> {
        let listed = self.follow_scan(depth, checkpoint).await;
        listed.into_iter().map(|listed| (listed.summary.subject, listed.is_history)).collect()
    }

    async fn follow_scan(&self, depth: Depth, checkpoint: &mut Option<Checkpoint>) -> Vec<Listed> {
        let (mut scan, mut found) = (self.inbox().scan(depth), Vec::new());
        while let Some(changes) = scan.changes(checkpoint.as_ref()).await.unwrap() {
            found.extend(changes.messages);
            *checkpoint = changes.progress.map(|progress| progress.checkpoint);
        }
        found
    }
}

async fn submit(server: &str, to: &Address, raw: &str) {
    let mut stream = BufReader::new(TcpStream::connect(server).await.unwrap());
    let envelope = [format!("MAIL FROM:<{OWNER}>\r\n"), format!("RCPT TO:<{to}>\r\n")];
    for command in ["", "HELO example.com\r\n", &envelope[0], &envelope[1], "DATA\r\n", &format!("{raw}\r\n.\r\n")] {
        stream.write_all(command.as_bytes()).await.unwrap();
        let mut reply = String::new();
        stream.read_line(&mut reply).await.unwrap();
        assert!(reply.starts_with(['2', '3']), "{reply}");
    }
}

pub fn note(subject: &str) -> Outgoing {
    Outgoing { to: vec![OWNER.into()], subject: subject.into(), text: "A note.".into(), ..Outgoing::default() }
}

fn ids(summaries: &[Summary]) -> Vec<&str> {
    summaries.iter().map(|summary| summary.id.as_str()).collect()
}

fn noise(length: usize) -> Vec<u8> {
    std::iter::repeat_with(|| fastrand::u8(..)).take(length).collect()
}

async fn a_key_sees_its_mailbox_and_a_wrong_key_nothing(rig: Rig) {
    let identity = rig.provider.identity().await.unwrap();
    let is_gateway = rig.provider.administration().is_some();
    assert!(identity.mailboxes.contains(&rig.mailbox));
    assert_eq!((identity.administers, identity.clock.is_some()), (is_gateway, is_gateway));
    let fault = provider::open(&rig.account, "wrong".parse().unwrap()).unwrap().identity().await.unwrap_err();
    assert_eq!((fault.kind, fault.spends_key), (FaultKind::Unauthorized, false));
}

async fn folders_list_newest_first_and_change_nothing(rig: Rig) {
    assert!(rig.list(Folder::All).await.is_empty());
    let first = rig.receive("First").await;
    let sent = rig.send(&note("Second"), "note").await.unwrap().message_id;
    let third = rig.receive("Third").await;
    assert_eq!((first.direction, first.header_from.as_deref(), first.unread), (Direction::Inbound, Some(OWNER), true));
    assert_eq!(first.to, [rig.mailbox.as_str()]);

    let all = rig.list(Folder::All).await;
    assert!(all.is_sorted_by(|newer, older| newer.created_at >= older.created_at));
    assert_eq!(HashSet::<_>::from_iter(ids(&all)), HashSet::from([&*third.id, &sent, &first.id]));
    assert_eq!(ids(&rig.list(Folder::Unread).await), [&third.id, &first.id]);
    assert_eq!(ids(&rig.list(Folder::Sent).await), [&sent]);
}

async fn since_is_inclusive_and_until_exclusive(rig: Rig) {
    let summary = rig.receive("On the line").await;
    let (at, after) = (Some(summary.created_at), Some(summary.created_at + Duration::from_millis(1)));
    for (since, until, count) in [(at, None, 1), (after, None, 0), (None, at, 0), (None, after, 1)] {
        assert_eq!(rig.listed(Listing { since, until, folder: Folder::All }).await.len(), count, "{since:?} {until:?}");
    }
}

async fn a_listing_stays_whole_while_mail_arrives_and_is_deleted(rig: Rig) {
    let deliver = async |count| {
        for _ in 0..count {
            rig.deliver(mail(rig.mailbox.as_str(), "One of many")).await;
        }
    };
    deliver(160).await;
    let listing = Listing::default();
    for (arrivals, deletions) in [(0, 30), (45, 0), (3, 40)] {
        let before = rig.listed(listing).await;
        let first = rig.page(&listing, None).await;
        assert!(first.next.is_some());
        // These include the row that the page ended on.
        for summary in first.summaries.iter().rev().take(deletions) {
            rig.remove(&summary.id).await;
        }
        deliver(arrivals).await;
        let during = rig.follow(&listing, first).await;
        let missed: Vec<_> = ids(&before).into_iter().filter(|id| !ids(&during).contains(id)).collect();
        assert!(missed.is_empty(), "{arrivals} arrivals and {deletions} deletions hid {missed:?}");
    }
}

async fn scans_tell_history_from_new_mail_and_go_on_from_their_checkpoint(rig: Rig) {
    let read_elsewhere = async |subject| {
        let id = rig.receive(subject).await.id;
        rig.fetch(&id).await.unwrap();
        rig.apply(&id, &Change::Read(true)).await;
    };
    read_elsewhere("Read").await;
    rig.receive("Unread").await;
    let mut checkpoint = None;
    let mut first = rig.scan(Depth::Thorough, &mut checkpoint).await;
    first.extend(rig.scan(Depth::Background(Watched::default()), &mut checkpoint).await);
    // A gateway's mailbox exists for the agent, so its unread mail still needs an answer.
    assert_eq!(first, HashSet::from([("Read".into(), true), ("Unread".into(), rig.pages.is_none())]));

    read_elsewhere("Later").await;
    assert!(rig.scan(Depth::Poll, &mut checkpoint).await.contains(&("Later".into(), false)));
}

async fn a_fetch_gives_whole_mime(rig: Rig) {
    let (first, second) = (noise(300_000), noise(300_000));
    let mail = mail(rig.mailbox.as_str(), "Zwei Anhänge").reply_to("desk@example.com");
    let mail = mail.attachment("application/pdf", "a.pdf", first.clone());
    rig.deliver(mail.attachment("application/pdf", "b.pdf", second.clone())).await;
    let id = &rig.list(Folder::All).await[0].id;

    let fetched = rig.fetch(id).await.unwrap();
    assert_eq!(fetched.summary.reply_to, ["desk@example.com"]);
    assert_eq!(fetched.evidence.authentication.is_some(), rig.capabilities().verifies_senders);
    let parsed = parsed::read(&fetched.raw);
    assert_eq!((parsed.subject.as_str(), parsed.text.whole().trim()), ("Zwei Anhänge", "Grüße from outside."));
    assert_eq!(parsed.from.unwrap().name.as_deref(), Some("The Owner"));
    let files = parsed::contents(&fetched.raw).into_iter().map(|(file, bytes)| (file.filename.unwrap(), bytes));
    assert!(files.eq([("a.pdf".to_owned(), first), ("b.pdf".to_owned(), second)]));
    drop(fetched);

    let missing = rig.fetch("msg_0").await.err().unwrap();
    assert_eq!(missing.kind, FaultKind::NotFound);
}

async fn an_idempotency_key_sends_once(rig: Rig) {
    let first = rig.send(&note("Once"), "key").await.unwrap();
    assert_eq!(rig.send(&note("Once"), "key").await.unwrap().message_id, first.message_id);
    if rig.capabilities().key_window.is_some() {
        let taken = rig.send(&note("Something else"), "key").await.unwrap_err();
        assert_eq!((taken.kind, taken.spends_key), (FaultKind::KeyTaken, false));
    }
    assert_eq!(ids(&rig.list(Folder::Sent).await), [&first.message_id]);
}

async fn a_reply_carries_its_files_to_the_sender(rig: Rig) {
    let (parent, bytes) = (rig.receive("Question").await, noise(2000));
    let files = vec![File::new("answer.bin".into(), "application/octet-stream".into(), &bytes)];
    let receipt = rig.send(&Outgoing { files, ..Outgoing::reply(&parent, "Answer.".into()) }, "reply").await.unwrap();

    let sent = rig.fetch(&receipt.message_id).await.unwrap();
    assert_eq!((sent.summary.direction, sent.summary.subject.as_str()), (Direction::Outbound, "Re: Question"));
    assert_eq!(sent.summary.to, [OWNER]);
    assert_eq!(parsed::contents(&sent.raw)[0].1, bytes);
    let by_header = parsed::read(&sent.raw).in_reply_to.is_some();
    assert!(by_header || parent.conversation_id.is_some() && sent.summary.conversation_id == parent.conversation_id);
}

async fn the_changes_that_it_keeps_show_in_listings_and_may_be_repeated(rig: Rig) {
    let id = rig.receive("Filed").await.id;
    let label = Change::Labels { add: vec!["urgent".parse().unwrap()], remove: Vec::new() };
    let changes = [
        (Change::Read(true), Folder::Unread, 0),
        (Change::Read(false), Folder::Unread, 1),
        (label, Folder::All, 1),
        (Change::Trash, Folder::Trash, 1),
        (Change::Restore, Folder::Trash, 0),
    ];
    for (change, folder, count) in changes.iter().filter(|(change, ..)| rig.capabilities().keeps(change)) {
        for _ in 0..2 {
            rig.apply(&id, change).await;
        }
        assert_eq!(rig.list(*folder).await.len(), *count, "{change:?}");
    }
    let labels = rig.capabilities().keeps_labels.then(|| vec!["urgent".to_owned()]);
    assert_eq!(rig.list(Folder::All).await[0].labels, labels);
}

async fn a_feed_if_there_is_one_hints_at_new_mail(rig: Rig) {
    let feed = rig.inbox().watch().await.unwrap();
    assert_eq!(feed.is_some(), rig.account.provider != Vendor::Sendhq);
    if let Some(mut feed) = feed {
        let id = rig.receive("Live").await.id;
        match timeout(Duration::from_secs(30), feed.next()).await.unwrap().unwrap().unwrap() {
            Hint::Arrived(summary) => assert_eq!(summary.id, id),
            hint => assert!(matches!(hint, Hint::NewMail) && rig.pages.is_none()),
        }
    }
}

macro_rules! suite {
    ($(#[$ignore:meta])? $rig:ident $(, $more:ident)*) => {
        mod $rig {
            suite!([$(#[$ignore])?] $rig:
                a_key_sees_its_mailbox_and_a_wrong_key_nothing
                folders_list_newest_first_and_change_nothing
                $($more)*
                scans_tell_history_from_new_mail_and_go_on_from_their_checkpoint
                a_fetch_gives_whole_mime
                an_idempotency_key_sends_once
                a_reply_carries_its_files_to_the_sender
                the_changes_that_it_keeps_show_in_listings_and_may_be_repeated
                a_feed_if_there_is_one_hints_at_new_mail
            );
        }
    };
    ($attributes:tt $rig:ident: $($case:ident)+) => { $(suite!($attributes $rig $case);)+ };
    ([$(#[$ignore:meta])?] $rig:ident $case:ident) => {
        #[tokio::test]
        $(#[$ignore])?
        async fn $case() {
            super::$case(super::Rig::$rig().await).await;
        }
    };
}

macro_rules! paged_suite {
    ($(#[$ignore:meta])? $rig:ident) => {
        suite!($(#[$ignore])? $rig, since_is_inclusive_and_until_exclusive, a_listing_stays_whole_while_mail_arrives_and_is_deleted);
    };
}

paged_suite!(e2a);
paged_suite!(sendhq);
paged_suite!(
    #[ignore = "needs an e2a server"]
    real_e2a
);
suite!(
    #[ignore = "needs Dovecot"]
    imap
);
