//! The wording of automatic replies and bounces. Functions that take `text` expect it in lower case.

use super::{List, is_reply_subject};

/// Subject prefixes that programs write and people hardly do.
static AUTOMATIC_SUBJECTS: List = List::new(
    "autoreply|auto-reply|auto reply|auto response|auto-response|autoresponse|\
    automatic reply|automatic response|automated reply|automated response|out of office autoreply|out of office reply|\
    out of office auto|delivery status notification|undelivered mail returned to sender|\
    automatische antwort|abwesenheitsnotiz|réponse automatique|respuesta automática|resposta automática|\
    risposta automatica|automatisch antwoord|autosvar|automatiskt svar|automatisk svar|automaattinen vastaus|\
    odpowiedź automatyczna|automatyczna odpowiedź|automatická odpověď|automatická odpoveď|automatikus válasz|\
    otomatik yanıt|răspuns automat|automatski odgovor|balasan otomatis|trả lời tự động|автоматический ответ|автоответ|\
    автоматична відповідь|αυτόματη απάντηση|自动答复|自动回复|自動回覆|自動応答|自動返信|자동 회신|رد تلقائي|תשובה אוטומטית",
);
/// Subject prefixes that auto-responders write, and also people who are going away.
static AWAY_SUBJECTS: List = List::new(
    "auto|out of office|out of the office|out-of-office|ooo|away|on vacation|on leave|vacation|\
    abwesend|abwesenheit|absent|absente|absence|ausente|fuera de la oficina|fora do escritório|fuori sede|\
    fuori ufficio|afwezig|frånvarande|fravær|poissa|nieobecność|不在",
);
/// Subject prefixes that mail servers write, and also people whose parcel is lost.
static BOUNCE_SUBJECTS: List = List::new(
    "undeliverable|undeliverable mail|undelivered mail|returned mail|mail delivery failed|\
    mail delivery failure|delivery failure|delivery failed|delivery has failed|failure notice|message not delivered|\
    unzustellbar|non remis|no se puede entregar|não é possível entregar|non recapitabile|onbestelbaar|配信不能",
);

static SELF_DECLARATIONS: List = List::new(
    "this is an automated re|this is an automatic re|this is an auto-re|this is an auto re|\
    this is an autore|this is an automated message|this is an automatic message|this is an automated e|\
    this is an automatically generated|this is an auto-generated|this is an out of office|this is an out-of-office|\
    this message was created automatically|this message was generated automatically|\
    this message was automatically generated|dies ist eine automatisch|diese nachricht wurde automatisch|\
    diese e-mail wurde automatisch|ceci est une réponse automatique|ceci est un message automatique|\
    esta es una respuesta automática|este es un mensaje automático|esta é uma resposta automática|\
    esta é uma mensagem automática|questa è una risposta automatica|questo è un messaggio automatico|\
    dit is een automatisch|detta är ett automatiskt|dette er et automatisk|это автоматическ|このメールは自動",
);
static ABSENCES: List = List::new(
    "out of the office|out of office|away from the office|away from my|currently away|am away|\
    on vacation|on holiday|annual leave|parental leave|maternity leave|nicht im büro|außer haus|abwesend|im urlaub|\
    suis absent|actuellement absent|en congé|fuera de la oficina|fora do escritório|fuori ufficio|afwezig",
);
/// What an out-of-office note says, and a person with a request does not.
static AWAY_NOTE_IDIOMS: List = List::new(
    "upon my return|on my return|reply when i return|respond when i return|\
    your message when i|your email when i|back to you when i return|urgent matters|urgent enquiries|urgent inquiries|\
    immediate assistance|anything urgent|is urgent, please|will not be forwarded|nach meiner rückkehr|\
    dringenden fällen|nicht weitergeleitet|à mon retour|dès mon retour|en cas d'urgence|a mi regreso|\
    asuntos urgentes|assuntos urgentes|al mio rientro|na mijn terugkomst|dringende zaken",
);
static BOUNCE_IDIOMS: List = List::new(
    "user unknown|unknown user|no such user|mailbox full|mailbox is full|mailbox unavailable|\
    over quota|following address|following recipient|these recipients|permanent error|permanent fatal|\
    your message could not|your message did not|your message was not|your message to|your message wasn|\
    deliver your message|smtp|550 |552 |553 |554 |550-| 5.1.1| 5.2.2| 5.7.1",
);
/// What Gmail and Outlook write for programs that do not show reactions.
static REACTION_NOTICES: List = List::new(
    "reacted via gmail|reacted to your message|hat auf ihre nachricht reagiert|\
    a réagi à votre message|reaccionó a su mensaje|reagiu à sua mensagem|ha reagito al tuo messaggio",
);
const MAX_REACTION_NOTICE_BYTES: usize = 160;

/// What a subject suggests that the message is.
#[derive(Clone, Copy)]
pub enum SubjectHint {
    Automatic,
    Away,
    Bounce,
}

/// The hint in a subject, and the phrase that gave it.
pub fn subject_hint(subject: &str) -> Option<(SubjectHint, &'static str)> {
    let subject = subject.to_lowercase();
    // The phrase may be a tag itself, or follow the tag of a list or a gateway.
    let after_tags = subject.rsplit_once(']').filter(|_| subject.starts_with('[')).map(|(_, rest)| rest);
    let after_first_tag = subject.split_once(']').filter(|_| subject.starts_with('[')).map(|(_, rest)| rest);
    let starts = [Some(subject.as_str()), after_first_tag, after_tags].into_iter().flatten();
    let lists = [
        (SubjectHint::Automatic, &AUTOMATIC_SUBJECTS),
        (SubjectHint::Away, &AWAY_SUBJECTS),
        (SubjectHint::Bounce, &BOUNCE_SUBJECTS),
    ];
    // Notes and Domino write "AUTO: Ann is out of the office (returning 4 May)".
    if subject.starts_with("auto:") && ABSENCES.occurs_in(&subject) {
        return Some((SubjectHint::Automatic, "auto:"));
    }
    starts
        .map(|start| start.trim_start_matches([' ', ':', '[', '(', '*']))
        .filter(|start| !is_reply_subject(start))
        .find_map(|start| {
            lists.iter().find_map(|&(hint, list)| {
                Some((hint, list.prefixes_of(start).find(|phrase| ends_heading(&start[phrase.len()..]))?))
            })
        })
}

/// Whether the `rest` of a subject after a phrase is empty, or starts with punctuation or the subject that it answers.
fn ends_heading(rest: &str) -> bool {
    let is_hyphenated = rest.strip_prefix('-').is_some_and(|word| word.starts_with(char::is_alphanumeric));
    !is_hyphenated && (!rest.trim_start().starts_with(char::is_alphanumeric) || is_reply_subject(rest.trim_start()))
}

/// Whether a sentence of `text` starts like "This is an automated response".
pub fn declares_itself_automatic(text: &str) -> bool {
    if !SELF_DECLARATIONS.occurs_in(text) {
        return false;
    }
    let mut sentences =
        text.split(['\n', '.', '!', '。']).map(|sentence| sentence.trim_start_matches([' ', '*', '-', '(', '[']));
    sentences.any(|sentence| SELF_DECLARATIONS.starts(sentence))
}

pub fn says_away(text: &str) -> bool {
    ABSENCES.occurs_in(text)
}

pub fn has_away_note_idiom(text: &str) -> bool {
    AWAY_NOTE_IDIOMS.occurs_in(text)
}

pub fn reads_as_bounce(text: &str) -> bool {
    text.contains('@') && BOUNCE_IDIOMS.occurs_in(text)
}

/// Whether `text` is no more than "👍 Ann reacted to your message:".
pub fn is_reaction_notice(text: &str) -> bool {
    // An emoji or its description comes first, where a person's sentence starts with a letter.
    let notice = text.split("\n_____").next().unwrap_or_default();
    notice.len() <= MAX_REACTION_NOTICE_BYTES
        && !notice.starts_with(char::is_alphanumeric)
        && REACTION_NOTICES.occurs_in(notice)
}
