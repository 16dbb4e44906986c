//! Which of a mailbox's folders are mirrored, and what each is for.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::NO_PAD},
};
use imap_proto::{MailboxListData, NameAttribute};

use crate::{
    mail::location::Filing,
    provider::{Fault, FaultKind, mime::unescape},
};

/// In the order in which folders are scanned. Sent comes first, so that a reply is known before the mail that it
/// answers. A folder that we create is named after its role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Role {
    Sent,
    Trash,
    Junk,
    Archive,
    /// The folder in which new mail shows up.
    Incoming,
}

impl Role {
    pub fn filing(self) -> Filing {
        match self {
            Role::Trash => Filing::Trash,
            Role::Junk => Filing::Junk,
            Role::Sent | Role::Archive | Role::Incoming => Filing::Kept,
        }
    }
}

/// For each role, its attribute (RFC 6154), and the usual names where a server has no attributes.
const SPECIAL: [(Role, NameAttribute, &[&str]); 4] = [
    (Role::Sent, NameAttribute::Sent, &["Sent", "Sent Messages", "Sent Items", "Sent Mail"]),
    (Role::Trash, NameAttribute::Trash, &["Trash", "Deleted Messages", "Deleted Items"]),
    (Role::Junk, NameAttribute::Junk, &["Junk", "Spam", "Junk Email", "Junk E-mail"]),
    (Role::Archive, NameAttribute::Archive, &["Archive", "Archives"]),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Folder {
    /// As the server spells it.
    pub name: String,
    pub role: Role,
}

#[derive(Debug)]
pub struct Folders {
    /// In the order of their roles, so the incoming folder is last.
    pub mirrored: Vec<Folder>,
    /// Every folder that has a role. Among those of one role, the server's own choice is first.
    special: Vec<Folder>,
    /// Where inbound mail goes back to from the trash.
    pub home: String,
    /// What the name of a new folder must start with.
    pub prefix: String,
    has_all_mail: bool,
}

impl Folders {
    /// Whether the folder is one of Gmail's labels. Its mail is in All Mail too, and is tracked there.
    pub fn is_label(&self, name: &str) -> bool {
        self.has_all_mail && self.mirrored.iter().all(|folder| folder.name != name)
    }

    /// `only` is the one folder to mirror, as the user wrote it.
    pub fn choose(list: &[MailboxListData], only: Option<&str>, is_gmail: bool) -> Result<Folders, Fault> {
        let list = List::of(list);
        let special = list.special();
        let all_mail = list.having(&NameAttribute::All).next().filter(|_| is_gmail && only.is_none());
        let home = only.map_or_else(|| Ok("INBOX".to_owned()), |only| list.find(only))?;
        let mut mirrored = match (only, all_mail) {
            (Some(_), _) => Vec::new(),
            // At Gmail, each message is in exactly one of All Mail, Trash and Spam. The other folders are only labels.
            (None, Some(_)) => {
                let apart = || list.having(&NameAttribute::Trash).chain(list.having(&NameAttribute::Junk));
                special.iter().filter(|folder| apart().any(|name| name == folder.name)).cloned().collect()
            }
            (None, None) => special.iter().cloned().chain(list.below_archives(&special)).collect(),
        };
        mirrored.push(Folder { name: all_mail.unwrap_or(&home).to_owned(), role: Role::Incoming });
        mirrored.sort_by_key(|folder| folder.role);
        Ok(Folders { has_all_mail: all_mail.is_some(), mirrored, special, home, prefix: list.below_inbox() })
    }

    pub fn incoming(&self) -> &Folder {
        &self.mirrored[self.mirrored.len() - 1]
    }

    pub fn with_role(&self, role: Role) -> Option<&str> {
        self.special.iter().find(|folder| folder.role == role).map(|folder| folder.name.as_str())
    }

    pub fn named(&self, name: &str) -> Folder {
        let known = self.mirrored.iter().chain(&self.special).find(|folder| folder.name == name);
        known.cloned().unwrap_or_else(|| Folder { name: name.to_owned(), role: Role::Archive })
    }
}

/// The folders that a server lists and that can be opened.
struct List<'a> {
    /// Each folder's name and attributes.
    folders: Vec<(String, &'a [NameAttribute<'a>])>,
    delimiter: &'a str,
}

impl<'a> List<'a> {
    fn of(list: &'a [MailboxListData<'a>]) -> List<'a> {
        let real = || list.iter().filter(|entry| !entry.name_attributes.contains(&NameAttribute::NoSelect));
        List {
            folders: real().map(|entry| (unescape(&entry.name), &entry.name_attributes[..])).collect(),
            delimiter: real().find_map(|entry| entry.delimiter.as_deref()).unwrap_or("/"),
        }
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.folders.iter().map(|(name, _)| name.as_str())
    }

    fn having(&self, attribute: &NameAttribute<'a>) -> impl Iterator<Item = &str> {
        self.folders.iter().filter(move |(_, attributes)| attributes.contains(attribute)).map(|(name, _)| name.as_str())
    }

    fn below_inbox(&self) -> String {
        format!("INBOX{}", self.delimiter)
    }

    /// Whether `name` is `wanted` in any case, at the top or below the inbox.
    fn is_called(&self, name: &str, wanted: &str) -> bool {
        name.eq_ignore_ascii_case(wanted)
            || name.strip_prefix(&self.below_inbox()).is_some_and(|rest| rest.eq_ignore_ascii_case(wanted))
    }

    /// The folders that have a role: first those that have it by an attribute, then those that have it by name.
    fn special(&self) -> Vec<Folder> {
        let by_attribute =
            SPECIAL.iter().flat_map(|(role, attribute, _)| self.having(attribute).map(|name| (*role, name)));
        let by_name = SPECIAL.iter().flat_map(|(role, _, usual)| {
            self.names().filter(|name| usual.iter().any(|it| self.is_called(name, it))).map(|name| (*role, name))
        });
        let mut special: Vec<Folder> = Vec::new();
        for (role, name) in by_attribute.chain(by_name) {
            if special.iter().all(|known| known.name != name) {
                special.push(Folder { name: name.to_owned(), role });
            }
        }
        special
    }

    /// The subfolders of the archives in `special` that have no role of their own.
    fn below_archives(&self, special: &[Folder]) -> Vec<Folder> {
        let archives = special.iter().filter(|folder| folder.role == Role::Archive);
        let prefixes: Vec<_> = archives.map(|archive| format!("{}{}", archive.name, self.delimiter)).collect();
        self.names()
            .filter(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
            .filter(|name| special.iter().all(|folder| folder.name != *name))
            .map(|name| Folder { name: name.to_owned(), role: Role::Archive })
            .collect()
    }

    /// The server's name for a folder that a user has named.
    fn find(&self, written: &str) -> Result<String, Fault> {
        let wanted = encode(&written.replace('/', self.delimiter));
        let exact = self.names().find(|name| *name == wanted || *name == written);
        exact.or_else(|| self.names().find(|name| self.is_called(name, &wanted))).map(str::to_owned).ok_or_else(|| {
            let message = format_args!("the mailbox has no folder {written:?}; create it, or correct `folder`");
            Fault::new(FaultKind::NotFound, "no_such_folder", message)
        })
    }
}

/// A folder's name in IMAP's modified UTF-7 (RFC 3501, section 5.1.3).
fn encode(name: &str) -> String {
    const BASE64: GeneralPurpose = GeneralPurpose::new(&alphabet::IMAP_MUTF7, NO_PAD);
    let units: Vec<u16> = name.encode_utf16().collect();
    let run = |run: &[u16]| match run[0] {
        ..0x80 => String::from_utf16_lossy(run).replace('&', "&-"),
        _ => format!("&{}-", BASE64.encode(run.iter().flat_map(|unit| unit.to_be_bytes()).collect::<Vec<_>>())),
    };
    units.chunk_by(|one, other| (*one < 0x80) == (*other < 0x80)).map(run).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provider::imap::response::Answer;

    /// Each of `list` is a folder's attributes and name, as a server with the delimiter `.` lists them.
    fn mirrored(list: &[(&str, &str)], only: Option<&str>, is_gmail: bool) -> Result<String, FaultKind> {
        let mut answer = Answer::default();
        for (attributes, name) in list {
            let line = format!("* LIST ({attributes}) \".\" \"{name}\"\r\n");
            answer.note(imap_proto::Response::parse(line.as_bytes()).unwrap().1);
        }
        let folders = Folders::choose(&answer.folders, only, is_gmail).map_err(|fault| fault.kind)?;
        Ok(folders.mirrored.iter().map(|it| format!("{:?}={}", it.role, it.name)).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn roles_come_from_attributes_or_usual_names_and_other_folders_are_left_alone() {
        let list = [
            ("", "INBOX"),
            ("\\Sent", "Gesendet"),
            ("\\Drafts", "Drafts"),
            ("\\All", "Everything"),
            ("", "INBOX.spam"),
            ("", "Archives"),
            ("", "Archives.2026"),
            ("", "Shared.ann.Sent"),
        ];
        let expected = "Sent=Gesendet Junk=INBOX.spam Archive=Archives Archive=Archives.2026 Incoming=INBOX";
        assert_eq!(mirrored(&list, None, false).unwrap(), expected);
    }

    #[test]
    fn at_gmail_all_mail_stands_for_the_inbox_and_sent() {
        let list =
            [("", "INBOX"), ("\\All", "All"), ("\\Sent", "Out"), ("\\Junk", "Spam"), ("\\Trash", "Bin"), ("", "Trash")];
        assert_eq!(mirrored(&list, None, true).unwrap(), "Trash=Bin Junk=Spam Incoming=All");
    }

    #[test]
    fn a_chosen_folder_is_found_as_a_person_would_write_it() {
        let list = [("", "INBOX"), ("\\Sent", "Sent"), ("", "INBOX.B&APw-ro &- Co.Agent")];
        assert_eq!(mirrored(&list, Some("Büro & Co/agent"), false).unwrap(), "Incoming=INBOX.B&APw-ro &- Co.Agent");
        assert_eq!(mirrored(&list, Some("Agent"), false), Err(FaultKind::NotFound));
    }
}
