use proptest::prelude::*;

use super::{html_mail, parsed};

#[test]
fn html_reads_as_text() {
    for (html, text) in [
        ("<title>t</title><h1>A</h1><p>b\n c<br>d<p>e<b>f</b>", "A\n\nb c\nd\n\nef"),
        ("<div>a</div><div><br></div><div>&nbsp; b</div>", "a\n\n b"),
        ("&euro;5 &amp &lt;&#x41;&#150;&nosuch; 1 < 2", "€5 & <A–&nosuch; 1 < 2"),
        ("<table><tr><th>A<th>B<tr><td><p>1</p><td><p>2</p></table>", "A | B\n\n1 | 2"),
        ("<ol start=3><li>a<ul><li><p>b</ul><li>c</ol>", "3. a\n\n  - b\n\n4. c"),
        ("x<pre>if a:\n    b  c</pre>", "x\n\nif a:\n    b  c"),
        ("<a href='https://example.com/?a=1&copy=2'>Pay</a>.", "Pay (https://example.com/?a=1&copy=2)."),
        ("<a href=https://example.com/>example.com</a> <a href=javascript:x>y</a>", "example.com y"),
        (
            "<a href=https://example.com><img src=cid:b></a><a href=https://example.org></a>",
            "[image] (https://example.com)",
        ),
        ("<a href=https://example.com>myexample.com</a>", "myexample.com (https://example.com)"),
        ("<a href=https://example.com><img src=//example.com/i alt=Shop></a>", "[Shop] (https://example.com)"),
        ("a<img src='data:image/png;base64,AAAA' alt=x><img width=1 height=1 alt=y><!-- z --><script>z</script>", "a"),
    ] {
        assert_eq!(html_mail(html).text.whole(), text, "{html}");
    }
}

#[track_caller]
fn assert_hides(html: &str) {
    let parsed = html_mail(&format!("<p>shown</p>{html}"));
    assert_eq!((parsed.text.whole(), parsed.hidden_text), ("shown", true), "{html}");
}

#[test]
fn hiding_styles_hide() {
    for style in [
        "DISPLAY : None !important; display: block",
        "dis\\70 lay:/* x */none; display: nonsense",
        "visibility:hidden",
        "opacity:.01",
        "font-size:1px",
        "font-size:5%",
        "font:0/0 a",
        "color:#FEFEFE",
        "color:rgba(0,0,0,0)",
        "color:hsl(0 0% 100%)",
        "color:navy;background:#000080 none",
        "background-color:black",
        "position:absolute;left:-9999px",
        "margin-left:-200em",
        "text-indent:-100%",
        "max-height:0",
        "height:0;overflow:hidden",
        "width:0;height:0",
        "line-height:0;overflow:hidden",
        "clip:rect(1px,1px,1px,1px)",
        "clip-path:inset(50%)",
        "transform:rotate(1deg) scale(0)",
        "mso-hide:all",
        "--d:none;display:var(--d)",
        "--a:var(--b);--b:2px;font-size:calc(var(--a) / 2)",
        "font-size:calc(10px - 10px)",
        "font-size:calc(1px - 2em)",
        "font:calc((3px + 1px) * 0.5)/1 a",
        "font-size:clamp(0px, 1em, 1px)",
        "font-size:round(down, 15px, 16px)",
        "opacity:calc(1 - 1)",
        "opacity:min(0, 1)",
        "font-size-adjust:0",
        "height:calc(5px - 5px);overflow:hidden",
        "position:absolute;left:calc(-100 * 100px)",
        "transform:scale(calc(2 * 0))",
        "color:oklch(100% 0 0)",
        "color:rgb(calc(255) 255 255)",
        "background:currentcolor",
    ] {
        assert_hides(&format!("<div style='{style}'><b>secret</b></div>"));
        assert_hides(&format!("<div class='a b'>secret</div><style>.b {{ {style} }}</style>"));
    }
}

#[test]
fn selectors_find_their_elements() {
    for selector in
        ["#i", "b.c.d", "h1, div b", "div>*", "i+b", "[data-x^='Y' i]", "b:not(.e)", "div :nth-child(2)", ".sm\\:x"]
    {
        assert_hides(&format!(
            "<style><!-- @import 'x'; @media screen and (min-width:1px) {{ {selector} {{display:none}} }} --></style>\
             <div><i></i><b id=i class='c d sm:x' data-x=yes>secret</b></div>"
        ));
    }
}

#[test]
fn modern_and_doubtful_rules_hide() {
    for sheet in [
        "div:has(> b.c) {display:none}",
        "i:has(+ b) + b {display:none}",
        "div { color:red; b {display:none} }",
        "div { & > .c { @media (width >= 600px) {display:none} } }",
        "b { i + & {opacity:0} }",
        "b { i {color:red} display:none }",
        "b:only-of-type, i:empty {display:none}",
        "b:lang(en):not(:dir(rtl)) {display:none}",
        "b::first-line {font-size:0}",
        "@container (min-width:1px) { b {display:none} }",
        "@scope (div) { :scope > b {display:none} }",
        "@media (hover) { b {display:none} }",
        "@media (max-width:1px) or (min-width:2px) { b {display:none} }",
        "b {display:none} @supports (no-such:thing) { b {display:block} }",
        "b {display:none} @layer late { #i {display:block} }",
        "b {display:none} b, b:no-such-thing {display:block}",
        "div {--d:none} i {--d:block} b {display:var(--d)}",
        "div {--d:none} @supports (no-such:thing) { div {--d:block} } b {display:var(--d)}",
        "div {--d:block} @supports (display:grid) { div {--d:none} } b {display:var(--d)}",
    ] {
        assert_hides(&format!("<style>{sheet}</style><div><i></i><b id=i class=c>secret</b></div>"));
    }
}

#[test]
fn markup_hides_as_in_a_browser() {
    for html in [
        "<p hidden>secret",
        "<font color=FFFFFF><p>secret<p>secret",
        "<table bgcolor=#123456><td><font color=#123456>secret</table>",
        "<div hidden/></span></p>secret</div>",
        "<div title='>' style=display:none style=display:block>secret</div>",
        "<div style='display&colon;none'><p style='display:block'>secret</div>",
        "<div style='opacity:.2'><div style='opacity:.2'>secret",
        "<style>#a{display:none} .b{display:block}</style><p id=a class=b>secret",
        "<template>secret</template>",
        "<a href=https://example.com/secret style='font-size:0'>secret</a>",
    ] {
        assert_hides(html);
    }
}

#[test]
fn what_can_be_seen_stays() {
    for html in [
        "<div style='font-size:0'> <span style='font-size:14px'>shown</span> </div>",
        "<div style='visibility:hidden'><p style='visibility:visible'>shown",
        "<table bgcolor=black><td style='color:#fff'>shown</table>",
        "<p style='color:#fff;background:url(a;b.png)'>shown",
        "<p style='color:#fff;background:oklch(20% 0.1 250)'>shown",
        "<p style='color:#999;opacity:.6;font:700 .8em/0 a;margin:-8px;min-height:0;border-width:0'>shown",
        "<style>p{display:none}</style><p style='display:block'>shown",
        "<style>@media (max-width:480px){p{display:none}} @media print{p{display:none}} p:hover,i p{opacity:0}</style><p>shown",
        "<body><!--[if mso]>twin<![endif]--><!--[if !mso]><!--><p style='mso-hide:all'>shown</p><!--<![endif]-->",
        "<p style='font-size:calc(12px + 0.5vw);width:calc(100% - 20px);overflow:hidden;margin:env(safe-area-inset-top)'>shown",
        "<style>p:has(img), p::before {display:none} p { i {display:none} &:hover {opacity:0} }</style><p>shown",
        "<style>@supports (display:grid) { p {color:navy} } @media (width <= 600px) { p {display:none} }</style><p>shown",
        "<p hidden> <p aria-hidden=true>shown",
    ] {
        let parsed = html_mail(html);
        assert_eq!((parsed.text.whole(), parsed.hidden_text), ("shown", false), "{html}");
    }
}

#[test]
fn invisible_characters_go() {
    for text in ["a\u{200b}b", "a\u{200d}b", "a\u{e0068}\u{e0069}b", "a\u{fe01}\u{e0105}b", "a\u{202e}b", "a\u{3164}b"]
    {
        let parsed = parsed(&format!("Subject: {text}"), text);
        assert_eq!((parsed.subject.as_str(), parsed.text.whole(), parsed.hidden_text), ("ab", "ab", true));
    }
    assert_eq!(html_mail("🏴&#xe0068;&#xe007f;❤&#xfe0f;&#xfe0f;").text.whole(), "🏴❤\u{fe0f}");
}

#[test]
fn controls_go_wherever_they_stand() {
    for control in ['\0', '\x1f', '\x7f', '\u{80}'] {
        for at in 0..20 {
            let mut text = "~".repeat(20);
            text.insert(at, control);
            assert_eq!(parsed("Subject: x", text).text.whole(), "~".repeat(20));
        }
    }
}

#[test]
fn joiners_that_shape_text_stay() {
    let scotland = "🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}";
    for text in ["👩🏽\u{200d}🔧", "❤\u{fe0f}\u{200d}🔥", "1\u{fe0f}\u{20e3}", "می\u{200c}خواهم", "क्\u{200d}ष", scotland]
    {
        let parsed = parsed("Subject: x", text);
        assert_eq!((parsed.text.whole(), parsed.hidden_text), (text, false));
    }
}

#[test]
fn empty_cells_keep_their_place_in_data_only() {
    let heading = "<tr><td>Name<td>Debit<td>Credit";
    for (rows, text) in [
        ("<tr><td>A<td><td>5<tr><td>B<td>6<td>", "A | | 5\nB | 6"),
        ("<tr><td>&nbsp;<td>&nbsp;<td>5<tr><td><td><td>", "| | 5"),
        ("<tr><td colspan=2>Sum<td>5", "Sum | | 5"),
    ] {
        let parsed = html_mail(&format!("<table>{heading}{rows}</table>"));
        assert_eq!(parsed.text.whole(), format!("Name | Debit | Credit\n{text}"));
    }
    for (html, text) in [
        ("<table><tr><th><th>In<th>Out<tr><th>A<td><td>5</table>", "| In | Out\nA | | 5"),
        ("<table><tr><td><td>a<td><td>b<tr><td><td>c<td><td>d</table>", "a | b\nc | d"),
        ("<table role=presentation><tr><td>a<td>b<tr><td><td>c</table>", "a | b\nc"),
    ] {
        assert_eq!(html_mail(html).text.whole(), text, "{html}");
    }
}

#[test]
fn raised_and_struck_text_is_marked() {
    for (html, text) in [
        (
            "$19<sup>99</sup>, 10<sup>-<b>3</b></sup>, 2<span style='vertical-align:super'>n</span>",
            "$19^99, 10^-3, 2^n",
        ),
        ("1<sup>st</sup> Crate<sup>®</sup>", "1st Crate®"),
        ("<s>on <b>Monday</b> </s>Friday <del>5</del>6 <strike>7</strike>", "~~on Monday~~ Friday ~~5~~6 ~~7~~"),
        ("<div style='text-decoration:red line-through'>a<br>b</div>c<s> </s>", "~~a~~\n~~b~~\nc"),
    ] {
        assert_eq!(html_mail(html).text.whole(), text, "{html}");
    }
}

#[test]
fn directional_marks_go_without_the_flag() {
    let parsed = parsed("Subject: x", "\u{202b}מאת \u{202a}Depot\u{202c}\u{200f} \u{2068}7\u{2069}:\u{202c}");
    assert_eq!((parsed.text.whole(), parsed.hidden_text), ("מאת Depot 7:", false));
}

proptest! {
    #[test]
    fn nothing_escapes_a_hidden_element(inner in "(</?(p|b|a|span|li|table|td|font|br|style)( style=display:block)?>|secret| ){0,30}") {
        let parsed = html_mail(&format!("shown<div style='display:none'>{inner}"));
        prop_assert_eq!(parsed.text.whole(), "shown");
    }

    #[test]
    fn tag_soup_keeps_its_words(pieces in prop::collection::vec("</?(p|b|a|div|ul|li|table|tr|td|blockquote|pre|br)>", 0..30)) {
        let text = html_mail(&pieces.iter().map(|tag| format!("{tag}w")).collect::<String>()).text;
        prop_assert_eq!(text.whole().matches('w').count(), pieces.len());
    }
}
