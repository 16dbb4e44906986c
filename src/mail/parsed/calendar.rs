//! Summaries of iCalendar invitations (RFC 5545). Times stay in the zone that the sender named.

use jiff::civil::{Date, DateTime};

const MAX_PROPERTIES: usize = 50_000;

/// Joins folded lines. Call it before charset decoding, because a fold may split a character.
pub fn unfold(calendar: &[u8]) -> Vec<u8> {
    let mut unfolded = Vec::with_capacity(calendar.len());
    for line in calendar.split(|&b| b == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line)) {
        match line {
            [b' ' | b'\t', rest @ ..] => unfolded.extend(rest),
            _ => unfolded.extend(b"\n".iter().chain(line)),
        }
    }
    unfolded
}

/// Whether an unfolded calendar only accepts or declines an invitation.
pub fn is_reply(calendar: &[u8]) -> bool {
    calendar.split(|&b| b == b'\n').any(|line| line.trim_ascii().eq_ignore_ascii_case(b"METHOD:REPLY"))
}

/// A paragraph for each event or task of an unfolded calendar.
pub fn summary(calendar: &str) -> String {
    let (mut method, mut open, mut entry, mut paragraphs) = (String::new(), Vec::new(), Vec::new(), Vec::new());
    let is_entry = |name: &str| name.eq_ignore_ascii_case("VEVENT") || name.eq_ignore_ascii_case("VTODO");
    for property in calendar.lines().filter_map(Property::parse).take(MAX_PROPERTIES) {
        if property.is("BEGIN") {
            open.push(property.value.trim());
        } else if property.is("END") {
            if open.pop().is_some_and(is_entry) {
                paragraphs.push(describe(&method, &std::mem::take(&mut entry)));
            }
        } else if property.is("METHOD") {
            method = property.value.trim().to_ascii_uppercase();
        } else if open.last().is_some_and(|name| is_entry(name)) {
            entry.push(property);
        }
    }
    if !entry.is_empty() {
        paragraphs.push(describe(&method, &entry));
    }
    paragraphs.join("\n\n")
}

fn describe(method: &str, entry: &[Property]) -> String {
    let get = |name| entry.iter().find(|property| property.is(name));
    let text = |name| get(name).map(Property::text);
    let heading = match method {
        _ if text("STATUS").is_some_and(|status| status.eq_ignore_ascii_case("CANCELLED")) => "Cancelled event",
        "CANCEL" => "Cancelled event",
        "REQUEST" => "Invitation",
        "REPLY" => "Reply to invitation",
        "COUNTER" => "New time proposed",
        _ => "Event",
    };
    let attendees: Vec<_> = entry.iter().filter(|property| property.is("ATTENDEE")).map(Property::person).collect();
    let link =
        ["CONFERENCE", "X-GOOGLE-CONFERENCE", "X-MICROSOFT-SKYPETEAMSMEETINGURL", "URL"].into_iter().find_map(text);
    let lines = [
        (heading, text("SUMMARY").filter(|title| !title.is_empty()).or_else(|| Some("(no title)".into()))),
        ("Starts", get("DTSTART").map(Property::time)),
        ("Ends", get("DTEND").and_then(|end| end.end(get("DTSTART")))),
        ("Lasts", text("DURATION").map(|iso| iso.parse::<jiff::Span>().map_or(iso, |span| format!("{span:#}")))),
        ("Due", get("DUE").map(Property::time)),
        ("Repeats", text("RRULE").map(|rule| rule.to_lowercase().replace("freq=", "").replace(';', ", "))),
        ("Only the occurrence of", get("RECURRENCE-ID").map(Property::time)),
        ("Where", text("LOCATION")),
        ("Link", link),
        ("Organiser", get("ORGANIZER").map(Property::person)),
        ("Attendees", Some(attendees.join(", "))),
        ("Comment", text("COMMENT")),
        ("Description", text("DESCRIPTION")),
    ];
    let stated = lines.into_iter().filter_map(|(label, value)| Some((label, value.filter(|value| !value.is_empty())?)));
    stated.map(|(label, value)| format!("{label}: {value}")).collect::<Vec<_>>().join("\n")
}

/// A line of the form `NAME;PARAMETER=x:value`.
struct Property<'a> {
    name: &'a str,
    parameters: &'a str,
    value: &'a str,
}

impl<'a> Property<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (head, value) = line.split_once(unquoted(':'))?;
        let (name, parameters) = head.split_once(';').unwrap_or((head, ""));
        Some(Self { name, parameters, value })
    }

    fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    fn parameter(&self, name: &str) -> Option<&'a str> {
        let mut pairs = self.parameters.split(unquoted(';')).filter_map(|pair| pair.split_once('='));
        pairs.find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim_matches('"'))
    }

    fn text(&self) -> String {
        let mut text = String::new();
        let mut chars = self.value.chars();
        while let Some(c) = chars.next() {
            let escaped = (c == '\\').then(|| chars.next()).flatten();
            text.push(escaped.map_or(c, |c| if matches!(c, 'n' | 'N') { '\n' } else { c }));
        }
        text.trim().to_owned()
    }

    fn person(&self) -> String {
        let address = self.value.split_once(':').map_or(self.value, |(_, address)| address);
        let mut person = match self.parameter("CN").filter(|name| *name != address) {
            Some(name) => format!("{name} <{address}>"),
            None => address.to_owned(),
        };
        let answer = self.parameter("PARTSTAT").map(str::to_lowercase).filter(|answer| answer != "needs-action");
        person.extend(answer.map(|answer| format!(" ({answer})")));
        person
    }

    fn day(&self) -> Option<Date> {
        Date::strptime("%Y%m%d", self.value.trim()).ok()
    }

    fn time(&self) -> String {
        let value = self.value.trim();
        let zone = if value.ends_with('Z') { "UTC" } else { self.parameter("TZID").unwrap_or("local time") };
        match (DateTime::strptime("%Y%m%dT%H%M%S", value.trim_end_matches('Z')), self.day()) {
            (Ok(time), _) => format!("{} ({zone})", time.strftime("%A %Y-%m-%d %H:%M")),
            (_, Some(day)) => whole_day(day),
            _ => value.to_owned(),
        }
    }

    /// The end of an event. For whole days, iCalendar gives the day after the last one, and we show the last one.
    fn end(&self, start: Option<&Self>) -> Option<String> {
        let Some(after) = self.day() else { return Some(self.time()) };
        after.yesterday().ok().filter(|&last| Some(last) > start.and_then(Self::day)).map(whole_day)
    }
}

fn whole_day(day: Date) -> String {
    day.strftime("%A %Y-%m-%d (all day)").to_string()
}

/// A pattern that finds `separator` outside double quotes.
fn unquoted(separator: char) -> impl FnMut(char) -> bool {
    let mut quoted = false;
    move |c| {
        quoted ^= c == '"';
        c == separator && !quoted
    }
}
