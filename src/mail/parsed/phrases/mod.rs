//! The words that mail programs and people put around a message, in the languages we know.

pub mod automatic;
mod list;

pub use list::List;

static REPLY_PREFIXES: List = List::new(
    "re|aw|antw|sv|odp|r|rif|res|ref|réf|ynt|vá|atb|odg|απ|σχετ|отв|ответ|відп|回复|回覆|答复|答覆|返信|회신|답장|رد|השב|תשובה|bls|trả lời|ตอบกลับ",
);
static FORWARD_PREFIXES: List = List::new(
    "fw|fwd|wg|tr|rv|enc|i|vb|vl|doorst|pd|ilt|i̇lt|továbbítás|fs|trs|πρθ|пересл|пер|\
    转发|轉寄|轉發|転送|전달|הועבר|إعادة توجيه|chuyển tiếp|ส่งต่อ|\
    forward|forwarded|weiterleitung|wtr|wtrlt|videresend|videresendt|vidarebefordra|vidarebefordrat|redir|transf|\
    transfert|reenviar|reenviado|reenv|encaminhar|encaminhado|inoltra|inoltro|doorsturen|doorgestuurd|välitä|\
    przekaż|přeposlat|preposlať|tov|továbbítva|ilet|i̇let|edasi|pārs|persiųsta|prosl|áfram|terusan|препр|переслать|\
    пересылка|переслано|προώθηση|προωθ|轉|转寄|전송|העברה|توجيه|ارسال|अग्रेषित",
);

static FORWARD_MARKS: List = List::new(
    "forwarded message|forwarded by|forwarded text|forwarded mail|weitergeleitete nachricht|weitergeleiteten nachricht|\
    message transféré|message réexpédié|mensaje reenviado|mensagem encaminhada|mensagem reencaminhada|\
    messaggio inoltrato|doorgestuurd bericht|vidarebefordrat|videresendt|välitetty viesti|edelleenlähetetty|\
    przekazana|przekazanej wiadomości|przekazywanej wiadomości|přeposlaná zpráva|přeposlané zprávy|továbbított|\
    iletilen ileti|mesaj redirecționat|пересылаемое сообщение|пересланное сообщение|переадресованного сообщения|\
    перенаправленное сообщение|переслане повідомлення|προωθημένο|转发的邮件|转发邮件|轉寄的郵件|轉寄郵件|\
    転送されたメッセージ|転送メッセージ|전달된 메시지|הודעה שהועברה|رسالة معاد توجيهها|\
    message transmis|přeposílané zprávy|preposlan|proslijeđen|posredovano sporočilo|prosleđena|i̇letilen|i̇letilmiş|iletilmiş|\
    i̇leti başlangıcı|mesajul redirecționat|przesłana dalej|missatge reenviat|edastatud|pārsūtīt|persiųst|diteruskan|\
    chuyển tiếp|препратено|що пересилається|перенаправлене|メッセージを転送|ส่งต่อ",
);
static ORIGINAL_MARKS: List = List::new(
    "original message|original email|reply message|ursprüngliche nachricht|original-nachricht|\
    originalnachricht|message d'origine|message d’origine|message original|mail original|mensaje original|\
    mensagem original|messaggio originale|oorspronkelijk bericht|origineel bericht|ursprungligt meddelande|\
    originalmeddelande|oprindelig meddelelse|opprinnelig melding|alkuperäinen viesti|oryginalna wiadomość|\
    wiadomość oryginalna|původní zpráva|původní e-mail|eredeti üzenet|özgün ileti|исходное сообщение|\
    вихідне повідомлення|αρχικό μήνυμα|原始邮件|邮件原件|原始郵件|回复的原邮件|元のメッセージ|원본 메시지|원본 메일|הודעה מקורית|الرسالة الأصلية",
);

static WROTE: List = List::new(
    "wrote|writes|schrieb|a écrit|escribió|escreveu|ha scritto|schreef|geschreven|skrev|kirjoitti|\
    napisał|pisze|napsal|napísal|napisao|írta|a scris|va escriure|yazdı|menulis|đã viết|писал|пишет|пише|έγραψε|\
    写道|寫道|書きました|のメール|작성|כתב|מאת|كتب|نوشت|लिखा|เขียนว่า",
);

static FROM_LABELS: List = List::new(
    "from|von|de|da|van|från|fra|lähettäjä|od|feladó|kimden|gönderen|de la|dari|từ|от|от кого|від|από|发件人|寄件者|寄件人|差出人|送信者|보낸 사람|보낸사람|מאת|من|จาก",
);
/// Outlook's word for the date, which other programs do not use.
static SENT_LABELS: List = List::new(
    "sent|gesendet|envoyé|envoyé le|enviado|enviado el|enviada|enviada em|enviado em|inviato|\
    verzonden|skickat|sendt|lähetetty|wysłano|wysłane|odesláno|elküldve|küldve|gönderildi|gönderilen|trimis|dikirim|\
    đã gửi|отправлено|надіслано|στάλθηκε|发送时间|寄件日期|傳送時間|送信日時|보낸 날짜|נשלח|تاريخ الإرسال|تم الإرسال|ส่ง",
);
static DATE_LABELS: List = List::new(
    "date|datum|fecha|data|dato|päivämäärä|dátum|tarih|дата|ημερομηνία|日期|时间|日付|日時|날짜|תאריך|التاريخ",
);
static TO_LABELS: List = List::new("to|an|à|para|a|aan|till|til|vastaanottaja|do|komu|кому|收件人|宛先|받는 사람");
static SUBJECT_LABELS: List = List::new(
    "subject|betreff|objet|sujet|asunto|assunto|oggetto|onderwerp|ämne|emne|aihe|temat|předmět|\
    tárgy|konu|subiect|subjek|chủ đề|тема|θέμα|主题|主旨|件名|제목|נושא|الموضوع|เรื่อง",
);

static FOOTERS: List = List::new(
    "sent from|sent with|sent via|get outlook|von meinem|gesendet von|gesendet mit|envoyé de|envoyé depuis|\
    enviado desde|enviado do|enviado de|inviato da|verzonden vanaf|verstuurd vanaf|skickat från|sendt fra|wysłane z|\
    отправлено с|отправлено из|发自我的|iphoneから送信|나의 iphone|this email|this e-mail|this message|confidential|disclaimer|\
    the information|diese e-mail|ce message|este mensaje|you received this|to unsubscribe",
);
static CLOSINGS: List = List::new(
    "regards|best|best regards|kind regards|warm regards|best wishes|cheers|thanks|thank you|many thanks|\
    sincerely|gruß|grüße|viele grüße|beste grüße|liebe grüße|mit freundlichen grüßen|cordialement|bien cordialement|\
    bien à vous|saludos|un saludo|atentamente|atenciosamente|cumprimentos|saluti|cordiali saluti|groeten|\
    met vriendelijke groet|med vänlig hälsning|med venlig hilsen|pozdrawiam|с уважением",
);

/// How people say that they typed their answers into the quote.
static INLINE_HINTS: List = List::new(
    "inline|in-line|in line below|answers below|answered below|comments below|\
    responses below|replies below|antworten unten|\
    antworten im text|kommentare unten|réponses ci-dessous|réponses dans le texte|\
    respuestas abajo|entre líneas|respostas abaixo|risposte sotto|antwoorden hieronder|ответы ниже|インライン|\
    see below|see my|as below|notes below|reply below|response below|answer below|feedback below|comments are|\
    responses are|replies are|answers are|my comments|my answers|my responses|my replies|my notes|in caps|in all caps|\
    in capital|in uppercase|in upper case|in bold|in italic|in red|in blue|in green|in purple|in yellow|highlighted|\
    siehe unten|meine antworten|meine kommentare|meine anmerkungen|in rot|voir ci-dessous|mes réponses|mes commentaires|\
    en rouge|en majuscules|ver abajo|mis respuestas|mis comentarios|en rojo|en mayúsculas|ver abaixo|veja abaixo|\
    vedi sotto|zie hieronder|zie onder|se nedan|se nedenfor|см. ниже",
);

/// The text before the first colon, such as `from`, in lower case and without the `*` that mark bold text.
pub fn label(line: &str) -> Option<String> {
    // Most lines have no colon. 0xef is the first byte of the wide one.
    memchr::memchr2(b':', 0xef, line.as_bytes())?;
    let (end, _) = line.char_indices().take(32).find(|(_, c)| matches!(c, ':' | '：'))?;
    Some(line[..end].trim_matches(|c: char| c.is_whitespace() || c == '*').to_lowercase())
}

/// The outermost prefix of a subject, after any tags that lists and gateways put first.
fn prefix(mut subject: &str) -> Option<String> {
    while let Some((tag, rest)) = subject.strip_prefix('[').and_then(|tagged| tagged.split_once(']')) {
        subject = if tag.contains(": ") { tag } else { rest.trim_start_matches([' ', ':']) };
    }
    label(subject).map(|label| label.trim_end_matches(|c: char| c.is_ascii_digit() || "[]().".contains(c)).to_owned())
}

pub fn is_reply_subject(subject: &str) -> bool {
    prefix(subject).is_some_and(|prefix| REPLY_PREFIXES.has(&prefix))
}

/// A subject in lower case, without its reply prefixes and with single spaces.
pub fn bare_subject(subject: &str) -> String {
    let subject = subject.to_lowercase();
    let is_prefix = |text: &str| is_reply_subject(&format!("{}:", text.trim_end()));
    let mut rest = subject.trim();
    while let Some((_, shorter)) = rest.split_once([':', '：']).filter(|(prefix, _)| is_prefix(prefix)) {
        rest = shorter.trim_start();
    }
    rest.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn is_forward_subject(subject: &str) -> bool {
    subject.ends_with("(fwd)") || prefix(subject).is_some_and(|prefix| FORWARD_PREFIXES.has(&prefix))
}

/// `VS:` marks a reply in Finnish, and a forward in Norwegian and Danish.
pub fn is_ambiguous_subject(subject: &str) -> bool {
    prefix(subject).is_some_and(|prefix| prefix == "vs")
}

pub fn is_finnish_from_label(label: &str) -> bool {
    label == "lähettäjä"
}

/// `---------- Forwarded message ----------` or `Begin forwarded message:`.
pub fn is_forward_mark(line: &str) -> bool {
    (line.starts_with("--") || ends_with_colon(line)) && FORWARD_MARKS.occurs_in(&line.to_lowercase())
}

/// `-----Original Message-----`.
pub fn is_original_mark(line: &str) -> bool {
    line.starts_with("--") && ORIGINAL_MARKS.occurs_in(&line.to_lowercase())
}

pub fn ends_with_colon(line: &str) -> bool {
    line.ends_with([':', '：'])
}

pub fn says_wrote(line: &str) -> bool {
    WROTE.occurs_in(&line.to_lowercase())
}

pub fn is_from_label(label: &str) -> bool {
    FROM_LABELS.has(label)
}

pub fn is_date_label(label: &str) -> bool {
    DATE_LABELS.has(label) || is_sent_label(label)
}

pub fn is_sent_label(label: &str) -> bool {
    SENT_LABELS.has(label)
}

pub fn is_to_label(label: &str) -> bool {
    TO_LABELS.has(label)
}

pub fn is_subject_label(label: &str) -> bool {
    SUBJECT_LABELS.has(label)
}

/// Whether `line` starts a footer that a device, a list or a company appends.
pub fn is_footer(line: &str) -> bool {
    FOOTERS.starts(&line.to_lowercase())
}

/// `Kind regards,`.
pub fn is_closing(line: &str) -> bool {
    CLOSINGS.has(line.to_lowercase().trim_end_matches([',', '.', '!']))
}

/// `My answers are below, in red.`
pub fn announces_inline_answers(line: &str) -> bool {
    INLINE_HINTS.occurs_in(&line.to_lowercase())
}
