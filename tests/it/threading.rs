//! Threads come out the same in whatever order summaries and bodies arrive.

use proptest::prelude::*;
use restante::{
    health::Health,
    mail::{Summary, trust::Evidence},
    store::{Content, Origin, Store, Tx},
    time::{Clock, Time},
};

use crate::support::{MAILBOX, RUNTIME};

/// Ids are drawn from a few, so that they repeat, form cycles and name mail that never comes.
#[derive(Clone, Debug)]
struct Letter {
    message_id: Option<u8>,
    references: Vec<u8>,
    in_reply_to: Option<u8>,
    conversation: Option<u8>,
    millisecond: i64,
}

impl Letter {
    fn ids(&self) -> impl Iterator<Item = &u8> {
        self.message_id.iter().chain(&self.references).chain(&self.in_reply_to)
    }

    fn touches(&self, other: &Letter) -> bool {
        self.ids().any(|id| other.ids().any(|other| id == other))
            || (self.conversation.is_some() && self.conversation == other.conversation)
    }

    fn raw(&self) -> String {
        let header = |name: &str, ids: &[u8]| match ids {
            [] => String::new(),
            ids => format!("{name}:{}\r\n", ids.iter().map(|id| format!(" <{id}@x>")).collect::<String>()),
        };
        header("Message-ID", self.message_id.as_slice())
            + &header("References", &self.references)
            + &header("In-Reply-To", self.in_reply_to.as_slice())
            + "Subject: same\r\n\r\nx"
    }
}

fn letter() -> impl Strategy<Value = Letter> {
    use prop::{collection::vec, option::weighted};
    (weighted(0.9, 0..30u8), vec(0..30u8, 0..3), weighted(0.3, 0..30u8), weighted(0.2, 0..3u8), 0..5i64).prop_map(
        |(message_id, references, in_reply_to, conversation, millisecond)| Letter {
            message_id,
            references,
            in_reply_to,
            conversation,
            millisecond,
        },
    )
}

/// Letters, and an order in which each is listed once and fetched twice.
fn arrivals() -> impl Strategy<Value = (Vec<Letter>, Vec<(usize, bool)>)> {
    prop::collection::vec(letter(), 1..12).prop_flat_map(|letters| {
        let steps: Vec<_> =
            (0..letters.len()).flat_map(|index| [(index, false), (index, true), (index, true)]).collect();
        (Just(letters), Just(steps).prop_shuffle())
    })
}

/// For each letter, the first one that is in its thread.
fn stored_threads(tx: &Tx, letters: &[Letter], steps: &[(usize, bool)]) -> anyhow::Result<Vec<usize>> {
    let mailbox = tx.add_mailbox(&format!("{}{MAILBOX}", tx.mailboxes()?.len()).parse()?)?;
    for &(index, is_fetch) in steps {
        let letter = &letters[index];
        let summary = Summary {
            id: index.to_string(),
            created_at: Time(letter.millisecond * 1000),
            conversation_id: letter.conversation.map(|id| id.to_string()),
            ..Summary::default()
        };
        if is_fetch {
            let content = Content::of(letter.raw().into_bytes())?;
            tx.store_fetched(&mailbox, &summary, Origin::New, &Evidence::default(), &content, Time::now())?;
        } else {
            tx.store_summary(mailbox.id, &summary, Origin::New, Time::now())?;
        }
    }
    let thread = |index: usize| tx.message_named(Some(mailbox.id), &index.to_string()).unwrap().unwrap().thread;
    let threads: Vec<_> = (0..letters.len()).map(thread).collect();
    for &thread in &threads {
        assert!(tx.thread(thread, None, 100)?.iter().all(|message| message.mailbox == mailbox.id));
    }
    Ok(threads.iter().map(|thread| threads.iter().position(|other| other == thread).unwrap()).collect())
}

fn expected_threads(letters: &[Letter]) -> Vec<usize> {
    let mut first: Vec<_> = (0..letters.len()).collect();
    for _ in letters {
        for (index, letter) in letters.iter().enumerate() {
            let touching = letters.iter().zip(&first).filter(|(other, _)| letter.touches(other));
            first[index] = touching.map(|(_, &first)| first).min().unwrap_or(index);
        }
    }
    first
}

#[test]
fn a_thread_is_all_mail_that_is_linked_by_an_id() {
    let folder = tempfile::tempdir().unwrap();
    // Each case has a mailbox of its own in one store, with the same ids as every other.
    let store = Store::open(&folder.path().join("mail.db"), Health::default(), Clock::System).unwrap();
    proptest!(|((letters, steps) in arrivals())| {
        let expected = expected_threads(&letters);
        let stored = RUNTIME.block_on(store.write(move |tx| stored_threads(tx, &letters, &steps))).unwrap();
        prop_assert_eq!(stored, expected);
    });
}
