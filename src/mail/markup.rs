//! HTML that we hand on: an answer's Markdown rendered for mail, and a stranger's HTML made safe to display.

use std::collections::HashSet;

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

use super::parsed::visible_html;

const LINK_SCHEMES: [&str; 4] = ["http", "https", "mailto", "tel"];

/// Safe HTML for a mailed answer, or `None` if the text has no Markdown worth an HTML part.
///
/// Raw HTML is shown as text, an image becomes a link to it, and single newlines stay line breaks.
pub fn markdown_to_html(markdown: &str) -> Option<String> {
    let mut formatted = false;
    // Whether each open link or image was written as a link.
    let mut links: Vec<bool> = Vec::new();
    let events = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).flat_map(|event| {
        formatted |= is_formatting(&event);
        let mut line_break = None;
        let event = match event {
            Event::Start(
                Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id },
            ) => {
                let safe = (link_type == LinkType::Email || has_link_scheme(&dest_url)) && !links.contains(&true);
                links.push(safe);
                safe.then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))
            }
            Event::End(TagEnd::Link | TagEnd::Image) => (links.pop() == Some(true)).then_some(Event::End(TagEnd::Link)),
            Event::Start(Tag::HtmlBlock) => Some(Event::Start(Tag::Paragraph)),
            Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::Paragraph)),
            Event::Html(line) => {
                line_break = line.ends_with('\n').then_some(Event::HardBreak);
                Some(Event::Text(line))
            }
            Event::InlineHtml(html) => Some(Event::Text(html)),
            Event::SoftBreak => Some(Event::HardBreak),
            event => Some(event),
        };
        [event, line_break].into_iter().flatten()
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    formatted.then_some(html)
}

fn is_formatting(event: &Event) -> bool {
    match event {
        Event::Start(Tag::Paragraph | Tag::HtmlBlock) => false,
        Event::Start(Tag::Link { link_type: LinkType::Autolink | LinkType::Email, .. }) => false,
        Event::Start(_) | Event::Code(_) | Event::Rule => true,
        _ => false,
    }
}

fn has_link_scheme(url: &str) -> bool {
    url.split_once(':').is_some_and(|(scheme, _)| LINK_SCHEMES.iter().any(|safe| scheme.eq_ignore_ascii_case(safe)))
}

/// The structure, text and links of `html`, with nothing that runs or loads.
///
/// Styles are dropped, so what they hid is dropped first.
pub fn sanitize(html: &str) -> String {
    ammonia::Builder::default()
        .rm_tags(["img", "map", "area"])
        .add_generic_attributes(["dir"])
        .url_schemes(HashSet::from(LINK_SCHEMES))
        .url_relative(ammonia::UrlRelative::Deny)
        .clean(&visible_html(html))
        .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_needs_no_html() {
        assert_eq!(markdown_to_html("Hello,\n\n2 * 3 is 6, <b>really</b>.\nAsk <help@example.com>."), None);
    }

    #[test]
    fn markdown_becomes_safe_html() {
        for (markdown, html) in [
            ("**a**\nb", "<p><strong>a</strong><br />\nb</p>\n"),
            ("`x` <img src=x onerror=y>", "<p><code>x</code> &lt;img src=x onerror=y&gt;</p>\n"),
            ("# T\n<script>x</script>", "<h1>T</h1>\n<p>&lt;script&gt;x&lt;/script&gt;</p>\n"),
            ("[a](JavaScript:x) [b](/path)", "<p>a b</p>\n"),
            ("![chart](https://example.com/c.png)", "<p><a href=\"https://example.com/c.png\">chart</a></p>\n"),
            ("[![i](https://example.com/i)](https://example.org)", "<p><a href=\"https://example.org\">i</a></p>\n"),
        ] {
            assert_eq!(markdown_to_html(markdown).as_deref(), Some(html));
        }
    }

    #[test]
    fn sanitised_html_runs_loads_and_reveals_nothing() {
        let html = r#"<style>.x{display:none}</style><link rel=stylesheet href=//example.com/s><script>go()</script>
            <p onclick="go()" style="background:url(//example.com/b)">1 &lt; 2<span class=x>secret</span></p>
            <img src="https://example.com/t.gif" alt="Logo"><a href="javascript:go()">a</a><a href='https://example.com/"'>b</a>"#;
        assert_eq!(
            sanitize(html).split_whitespace().collect::<Vec<_>>().join(" "),
            r#"<p>1 &lt; 2</p> [Logo]<a rel="noopener noreferrer">a</a><a href="https://example.com/&quot;" rel="noopener noreferrer">b</a>"#
        );
    }

    #[test]
    fn hostile_nesting_is_flattened() {
        let clean = sanitize(&format!("{}deep", "<div>".repeat(50_000)));
        assert!(clean.contains("deep") && clean.matches("<div>").count() < 1000);
    }
}
