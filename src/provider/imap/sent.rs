//! Our own mail in the Sent folder: how it is named, found and filed.

use sha2::{Digest, Sha256};

use super::{
    connection::{Access, Connection, quoted, since},
    folders::Role,
    mailbox::Mailbox,
};
use crate::{
    mail::{
        Address,
        location::{Filing, Location, Locator, Relocation},
        parsed::Head,
    },
    provider::Fault,
    time::Time,
};

/// Carries the id of a send. Some servers replace the Message-ID, and none touches this header.
pub const ID_HEADER: &str = "X-Restante-Id";
/// The delivery status of mail that the server has taken. SMTP reports nothing further.
pub const STATUS: &str = "sent";
const ID_PREFIX: &str = "msg_s";

/// The id of the send with this idempotency key. Every device derives the same one.
pub fn id_of(mailbox: &Address, key: &str) -> String {
    format!("{ID_PREFIX}{}", hex::encode(&Sha256::digest(format!("{mailbox}\0{key}"))[..16]))
}

pub fn message_id(mailbox: &Address, id: &str) -> String {
    format!("{id}@{}", mailbox.ascii_domain())
}

pub fn id_in(head: &Head) -> Option<String> {
    let is_hash = |hash: &str| hash.len() == 32 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    head.get(ID_HEADER).filter(|id| id.strip_prefix(ID_PREFIX).is_some_and(is_hash))
}

impl Mailbox {
    /// Where the send with this id is in Sent, if it is there. The folder is then open.
    pub async fn find_in_sent(
        &self,
        connection: &mut Connection,
        id: &str,
        not_before: Time,
    ) -> Result<Option<Locator>, Fault> {
        let folders = self.folders(connection).await?;
        let Some(folder) = folders.with_role(Role::Sent) else { return Ok(None) };
        let message_id = quoted(&message_id(&self.settings.address, id));
        let search = format!(
            "UID SEARCH {} OR HEADER {ID_HEADER} {} HEADER Message-ID {message_id}",
            since(not_before),
            quoted(id)
        );
        let (status, answer) = connection.select_and_read(folder, Access::Read, &[&search]).await?;
        let number = answer?.found.iter().next();
        Ok(number.map(|number| Locator { folder: folder.to_owned(), generation: status.generation, number }))
    }

    pub async fn file_in_sent(&self, id: &str, raw: &[u8]) -> Result<Relocation, Fault> {
        let connection = &mut *self.shared_connection().await?;
        let sent_at = Head::of(raw).date().unwrap_or_default();
        let mut found = self.find_in_sent(connection, id, sent_at).await?;
        let files_itself = connection.is_gmail() || self.settings.known_host().is_some_and(|host| host.files_sent_mail);
        if found.is_none() && !files_itself {
            let folder = self.folder_for(connection, Role::Sent).await?;
            connection.run_with(&format!("APPEND {} (\\Seen) {{{}}}", quoted(&folder), raw.len()), raw).await?;
            found = self.find_in_sent(connection, id, sent_at).await?;
        }
        let folders = self.folders(connection).await?;
        found.take_if(|locator| folders.is_label(&locator.folder));
        let location = |locator| Location { locator, filing: Filing::Kept, unread: false, answered: false };
        Ok(Relocation { gone: Vec::new(), found: found.map(location).into_iter().collect() })
    }
}
