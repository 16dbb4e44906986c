//! What an IMAP server has said in answer to our commands, as our own types.

use std::collections::BTreeMap;

use imap_proto::{
    AttributeValue, Capability, MailboxDatum, MailboxListData, Response, ResponseCode, rfc4315::UidSetMember,
};

use crate::{mail::location::Numbers, time::Time};

#[derive(Default)]
pub struct Answer {
    /// In upper case.
    pub capabilities: Option<Vec<String>>,
    pub folders: Vec<MailboxListData<'static>>,
    pub status: FolderStatus,
    /// By UID.
    pub messages: BTreeMap<u32, Item>,
    /// The result of a search.
    pub found: Numbers,
    /// The UIDVALIDITY and the UID of a copy that was made.
    pub copied_to: Option<(u32, u32)>,
    /// The server announced that known mail was changed or removed.
    pub announces_change: bool,
}

/// What a server says when a folder is opened.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct FolderStatus {
    pub generation: u32,
    pub messages: Option<u32>,
    pub next_uid: Option<u32>,
    /// Rises with every change, at a server that has CONDSTORE.
    pub modseq: Option<u64>,
    /// The folder cannot store keywords of our choosing.
    pub refuses_keywords: bool,
}

/// One message in the answer to a `FETCH`. It has only the parts that were asked for.
#[derive(Default)]
pub struct Item {
    flags: Vec<String>,
    gmail_labels: Vec<String>,
    pub received_at: Option<Time>,
    pub size: u32,
    pub modseq: Option<u64>,
    pub body: Option<Vec<u8>>,
}

impl Item {
    pub fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|other| other.eq_ignore_ascii_case(flag))
    }

    pub fn flags(&self) -> &[String] {
        &self.flags
    }

    /// `name` is one of Gmail's own labels, without its backslash.
    pub fn has_gmail_label(&self, name: &str) -> bool {
        self.gmail_labels.iter().any(|label| label.starts_with('\\') && label.trim_start_matches('\\') == name)
    }
}

impl Answer {
    pub fn note(&mut self, response: Response) {
        match response {
            Response::Capabilities(list) => self.note_capabilities(&list),
            Response::Data { outcome, .. } | Response::Done { outcome, .. } => {
                outcome.code.into_iter().for_each(|code| self.note_code(code))
            }
            Response::MailboxData(MailboxDatum::Exists(count)) => self.status.messages = Some(count),
            Response::MailboxData(MailboxDatum::Search(uids)) => self.found = self.found.iter().chain(uids).collect(),
            Response::MailboxData(list @ MailboxDatum::List(_)) => {
                if let MailboxDatum::List(folder) = list.into_owned() {
                    self.folders.push(folder);
                }
            }
            Response::Fetch(_, attributes) => self.note_fetch(attributes),
            Response::Expunge(_) | Response::Vanished { .. } => self.announces_change = true,
            _ => {}
        }
    }

    /// Reads an untagged line that the parser does not know. Returns false if it matters and cannot be read.
    pub fn note_unparsed(&mut self, line: &[u8]) -> bool {
        let line = String::from_utf8_lossy(line).to_ascii_uppercase();
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["*", "ESEARCH", .., "ALL", set] => set.parse().map(|found| self.found = found).is_ok(),
            ["*", _, "FETCH", ..] | ["*", "SEARCH", ..] => false,
            ["*", ..] => true,
            _ => false,
        }
    }

    fn note_capabilities(&mut self, list: &[Capability]) {
        let name = |capability: &Capability| match capability {
            Capability::Imap4rev1 => "IMAP4REV1".to_owned(),
            Capability::Auth(mechanism) => format!("AUTH={mechanism}").to_ascii_uppercase(),
            Capability::Atom(name) => name.to_ascii_uppercase(),
        };
        self.capabilities = Some(list.iter().map(name).collect());
    }

    fn note_code(&mut self, code: ResponseCode) {
        match code {
            ResponseCode::Capabilities(list) => self.note_capabilities(&list),
            ResponseCode::UidValidity(generation) => self.status.generation = generation,
            ResponseCode::UidNext(uid) => self.status.next_uid = Some(uid),
            ResponseCode::HighestModSeq(modseq) => self.status.modseq = Some(modseq),
            ResponseCode::PermanentFlags(flags) => {
                self.status.refuses_keywords = !flags.iter().any(|flag| flag == "\\*")
            }
            ResponseCode::CopyUid(generation, _, copies) => {
                self.copied_to = copies.first().map(|copy| match copy {
                    UidSetMember::Uid(uid) => (generation, *uid),
                    UidSetMember::UidRange(uids) => (generation, *uids.start()),
                });
            }
            _ => {}
        }
    }

    fn note_fetch(&mut self, attributes: Vec<AttributeValue>) {
        self.announces_change = true;
        let uid = attributes.iter().find_map(|it| if let AttributeValue::Uid(uid) = it { Some(*uid) } else { None });
        let Some(item) = uid.map(|uid| self.messages.entry(uid).or_default()) else { return };
        for attribute in attributes {
            match attribute {
                AttributeValue::Flags(flags) => item.flags = flags.into_iter().map(Into::into).collect(),
                AttributeValue::GmailLabels(labels) => item.gmail_labels = labels.into_iter().map(Into::into).collect(),
                AttributeValue::Rfc822Size(size) => item.size = size,
                AttributeValue::ModSeq(modseq) => item.modseq = Some(modseq),
                AttributeValue::BodySection { data, .. } => item.body = data.map(Into::into),
                // A date that cannot be read must not hide the message.
                AttributeValue::InternalDate(date) => {
                    let date = jiff::Timestamp::strptime("%d-%b-%Y %H:%M:%S %z", date.trim());
                    item.received_at = Some(date.map_or_else(|_| Time::now(), Time::from));
                }
                _ => {}
            }
        }
    }
}
