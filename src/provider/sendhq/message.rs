//! One message as MIME. SendHQ gives it in pieces: the fields, the bodies, and a download for each attachment.

use mail_builder::{
    MessageBuilder,
    headers::{address::Address as Party, date::Date, raw::Raw},
};
use mail_parser::{Message, MessageParser};
use reqwest::{Method, header::CONTENT_TYPE};

use super::wire::{Attachment, Email};
use crate::{
    mail::{Address, MAX_MESSAGE_BYTES, Summary, plain::one_line, trust::Evidence},
    provider::{
        DownloadSlot, Fault, Fetched, mime,
        rest::{Answer, Rest},
    },
};

/// What still fits a message once it is in base64.
const MAX_ATTACHED_BYTES: usize = MAX_MESSAGE_BYTES / 3 * 2;
/// The headers that are made from the fields, besides those that describe the content.
const COMPOSED_HEADERS: &[&str] = &["from", "to", "cc", "reply-to", "subject", "date", "mime-version"];

pub async fn fetch(rest: &Rest, id: &str) -> Result<Fetched, Fault> {
    let mut answer = rest.read(rest.request(Method::GET, &["emails", id])).await?;
    let (email, mut slot) = (answer.json::<Email>()?, answer.slot.take());
    drop(answer);
    let summary = email.summary();
    let (mut message, mut room) = (compose(&email, &summary), MAX_ATTACHED_BYTES);
    for attachment in &email.attachments {
        let name = one_line(attachment.filename.as_deref().unwrap_or("attachment"));
        message = match download(rest, attachment, room, &mut slot).await? {
            Some(bytes) => {
                room -= bytes.len();
                let content_type = attachment.content_type.as_deref().unwrap_or("application/octet-stream");
                message.attachment(one_line(content_type).into_owned(), name, bytes)
            }
            None => {
                let note = "This attachment could not be copied from the provider.";
                message.attachment("text/plain", format!("{name}.unavailable.txt"), note)
            }
        };
    }
    let raw = message.write_to_vec().map_err(Fault::malformed)?;
    Ok(Fetched { summary, evidence: Evidence::default(), raw, slot })
}

/// `None` if the attachment is larger than `room` or the provider will not give it. The rest of the message is still
/// stored then.
async fn download(
    rest: &Rest,
    attachment: &Attachment,
    room: usize,
    slot: &mut Option<DownloadSlot>,
) -> Result<Option<Vec<u8>>, Fault> {
    let may_fit = attachment.size_bytes.is_none_or(|size| size <= room);
    let Some(id) = attachment.id.as_ref().filter(|_| may_fit) else { return Ok(None) };
    match rest.read_holding(rest.request(Method::GET, &["attachments", id]), slot.take()).await {
        Ok(Answer { headers, body, slot: held }) => {
            let is_page = headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
            if is_page && attachment.size_bytes.is_some_and(|size| size != body.len()) {
                return Err(Fault::malformed("it is a web page, not the attachment"));
            }
            *slot = held;
            Ok((body.len() <= room).then_some(body))
        }
        Err(Fault { status: Some(300..400 | 402..=404 | 410), .. }) => Ok(None),
        Err(fault) => Err(fault),
    }
}

fn compose<'a>(email: &'a Email, summary: &'a Summary) -> MessageBuilder<'a> {
    let date = Date::new(summary.created_at.timestamp().as_second());
    let mut message = MessageBuilder::new().date(date).subject(summary.subject.as_str());
    let (from, reply_to) = (email.from.as_slice(), email.reply_to.as_slice());
    let party = |written: &String| Some(mime::party(written, Address::of(written).ok()?.to_string()));
    for (name, written) in [("From", from), ("To", &email.to), ("Cc", &email.cc), ("Reply-To", reply_to)] {
        let parties: Vec<_> = written.iter().filter_map(party).collect();
        if !parties.is_empty() {
            message = message.header(name, Party::new_list(parties));
        }
    }

    // SendHQ does not promise that `raw` is present or complete, so only the headers that no field carries are taken
    // from it. Threading and the detection of automated mail need those.
    let source = email.raw.as_deref().and_then(|raw| MessageParser::new().parse_headers(raw));
    for (name, value) in source.iter().flat_map(Message::headers_raw).filter(|(name, _)| is_kept(name)) {
        message = message.header(name.to_owned(), Raw::new(one_line(value.trim()).into_owned()));
    }
    if source.is_none_or(|source| source.header("Message-ID").is_none()) {
        // Without a fixed Message-ID, the builder would generate a new one at each fetch.
        message = message.message_id(format!("{}@sendhq.invalid", hex::encode(&email.id)));
    }

    if email.text.is_some() || email.html.is_none() {
        message = message.text_body(email.text.as_deref().unwrap_or_default());
    }
    match &email.html {
        Some(html) => message.html_body(html.as_str()),
        None => message,
    }
}

fn is_kept(header: &str) -> bool {
    let name = header.to_ascii_lowercase();
    name.bytes().all(|byte| byte.is_ascii_graphic())
        && !name.starts_with("content-")
        && !COMPOSED_HEADERS.contains(&&*name)
}
