//! Keeps two daemons on one mailbox from both answering a message.
//!
//! A daemon sets a keyword of its own on the message, and then reads the message's flags. It may answer only if no
//! other daemon's keyword is there. Of two that do this at once, at least one sees the other's keyword and does not
//! answer.

use super::{
    connection::Connection,
    filing::{self, Opened},
    response::Item,
};
use crate::{
    mail::location::{Locator, Remote},
    provider::{Claim, Fault, FaultKind},
};

const KEYWORD_PREFIX: &str = "restante-";

/// Claims all the messages, or none.
pub async fn claim(
    connection: &mut Connection,
    Claim { device, overrides_others, messages }: &Claim,
) -> Result<(), Fault> {
    let keyword = format!("{KEYWORD_PREFIX}{device:08x}");
    let mut marked = Vec::new();
    for (index, message) in messages.iter().rev().enumerate() {
        let is_parent = index == 0;
        let Err(mut fault) = claim_one(connection, message, &keyword, *overrides_others, &mut marked).await else {
            continue;
        };
        if fault.kind == FaultKind::KeyTaken && !is_parent {
            if *overrides_others {
                continue;
            }
            // `KeyTaken` would drop the reply, although only an earlier message is answered and the parent is not.
            // `Claimed` keeps the reply, and shows it to the owner if nothing changes.
            fault = Fault::new(FaultKind::Claimed, "claimed", "part of the mail that it answers is marked as answered");
        }
        if connection.is_in_step() {
            release(connection, &marked, &keyword).await?;
        }
        return Err(fault);
    }
    Ok(())
}

async fn release(connection: &mut Connection, marked: &[&Locator], keyword: &str) -> Result<(), Fault> {
    for locator in marked {
        if filing::open(connection, locator).await?.is_some() {
            filing::set_flag(connection, locator, keyword, false).await?;
        }
    }
    Ok(())
}

/// Adds to `marked` the location that may have our keyword now.
async fn claim_one<'a>(
    connection: &mut Connection,
    message: &'a Remote,
    keyword: &str,
    overrides_others: bool,
    marked: &mut Vec<&'a Locator>,
) -> Result<(), Fault> {
    for locator in &message.locators {
        let Some(Opened { status, item }) = filing::open(connection, locator).await? else { continue };
        marked.extend(item.has(keyword).then_some(locator));
        check_free(&item, keyword, overrides_others)?;
        if status.refuses_keywords || item.has(keyword) {
            return Ok(());
        }
        marked.push(locator);
        let condition = item.modseq.map(|modseq| format!("(UNCHANGEDSINCE {modseq}) ")).unwrap_or_default();
        let store = format!("UID STORE {} {condition}+FLAGS.SILENT ({keyword})", locator.number);
        let is_stored = match connection.run(&store).await {
            Err(fault) if fault.kind != FaultKind::Refused => return Err(fault),
            result => result.is_ok(),
        };
        let after = connection.run(&filing::flags_command(connection, locator)).await?.messages.remove(&locator.number);
        let after = after.ok_or_else(filing::moved_meanwhile)?;
        check_free(&after, keyword, overrides_others)?;
        // If the flags are as they were, the server takes no keywords, and nobody can claim anything.
        let was_overtaken = is_stored && !after.has(keyword) && after.modseq != item.modseq;
        return if was_overtaken {
            Err(Fault::new(FaultKind::TooEarly, "changed", "the message changed while it was claimed"))
        } else {
            Ok(())
        };
    }
    // A message that is in no mirrored folder cannot be claimed.
    if message.locators.is_empty() { Ok(()) } else { Err(filing::moved_meanwhile()) }
}

fn check_free(item: &Item, ours: &str, overrides_others: bool) -> Result<(), Fault> {
    let is_anothers =
        |flag: &String| flag.to_ascii_lowercase().starts_with(KEYWORD_PREFIX) && !flag.eq_ignore_ascii_case(ours);
    if item.has("\\Answered") {
        Err(Fault::new(FaultKind::KeyTaken, "answered_elsewhere", "the message is marked as answered"))
    } else if !overrides_others && item.flags().iter().any(is_anothers) {
        Err(Fault::new(
            FaultKind::Claimed,
            "claimed",
            "another restante has claimed the message, and has not answered it",
        ))
    } else {
        Ok(())
    }
}
