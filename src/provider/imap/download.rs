//! Downloads messages, and turns each into what the mirror stores.

use std::{collections::VecDeque, time::Duration};

use futures_util::{StreamExt, stream};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, timeout_at};

use super::{
    connection::{Access, Connection, TOO_LARGE},
    folders::{Folder, Role},
    mailbox::Mailbox,
    response::{Answer, Item},
    sent,
};
use crate::{
    mail::{
        Direction, MAX_MESSAGE_BYTES, Sending, Stage, Summary,
        listing::{Listed, Whole},
        location::{Filing, JUNK_FLAG, Location, Locator, Numbers},
        parsed::Head,
        trust::{Doubt, Evidence, Finding},
    },
    provider::{Fault, FaultKind},
    time::Time,
};

/// A page is stored in one transaction, which new mail may have to wait for.
const PAGE_BYTES: u64 = 4 << 20;
const PAGE_MESSAGES: usize = 500;
/// How long a page waits for DNS. Mail whose key takes longer is checked later, and holds up no other mail.
const DNS_PATIENCE: Duration = Duration::from_millis(500);
const CHECKS_AT_ONCE: usize = 32;

/// A message that the server has listed.
pub struct Entry {
    pub uid: u32,
    pub received_at: Time,
    pub item: Item,
}

impl Entry {
    pub fn is_too_large(&self) -> bool {
        self.item.size as usize > MAX_MESSAGE_BYTES
    }
}

/// The command that lists the messages with these UIDs, without their bodies.
pub fn listing_command(connection: &Connection, uids: impl std::fmt::Display) -> String {
    format!(
        "UID FETCH {uids} (UID FLAGS INTERNALDATE RFC822.SIZE{})",
        if connection.is_gmail() { " X-GM-LABELS" } else { "" }
    )
}

/// The messages in the answer to `listing_command`, in rising order, without drafts.
pub fn entries(answer: Answer) -> impl DoubleEndedIterator<Item = Entry> {
    // A server may add news of other messages' flags. Those have no date.
    let entry = |(uid, item): (u32, Item)| Some(Entry { uid, received_at: item.received_at?, item });
    answer
        .messages
        .into_iter()
        .filter_map(entry)
        .filter(|it| !it.item.has("\\Draft") && !it.item.has_gmail_label("Draft"))
}

/// Takes as many entries from the front as make one page.
pub fn take_page(entries: &mut VecDeque<Entry>) -> Vec<Entry> {
    let count = page_length(entries.iter());
    entries.drain(..count.min(entries.len())).collect()
}

/// How many of these entries make one page. It is never zero.
pub fn page_length<'a>(entries: impl Iterator<Item = &'a Entry>) -> usize {
    let mut bytes = 0;
    let fits = |entry: &&Entry| {
        bytes += u64::from(entry.item.size);
        bytes <= PAGE_BYTES
    };
    entries.take(PAGE_MESSAGES).take_while(fits).count().max(1)
}

/// Fills in the bodies that `page` lacks, from the open folder. Of a message that is too large, only the headers are
/// taken. One that has been removed meanwhile stays without a body.
pub async fn fetch_bodies(connection: &mut Connection, page: &mut [Entry]) -> Result<(), Fault> {
    for (is_too_large, part) in [(false, ""), (true, "HEADER")] {
        let is_wanted = |entry: &Entry| entry.item.body.is_none() && entry.is_too_large() == is_too_large;
        let uids: Numbers = page.iter().filter(|entry| is_wanted(entry)).map(|entry| entry.uid).collect();
        if uids != Numbers::default() {
            let mut answer = connection.run(&format!("UID FETCH {uids} (UID BODY.PEEK[{part}])")).await?;
            for entry in page.iter_mut().filter(|entry| is_wanted(entry)) {
                let body = answer.messages.remove(&entry.uid).and_then(|item| item.body);
                entry.item.body = body.filter(|body| !body.is_empty() || entry.item.size == 0);
            }
        }
    }
    Ok(())
}

/// Opens a folder again, and fails if its UIDs no longer mean what they did.
pub async fn reopen(connection: &mut Connection, (folder, generation): (&Folder, u32)) -> Result<(), Fault> {
    match connection.select(&folder.name, Access::Read).await?.generation == generation {
        true => Ok(()),
        false => Err(Fault::new(
            FaultKind::TooEarly,
            "renumbered",
            format_args!("the folder {} was renumbered", folder.name),
        )),
    }
}

pub fn location(folder: &Folder, generation: u32, uid: u32, item: &Item) -> Location {
    Location {
        locator: Locator { folder: folder.name.clone(), generation, number: uid },
        filing: if item.has("\\Deleted") { Filing::Trash } else { folder.role.filing() },
        unread: !item.has("\\Seen"),
        answered: item.has("\\Answered"),
    }
}

impl Mailbox {
    /// Like `fetch_bodies`, but a message that the server cannot serve costs only its own body. Some servers refuse
    /// such a message, and some hang up.
    pub async fn fetch_what_is_served(
        &self,
        connection: &mut Connection,
        folder: (&Folder, u32),
        page: &mut [Entry],
    ) -> Result<(), Fault> {
        if fetch_bodies(connection, page).await.is_ok() {
            return Ok(());
        }
        self.reconnect_if_broken(connection, folder).await?;
        for one in page.chunks_mut(1) {
            let Err(fault) = fetch_bodies(connection, one).await else { continue };
            self.reconnect_if_broken(connection, folder).await?;
            // Some servers only estimate sizes.
            if fault.code == TOO_LARGE {
                one[0].item.size = MAX_MESSAGE_BYTES as u32 + 1;
                fetch_bodies(connection, one).await?;
            }
        }
        Ok(())
    }

    async fn reconnect_if_broken(&self, connection: &mut Connection, folder: (&Folder, u32)) -> Result<(), Fault> {
        if !connection.is_in_step() {
            *connection = self.connect().await?;
            reopen(connection, folder).await?;
        }
        Ok(())
    }

    /// The messages of `page` that have a body. `is_history` says which of them no route gets.
    pub async fn describe_page(
        &self,
        (folder, generation): (&Folder, u32),
        mut page: Vec<Entry>,
        is_history: impl Fn(&Entry) -> bool + Send + Sync,
    ) -> Vec<Listed> {
        // Mail of one second is stored in this order.
        page.sort_by_key(|entry| entry.uid);
        let deadline = Instant::now() + DNS_PATIENCE;
        let is_history = &is_history;
        let listed = |mut entry: Entry| async move {
            let raw = entry.item.body.take()?;
            let (mut summary, is_history) = (self.summarise(folder, &entry, &raw), is_history(&entry));
            let evidence = match entry.is_too_large() {
                true => None,
                false => {
                    timeout_at(deadline, self.examine(&raw, &mut summary, is_history)).await.ok().and_then(Result::ok)
                }
            };
            let location = Some(location(folder, generation, entry.uid, &entry.item));
            Some(Listed { summary, is_history, location, body: evidence.map(|evidence| Whole { raw, evidence }) })
        };
        let pending: Vec<_> = page.into_iter().map(listed).collect();
        stream::iter(pending).buffered(CHECKS_AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten().collect()
    }

    pub fn summarise(&self, folder: &Folder, entry: &Entry, raw: &[u8]) -> Summary {
        let (Entry { item, received_at, .. }, head) = (entry, Head::of(raw));
        // Some servers file delivered mail as sent, because of its From or of a tag in its address.
        let was_delivered = item.has_gmail_label("Inbox") || head.has("delivered-to") || head.has("x-delivered-to");
        let is_sent = (folder.role == Role::Sent || item.has_gmail_label("Sent")) && !was_delivered;
        let summary = head.summary();
        // A recipient knows the id of our mail and could copy it, so that id is ignored in the folders where mail
        // arrives.
        let may_be_ours = is_sent
            || (matches!(folder.role, Role::Archive | Role::Trash)
                && !was_delivered
                && summary.sender().as_ref() == Some(&self.settings.address));
        let own_id = may_be_ours.then(|| sent::id_in(&head)).flatten();
        // The server's time is in whole seconds. Within one, mail sorts as we saw it, and a reply after its parent.
        let latest = *received_at + Duration::from_millis(if is_sent { 999 } else { 998 });
        Summary {
            id: own_id.unwrap_or_else(|| format!("msg_{}", hex::encode(&Sha256::digest(raw)[..16]))),
            direction: if is_sent { Direction::Outbound } else { Direction::Inbound },
            created_at: Time::now().clamp(*received_at, latest),
            size_bytes: Some(if entry.is_too_large() { item.size.into() } else { raw.len() as u64 }),
            unread: !item.has("\\Seen"),
            flag: (folder.role == Role::Junk).then(|| JUNK_FLAG.to_owned()),
            stage: is_sent.then_some(Stage::UnderWay),
            sending: Sending { delivery_status: is_sent.then(|| sent::STATUS.to_owned()), ..Sending::default() },
            ..summary
        }
    }

    /// Checks the sender. Old DKIM keys get withdrawn and history reaches no route, so in history only the owner's mail
    /// is checked, which `doctor` looks at.
    pub async fn examine(&self, raw: &[u8], summary: &mut Summary, is_history: bool) -> Result<Evidence, Fault> {
        if summary.direction == Direction::Outbound {
            Ok(Evidence::default())
        } else if is_history && (self.owner.is_none() || summary.sender() != self.owner) {
            Ok(Evidence { finding: Some(Finding::Doubted(Doubt::NotChecked)), ..Evidence::default() })
        } else {
            self.verifier.verify(raw, summary).await
        }
    }
}
