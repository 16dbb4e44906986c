//! HTML that we hand on: an answer's Markdown rendered for mail, and a stranger's HTML made safe to display.

mod as_written;

use std::collections::HashSet;

use pulldown_cmark::{Event, LinkType, Tag, TagEnd};

use super::parsed::visible_html;

const LINK_SCHEMES: [&str; 4] = ["http", "https", "mailto", "tel"];

/// Safe HTML for a mailed answer, or `None` if the text has no Markdown worth an HTML part.
///
/// Marks that are not clearly Markdown are shown as written, and so is raw HTML. An image becomes a link to it, and
/// single newlines stay line breaks.
pub fn markdown_to_html(markdown: &str) -> Option<String> {
    let events = as_written::parse(markdown)?;
    if !events.iter().any(is_formatting) {
        return None;
    }
    let mut shown = Vec::new();
    let mut links: Vec<OpenLink> = Vec::new();
    for event in events {
        match event {
            Event::Start(Tag::Link { link_type, ref dest_url, .. }) => {
                let is_safe = link_type == LinkType::Email || has_link_scheme(dest_url);
                let link = OpenLink {
                    is_anchor: is_safe && !links.iter().any(|outer| outer.is_anchor),
                    has_angles: matches!(link_type, LinkType::Autolink | LinkType::Email),
                };
                shown.extend(link.has_angles.then(|| Event::Text("<".into())));
                shown.extend(link.is_anchor.then_some(event));
                links.push(link);
            }
            Event::End(TagEnd::Link) => {
                let link = links.pop()?;
                shown.extend(link.is_anchor.then_some(event));
                shown.extend(link.has_angles.then(|| Event::Text(">".into())));
            }
            Event::Start(Tag::HtmlBlock) => shown.push(Event::Start(Tag::Paragraph)),
            Event::End(TagEnd::HtmlBlock) => shown.push(Event::End(TagEnd::Paragraph)),
            Event::Html(line) if line.ends_with('\n') => shown.extend([Event::Text(line), Event::HardBreak]),
            Event::Html(html) | Event::InlineHtml(html) => shown.push(Event::Text(html)),
            Event::SoftBreak => shown.push(Event::HardBreak),
            event => shown.push(event),
        }
    }
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, shown.into_iter());
    Some(html)
}

struct OpenLink {
    /// Whether the link was written as `<a>`.
    is_anchor: bool,
    /// Whether the text has the address between `<` and `>`.
    has_angles: bool,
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
    use proptest::prelude::*;

    use super::*;

    /// Text that Markdown would change, wherever it stands in a line.
    const WORDS: [&str; 26] = [
        "DAY=`date`",
        "12*8*5",
        "2 * 3 * 4",
        "a*b*c",
        "2**8 + 3**2",
        "(a+b)*(c+d)*e",
        "__main__.py",
        "__len__",
        "_id_",
        "snake_case_name",
        "https://example.com/_old_/*a*/?x=1&copy=1",
        "src/**/tests/**/*.rs",
        "*.*",
        "~5~",
        "~/a~b",
        "****1234****",
        r"C:\temp\_new\*.txt",
        r"\\host\share\",
        r"^\d+\.\[x\]$",
        "&copy; &amp; &#35;",
        "#1",
        "rows[i](x)",
        "it`s",
        "*21*5#",
        "<b>",
        "Ann <ann@example.com>",
    ];
    /// Lines that Markdown would change.
    const LINES: [&str; 17] = [
        "3. May\n7. June",
        "1. a\n1. b",
        "3. c\n2. b\n1. a",
        "1) a\n2) b",
        "007. Bond",
        "1999.",
        "# of boxes: 4",
        "> 5 kg",
        ">>> 1 + 1",
        "- old\n+ new",
        "- 5 degrees",
        "* * * * *",
        "Ann\n--\nShop",
        "10\n----\n30",
        "[1]: https://example.com",
        "~~~ Menu ~~~",
        "a|b\n-|-\n1|2|3",
    ];

    /// The words that a reader of `html` sees.
    fn shown_words(html: &str) -> Vec<String> {
        let text: String = html.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text)).collect();
        let text = text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&");
        text.split_whitespace().map(str::to_owned).collect()
    }

    proptest! {
        #[test]
        fn text_beside_markdown_shows_as_written(paragraphs in prop::collection::vec(prop_oneof![
            prop::collection::vec(prop::sample::select(&WORDS[..]), 1..4).prop_map(|words| format!("See {}", words.join(" "))),
            prop::sample::select(&LINES[..]).prop_map(|lines| format!("Then:\n\n{lines}")),
        ], 1..4)) {
            let text = paragraphs.join("\n\n");
            let html = markdown_to_html(&format!("**Hello**\n\n{text}")).unwrap();
            prop_assert!(html.starts_with("<p><strong>Hello</strong></p>"));
            prop_assert_eq!(&shown_words(&html)[1..], text.split_whitespace().collect::<Vec<_>>());
        }

        #[test]
        fn no_letter_is_lost(text in r"([-*_~#>|=+.:&;<()\[\]\\ \n\t]|[aé日]|1\. |\n\n|\*\*|`a`){0,40}") {
            if let Some(html) = markdown_to_html(&text) {
                let letters = |text: &str| text.chars().filter(|c| c.is_alphabetic()).collect::<String>();
                prop_assume!(!text.contains("~~~"));
                prop_assert_eq!(letters(&shown_words(&html).concat()), letters(&text));
            }
        }
    }

    #[test]
    fn real_markdown_renders() {
        for (markdown, part) in [
            ("It is (*very* good).", "(<em>very</em> good)"),
            (
                "**Total:** 4*5*6, **40**/**50**",
                "<strong>Total:</strong> 4*5*6, <strong>40</strong>/<strong>50</strong>",
            ),
            ("***Now*** _or never_ ~~20~~", "<em><strong>Now</strong></em> <em>or never</em> <del>20</del>"),
            ("这是**重要**的", "<strong>重要</strong>"),
            ("Do:\n- a\n  1. b\n  2. c\n- d", "<li>a\n<ol>\n<li>b</li>"),
            ("4. a\n5. b", "<ol start=\"4\">"),
            ("| a | b |\n|---|---|\n|**1**| 2 |", "<td><strong>1</strong></td><td>2</td>"),
            ("```sh\ndir C:\\ && a\n```", "<code class=\"language-sh\">dir C:\\ &amp;&amp; a\n</code>"),
            ("[**a**](https://example.com/_a_?b&copy=1)", "href=\"https://example.com/_a_?b&amp;copy=1\"><strong>a"),
            ("## Plan\n\n> Why?\n\n---", "<h2>Plan</h2>\n<blockquote>\n<p>Why?</p>\n</blockquote>\n<hr />"),
        ] {
            let html = markdown_to_html(markdown).unwrap_or_default();
            assert!(html.contains(part), "{markdown}: {html}");
        }
    }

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
            ("`x` [a](JavaScript:x) [b](/path)", "<p><code>x</code> [a](JavaScript:x) [b](/path)</p>\n"),
            ("`x` <javascript:x>", "<p><code>x</code> &lt;javascript:x&gt;</p>\n"),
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
