//! What the providers that write MIME themselves have in common.

use mail_builder::headers::address::Address as Party;

/// An entry of an address header: `address`, with the name in `written` if that has the form `Name <address>`.
pub fn party(written: &str, address: String) -> Party<'static> {
    Party::new_address(display_name(written), address)
}

/// The name without its quoting, which the builder adds again where it is needed.
fn display_name(written: &str) -> Option<String> {
    let name = written.rsplit_once('<')?.0.trim();
    let name = match name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => unescape(quoted),
        None => name.to_owned(),
    };
    (!name.is_empty()).then_some(name)
}

/// Undoes the backslashes of a quoted string, in a header or in IMAP.
pub fn unescape(quoted: &str) -> String {
    quoted.replace("\\\"", "\"").replace("\\\\", "\\")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_display_name_loses_only_its_own_quoting() {
        for (written, name) in [
            ("a@b.test", None),
            (r#""" <a@b.test>"#, None),
            (r#""Lee, Ann" <a@b.test>"#, Some("Lee, Ann")),
            (r#"Ann "Al" <a@b.test>"#, Some(r#"Ann "Al""#)),
            (r#""Ann \"Al\"" <a@b.test>"#, Some(r#"Ann "Al""#)),
        ] {
            assert_eq!(super::display_name(written).as_deref(), name, "{written}");
        }
    }
}
