//! HTML as a person would see it in a mail program on a desktop, with remote images off.
//!
//! `tokens` and `dom` build the tree that a browser would, `sheet` and `style` work out how each element looks,
//! `walk` visits what can be seen, and `text` writes it down.

mod colour;
mod css;
mod dom;
mod selector;
mod sheet;
mod style;
mod table;
mod text;
mod tokens;
mod walk;

use walk::Seen;

use super::Findings;

pub fn to_text(html: &str, findings: &mut Findings) -> String {
    let mut writer = text::Writer::default();
    walk::visible(html, findings, |seen| writer.write(seen));
    writer.finish()
}

/// `html` without what is hidden and without styles, each image as its description. It is not yet safe to display.
pub fn visible_html(html: &str) -> String {
    let mut visible = String::new();
    walk::visible(html, &mut Findings::default(), |seen| match seen {
        Seen::Text { text, .. } => visible.push_str(&escaped(text)),
        // Names that the sanitiser would read as the start of raw text or of another language.
        Seen::Open(element, _) | Seen::Close(element, _)
            if matches!(element.name(), "plaintext" | "xmp" | "textarea" | "noscript" | "svg" | "math") => {}
        Seen::Open(element, _) => {
            visible.extend(["<", element.name()]);
            for name in ["href", "colspan", "rowspan", "start", "dir"] {
                visible.extend(element.attribute(name).map(|value| format!(" {name}=\"{}\"", escaped(value))));
            }
            visible.push('>');
        }
        Seen::Close(element, _) if element.name() == "br" => {}
        Seen::Close(element, _) => visible.extend(["</", element.name(), ">"]),
    });
    visible
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}
