//! Normalises spelling for search, in the same way for indexed text and for queries.
//!
//! FTS5's `unicode61 remove_diacritics 2` splits ASCII into words and folds its case. This module handles everything
//! beyond ASCII, so that the index, the query and the snippet agree on what a word is.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::{decompose_canonical, is_combining_mark};

/// `text` in NFKC without accents, with each character of an unspaced script as a word. ASCII is left as it is.
pub fn fold(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut folded = String::with_capacity(text.len());
    let mut rest = text;
    while !rest.is_empty() {
        let (ascii, tail) = rest.split_at(rest.bytes().position(|b| !b.is_ascii()).unwrap_or(rest.len()));
        let (other, tail) = tail.split_at(tail.bytes().position(|b| b.is_ascii()).unwrap_or(tail.len()));
        folded.push_str(ascii);
        // NFKC would spell these marks out and glue them to the name they follow.
        let chars = other.chars().map(|c| if matches!(c, '™' | '℠') { ' ' } else { c });
        chars.nfkc().flat_map(char::to_lowercase).for_each(|c| push_folded(&mut folded, c));
        rest = tail;
    }
    folded.into()
}

/// The words of folded text, as the index splits them.
pub(super) fn words(folded: &str) -> impl Iterator<Item = &str> {
    folded.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// Whether `c` belongs to a script whose words are not set apart by spaces.
pub(super) fn is_unspaced(c: char) -> bool {
    matches!(c,
        '\u{e00}'..='\u{eff}' // Thai, Lao
        | '\u{1000}'..='\u{109f}' // Myanmar
        | '\u{1780}'..='\u{17ff}' // Khmer
        | '\u{3005}'..='\u{3007}'
        | '\u{3040}'..='\u{312f}' // kana, Bopomofo
        | '\u{31f0}'..='\u{31ff}'
        | '\u{3400}'..='\u{9fff}' // Han
        | '\u{ac00}'..='\u{d7a3}' // Hangul
        | '\u{f900}'..='\u{faff}'
        | '\u{20000}'..='\u{3ffff}')
}

/// Whether `c` is an accent, a soft hyphen or a similar mark, which neither changes nor ends a word.
pub(super) fn is_ignored_in_words(c: char) -> bool {
    match c {
        '\u{ad}' | '\u{640}' | '\u{200d}' | '\u{2060}' => true,
        '\u{300}'..='\u{6ff}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}' => is_combining_mark(c),
        _ => false,
    }
}

fn push_folded(folded: &mut String, c: char) {
    if c.is_ascii() || c == 'й' {
        folded.push(c);
    } else if is_ignored_in_words(c) {
    } else if !c.is_alphanumeric() || is_combining_mark(c) {
        folded.push(' ');
    } else if is_unspaced(c) {
        if !folded.ends_with(' ') {
            folded.push(' ');
        }
        folded.extend([c, ' ']);
    } else {
        decompose_canonical(c, |part| match plain_spelling(part) {
            Some(spelling) => folded.push_str(spelling),
            None if is_combining_mark(part) => {}
            None => folded.push(part),
        });
    }
}

/// The usual substitute for a letter that Unicode does not decompose, such as `ss` for `ß`.
fn plain_spelling(c: char) -> Option<&'static str> {
    Some(match c {
        'ß' => "ss",
        'æ' => "ae",
        'œ' => "oe",
        'þ' => "th",
        'ø' => "o",
        'ł' => "l",
        'đ' | 'ð' => "d",
        'ħ' => "h",
        'ı' => "i",
        'ς' => "σ",
        'ی' | 'ى' => "ي",
        'ک' => "ك",
        'ʼ' => "'",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variant_spellings_fold_to_the_same_words() {
        for (text, expected) in [
            ("Straße Łódź Ørsted œuvre", "strasse lodz orsted oeuvre"),
            ("cafe\u{301} CAFÉ İzmir Việt", "cafe cafe izmir viet"),
            ("ΟΔΌΣ οδός Ёлка мой", "οδοσ οδοσ елка мой"),
            ("ＡＢＣ１ ﬁle Acme™ yes🥳no", "abc1 file acme yes no"),
            ("東京tower ｶﾞｽ \u{1112}\u{1161}\u{11ab}글", "東 京 tower ガ ス 한 글"),
            ("كَتَبَ أحمد Ver\u{ad}trag", "كتب احمد vertrag"),
        ] {
            assert_eq!(words(&fold(text)).collect::<Vec<_>>().join(" ").to_ascii_lowercase(), expected);
        }
    }

    #[test]
    fn ascii_is_borrowed() {
        assert!(matches!(fold("Plain, old text"), Cow::Borrowed("Plain, old text")));
    }
}
