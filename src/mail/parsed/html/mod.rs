//! HTML as a person would see it in a mail program on a desktop, with remote images off.
//!
//! `tokens` and `dom` build the tree that a browser would. `sheet`, `cascade` and `style` work out how each element
//! looks. `walk` visits the visible content, and `text` writes it as plain text.

mod cascade;
mod colour;
mod css;
mod dom;
mod length;
mod media;
mod selector;
mod sheet;
mod style;
mod table;
mod text;
mod tokens;
mod walk;

use walk::Event;

use super::Findings;

pub fn to_text(html: &str, findings: &mut Findings) -> String {
    let mut writer = text::Writer::default();
    walk::visible(html, findings, |event| writer.write(event));
    writer.finish()
}

/// `html` without hidden content and styles, and with each image replaced by its description. Not yet sanitised.
pub fn visible_html(html: &str) -> String {
    let mut visible = String::new();
    walk::visible(html, &mut Findings::default(), |event| match event {
        Event::Text { text, .. } => visible.push_str(&escaped(text)),
        // The sanitiser would read the content of these tags as raw text, SVG or MathML.
        Event::Open(element, _) | Event::Close(element, _)
            if matches!(element.name(), "plaintext" | "xmp" | "textarea" | "noscript" | "svg" | "math") => {}
        Event::Open(element, _) => {
            visible.extend(["<", element.name()]);
            for name in ["href", "colspan", "rowspan", "start", "dir"] {
                visible.extend(element.attribute(name).map(|value| format!(" {name}=\"{}\"", escaped(value))));
            }
            visible.push('>');
        }
        Event::Close(element, _) if element.name() == "br" => {}
        Event::Close(element, _) => visible.extend(["</", element.name(), ">"]),
    });
    visible
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}
