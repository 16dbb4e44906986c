//! Chooses what of a thread fits an agent's budget, and writes it out. No I/O.
//!
//! A model server reuses its work on the start of a prompt that it has seen before. So a mail reads the same in every
//! turn, and old history is dropped seldom and in large steps.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::{
    agent::{Budget, NO_REPLY, Role, Utterance},
    mail::{marker, parsed::Flaw},
    secrets::Secret,
    store::Key,
};

/// The room that the markers and a note of a cut take, in either unit of a budget.
const MARKERS: usize = 160;
const CUT_NOTE: usize = 80;
/// The room for the gap between two mails.
const GAP: usize = 10;
/// The room for what follows an exchange's mail, besides the text of the replies.
const AFTER_MAIL: usize = 40;
/// With less room than this, a shortened earlier exchange says too little to be shown.
const MIN_EXCHANGE: usize = 800;

const QUOTE: &str = "> ";
/// A model could take any of these for the end of a quoted line.
const OTHER_LINE_BREAKS: [char; 6] = ['\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}'];

const OPENING: &str = "This thread began with the following message of yours.";
const REPEAT: &str = "This is a repeat: no reply has been sent, but an earlier attempt may have run in part, so do \
                      not redo its other actions.";

/// How a sender's text is set apart from restante's own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Framing {
    /// Between two marker lines, which leaves code and tables as they are.
    #[default]
    Markers,
    /// Each line begins with `>`. Small models copy marker lines instead of answering.
    Quotes,
}

/// All that the agent may be shown in one turn.
#[derive(Default)]
pub struct Material {
    pub instructions: String,
    pub framing: Framing,
    /// Oldest first.
    pub history: Vec<Exchange>,
    pub new_mail: Vec<Mail>,
    pub is_repeat: bool,
    /// The messages whose attachments are named, oldest first.
    pub with_attachments: Vec<Key>,
}

/// The mail of one earlier turn, and what the mailbox sent after it. Either may be empty.
#[derive(Default)]
pub struct Exchange {
    pub mail: Vec<Mail>,
    pub sent: Vec<String>,
}

#[derive(Default)]
pub struct Mail {
    /// restante's own notes, which stand before the mail.
    pub notes: String,
    /// restante's request to answer, which stands after the mail. All the other fields hold the sender's text.
    pub cue: Option<&'static str>,
    pub header: String,
    /// A line for each attachment.
    pub file_list: String,
    pub text: String,
    pub files: Vec<FileText>,
    /// The limit that stopped the parser before the mail's end.
    pub past_limit: Option<Flaw>,
}

/// An attachment that has text.
pub struct FileText {
    pub heading: String,
    pub text: String,
    /// So many characters are missing from the middle of `text` already.
    pub cut_chars: usize,
}

/// What of a mail was left out. The counts are of characters.
#[derive(Clone, Copy, Default)]
pub struct Unseen {
    pub of_text: usize,
    pub of_files: usize,
    pub past_limit: Option<Flaw>,
}

impl Unseen {
    /// Why an answer to the mail is doubtful, if it is.
    pub fn doubt(self) -> Option<String> {
        let cut = self.of_text;
        let too_long = (cut > 0).then(|| {
            format!("the mail did not fit the model's context, so {cut} characters in its middle were left out")
        });
        too_long.or(self.past_limit.map(|flaw| format!("the agent saw only part of the mail: {flaw}")))
    }
}

pub struct Prompt {
    pub utterances: Vec<Utterance>,
    /// Each new mail as far as the agent sees it, in the form that `answer::judge` takes.
    pub new_mail: Vec<String>,
    /// How much of the new mail was left out.
    pub unseen: Unseen,
    /// The size of the instructions and the utterances, in the budget's unit.
    pub size: usize,
}

/// Builds a prompt that fits `budget`. Room goes first to the new mail's text, then its attachments, then the history.
pub fn fit(material: &Material, budget: Budget, marker_secret: &Secret) -> Prompt {
    let writer = Writer::new(material.framing, budget, marker_secret);
    let repeat = material.is_repeat.then_some(REPEAT);
    let fixed =
        budget.size_of(&material.instructions) + budget.size_of(repeat.unwrap_or_default()) + budget.size_of(OPENING);
    let room = budget.room.saturating_sub(fixed);

    let history_sizes: Vec<_> = material.history.iter().map(|exchange| writer.sizes(exchange)).collect();
    let kept_for_history = history_sizes.last().map_or(0, |(mail, sent)| mail + sent).min(room / 4);
    let own_text: usize = material.new_mail.iter().map(|mail| writer.size_without_files(mail)).sum();
    let new_mail = writer.write_all(&material.new_mail, (room - kept_for_history).max(own_text.min(room)));
    let new_size = new_mail.iter().map(|mail| budget.size_of(&mail.shown) + GAP).sum();

    let mut dialogue = Dialogue::default();
    let first = first_shown(&history_sizes, new_size, room);
    let shown = match &material.history[first..] {
        // The last exchange is what the new mail answers, so a part of it is better than none.
        [] if room.saturating_sub(new_size) >= MIN_EXCHANGE => &material.history[first.saturating_sub(1)..],
        shown => shown,
    };
    for exchange in shown {
        writer.add_exchange(&mut dialogue, exchange, room.saturating_sub(new_size));
    }
    for text in new_mail.iter().map(|mail| mail.shown.as_str()).chain(repeat) {
        dialogue.say(Role::User, text);
    }
    let size =
        budget.size_of(&material.instructions) + dialogue.0.iter().map(|it| budget.size_of(&it.text)).sum::<usize>();
    let total = |part: fn(&Unseen) -> usize| new_mail.iter().map(|mail| part(&mail.unseen)).sum();
    let past_limit = material.new_mail.iter().find_map(|mail| mail.past_limit);
    let unseen = Unseen { of_text: total(|it| it.of_text), of_files: total(|it| it.of_files), past_limit };
    Prompt { utterances: dialogue.0, new_mail: new_mail.into_iter().map(|mail| mail.enclosed).collect(), unseen, size }
}

/// The index of the oldest exchange to show, given the sizes of each one's mail and replies.
///
/// This replays the thread turn by turn, dropping down to half the room whenever it is full. Consecutive turns thus
/// mostly agree on where the history starts, with nothing stored.
fn first_shown(history: &[(usize, usize)], new_mail: usize, room: usize) -> usize {
    let (mut first, mut total) = (0, 0);
    for (turn, &(mail, sent)) in history.iter().chain([&(new_mail, 0)]).enumerate() {
        total += mail;
        let is_full = total > room;
        // The exchange right before this turn goes only if it must.
        while is_full && first < turn && total > if first + 1 < turn { room / 2 } else { room } {
            total -= history[first].0 + history[first].1;
            first += 1;
        }
        total += sent;
    }
    first
}

/// The most that any one of several texts may take, so that together they fit `room`. Short ones stay whole.
fn fair_share(mut sizes: Vec<usize>, mut room: usize) -> usize {
    sizes.sort_unstable();
    for (index, &size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - index);
        if size > share {
            return share;
        }
        room -= size;
    }
    usize::MAX
}

/// Utterances whose roles alternate and begin with the user, as some chat templates demand.
#[derive(Default)]
struct Dialogue(Vec<Utterance>);

impl Dialogue {
    fn say(&mut self, role: Role, text: &str) {
        if self.0.is_empty() && role == Role::Assistant {
            self.say(Role::User, OPENING);
        }
        match self.0.last_mut() {
            Some(last) if last.role == role => last.text.extend(["\n\n", text]),
            _ => self.0.push(Utterance { role, text: text.to_owned() }),
        }
    }
}

/// One mail, cut to fit.
struct Written {
    shown: String,
    /// The notes, and the sender's text between markers.
    enclosed: String,
    unseen: Unseen,
}

struct Writer<'a> {
    framing: Framing,
    /// Measures text at the size that it will have in `framing`.
    budget: Budget,
    marker_secret: &'a Secret,
}

impl<'a> Writer<'a> {
    fn new(framing: Framing, budget: Budget, marker_secret: &'a Secret) -> Writer<'a> {
        let budget = if framing == Framing::Quotes { budget.with_line_prefix(QUOTE) } else { budget };
        Writer { framing, budget, marker_secret }
    }

    fn frame_size(&self, mail: &Mail) -> usize {
        let parts = [&mail.notes, &mail.header, mail.cue.unwrap_or_default()];
        MARKERS + parts.into_iter().map(|part| self.budget.size_of(part)).sum::<usize>()
    }

    fn size_without_files(&self, mail: &Mail) -> usize {
        self.frame_size(mail) + self.budget.size_of(&mail.text) + self.budget.size_of(&mail.file_list)
    }

    fn file_sizes(&self, mail: &Mail) -> Vec<usize> {
        mail.files
            .iter()
            .map(|FileText { heading, text, .. }| self.budget.size_of(heading) + self.budget.size_of(text) + CUT_NOTE)
            .collect()
    }

    fn size(&self, mail: &Mail) -> usize {
        self.size_without_files(mail) + self.file_sizes(mail).iter().sum::<usize>()
    }

    /// The size of an exchange's mail, and of what follows it.
    fn sizes(&self, exchange: &Exchange) -> (usize, usize) {
        let sent: usize = exchange.sent.iter().map(|text| self.budget.size_of(text)).sum();
        (exchange.mail.iter().map(|mail| self.size(mail)).sum(), sent + AFTER_MAIL)
    }

    fn add_exchange(&self, dialogue: &mut Dialogue, exchange: &Exchange, room: usize) {
        let (mail, sent) = self.sizes(exchange);
        let share = fair_share(vec![mail, sent], room);
        for mail in self.write_all(&exchange.mail, share) {
            dialogue.say(Role::User, &mail.shown);
        }
        if exchange.sent.is_empty() {
            return dialogue.say(Role::User, NO_REPLY);
        }
        dialogue.say(Role::Assistant, &self.without_end(&exchange.sent.join("\n\n"), share.saturating_sub(AFTER_MAIL)));
    }

    fn write_all(&self, mails: &[Mail], room: usize) -> Vec<Written> {
        let own: Vec<_> = mails.iter().map(|mail| self.size_without_files(mail)).collect();
        let file_room = room.saturating_sub(own.iter().sum());
        let file_share = fair_share(mails.iter().flat_map(|mail| self.file_sizes(mail)).collect(), file_room);
        let share = fair_share(own, room);
        mails.iter().map(|mail| self.write(mail, share, file_share)).collect()
    }

    fn write(&self, mail: &Mail, room: usize, room_per_file: usize) -> Written {
        let room = room.saturating_sub(self.frame_size(mail));
        let list_room = room.saturating_sub(self.budget.size_of(&mail.text)).max(room / 10);
        let list = self.without_end(&mail.file_list, list_room);
        let (text, of_text) = self.without_middle(&mail.text, 0, room.saturating_sub(self.budget.size_of(&list)));
        let mut inside = format!("{}{list}\n{text}", mail.header);
        let mut unseen = Unseen { of_text, ..Unseen::default() };
        for FileText { heading, text, cut_chars } in &mail.files {
            let room = room_per_file.checked_sub(self.budget.size_of(heading) + CUT_NOTE);
            let (text, cut_chars) = self.without_middle(text, *cut_chars, room.map_or(0, |room| room + CUT_NOTE / 2));
            inside.extend(room.map(|_| format!("\n\n{heading}\n{text}")));
            unseen.of_files += cut_chars;
        }
        let enclosed = marker::enclose(&self.code_for(&inside), &inside);
        let mut shown = match self.framing {
            Framing::Markers => format!("{}\n{enclosed}", mail.notes),
            Framing::Quotes => format!("{}:\n{}", mail.notes.trim_end_matches('.'), as_quotation(&enclosed)),
        };
        shown.extend(mail.cue.into_iter().flat_map(|cue| ["\n\n", cue]));
        Written { shown, enclosed: format!("{}\n{enclosed}", mail.notes), unseen }
    }

    /// The marker code for `text`, an HMAC of it. A sender cannot put the code in their mail, since that would change
    /// it.
    fn code_for(&self, text: &str) -> String {
        let mac = Hmac::<Sha256>::new_from_slice(self.marker_secret.expose().as_bytes());
        hex::encode(&mac.expect("HMAC takes a key of any length").chain_update(text).finalize().into_bytes()[..8])
    }

    fn without_end(&self, text: &str, room: usize) -> String {
        if self.budget.size_of(text) <= room {
            return text.to_owned();
        }
        let head = self.budget.head(text, room.saturating_sub(CUT_NOTE));
        format!("{head}\n[cut: {} more characters]\n", text[head.len()..].chars().count())
    }

    /// Cuts the middle out of `text` to fit `room`. People put their request at the start or at the end, so both stay.
    fn without_middle(&self, text: &str, cut_chars: usize, room: usize) -> (String, usize) {
        if self.budget.size_of(text) <= room {
            return (text.to_owned(), cut_chars);
        }
        let half = room.saturating_sub(CUT_NOTE) / 2;
        let head = self.budget.head(text, half);
        let tail = self.budget.tail(&text[head.len()..], half);
        let unseen = cut_chars + text[head.len()..text.len() - tail.len()].chars().count();
        (format!("{head}\n[cut: {unseen} characters are left out here]\n{tail}"), unseen)
    }
}

/// Quotes the lines between the markers. `marker::enclose` has made the chat template tokens in them harmless.
fn as_quotation(enclosed: &str) -> String {
    let text = enclosed.replace(OTHER_LINE_BREAKS, " ");
    let mut lines = text.lines().skip(1).collect::<Vec<_>>();
    lines.pop();
    lines.iter().map(|line| format!("{QUOTE}{line}").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests;
