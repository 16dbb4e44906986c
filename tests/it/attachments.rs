//! Attachments as text, through `get_attachment`. The tests build their own files, including the hostile ones.

mod files;

use base64::{Engine, prelude::BASE64_STANDARD};
use files::*;
use serde_json::{Value, json};

use crate::support::*;

const UNLABELLED: &str = "application/octet-stream";

/// Delivers a mail with one attachment, and returns the arguments of `get_attachment` for it.
fn attach(world: &World, name: &str, content_type: &str, bytes: impl AsRef<[u8]>) -> Value {
    let content_type = format!("{content_type}\r\nContent-Transfer-Encoding: base64");
    let id = world.receive(multipart(&[], &[(name, &content_type, &BASE64_STANDARD.encode(bytes))]));
    json!({"message_id": id, "attachment_index": 0})
}

fn read_as(world: &World, name: &str, content_type: &str, bytes: impl AsRef<[u8]>) -> Value {
    world.mcp().call("get_attachment", attach(world, name, content_type, bytes))
}

fn read(world: &World, name: &str, bytes: impl AsRef<[u8]>) -> Value {
    read_as(world, name, UNLABELLED, bytes)
}

#[track_caller]
fn assert_text(file: &Value, lines: &[&str], hidden_text_removed: bool) {
    assert_eq!(file["text"], lines.join("\n"), "{file}");
    assert_eq!(file["hidden_text_removed"], hidden_text_removed, "{file}");
}

#[test]
fn a_pdf_invoice_keeps_amounts_beside_labels_in_whatever_order_they_are_drawn() {
    let world = World::running();
    let first = [
        at(400, 700, "Debit") + &at(480, 700, "Credit") + &at(400, 685, "1,200.00") + &at(480, 670, "50.00"),
        at(480, 655, "1,150.00"),
        at(70, 700, "Item") + &at(70, 685, "Design work") + &at(70, 670, "Refund") + &at(70, 655, "Total due"),
        at(200, 700, "Date") + &at(200, 685, "1 May") + &at(200, 670, "2 May"),
    ];
    let drawn_twice = at(70, 700, "Thank you").repeat(2);
    let file = read(&world, "no extension", pdf(&[&first.concat(), &drawn_twice, PICTURE]));
    let lines = [
        "[Page 1]",
        "Item | Date | Debit | Credit",
        "Design work | 1 May | 1,200.00",
        "Refund | 2 May | | 50.00",
        "Total due | 1,150.00",
        "",
        "[Page 2]",
        "Thank you",
        "",
        "[Not read]",
        "Page 3: it has no text layer; it may be a scan",
    ];
    assert_text(&file, &lines, false);
    assert!(file["path"].is_string() && file["truncated"] == false && file["text_note"].is_null());
}

#[test]
fn columns_of_prose_in_a_pdf_are_read_one_after_the_other() {
    let line = |side: &str, number: i32| format!("Line {number} of the prose in the {side} column");
    let column = |x, side| (0..6).map(|number| at(x, 700 - 14 * number, &line(side, number))).collect::<String>();
    let file = read(&World::running(), "a.pdf", pdf(&[&(column(70, "left") + &column(320, "right"))]));
    let lines = |side| (0..6).map(|number| line(side, number)).collect::<Vec<_>>().join("\n");
    assert_text(&file, &[&lines("left"), "", &lines("right")], false);
}

#[test]
fn pdf_text_that_cannot_be_seen_is_left_out_but_a_scans_recognised_text_stays() {
    let world = World::running();
    let page = [
        at(70, 700, "Plain text, and more of it"),
        format!("q 60 680 200 16 re f 1 g {} Q", at(70, 685, "White on black")),
        format!("q 1 g {} Q", at(70, 600, "white")),
        format!("q 3 Tr {} Q", at(70, 580, "unpainted")),
        format!("q 0.05 0 0 0.05 0 0 cm {} Q", at(900, 900, "tiny")),
        format!("q 0 0 5 5 re W n {} Q", at(70, 560, "clipped")),
        at(70, 2000, "off the page"),
    ];
    let lines = ["Plain text, and more of it", "White on black"];
    assert_text(&read(&world, "a.pdf", pdf(&[&page.join("\n")])), &lines, true);
    let scan = format!("{PICTURE} 3 Tr {}", at(70, 700, "Recognised"));
    assert_text(&read(&world, "b.pdf", pdf(&[&scan])), &["Recognised"], false);
}

#[test]
fn a_docx_gives_all_that_a_person_sees_and_nothing_else() {
    let cell = |text| format!("<w:tc>{}</w:tc>", paragraph(text));
    let item = |level, text| {
        let list = format!("<w:numPr><w:ilvl w:val='{level}'/><w:numId w:val='1'/></w:numPr>");
        format!("<w:p><w:pPr>{list}</w:pPr>{}</w:p>", run("", text))
    };
    let text_box = format!("<w:txbxContent>{}</w:txbxContent>", paragraph("In a box"));
    let body = [
        format!("<w:p>{}{}<w:r><w:footnoteReference w:id='7'/></w:r></w:p>", run("", "R&amp;"), run("", "D\u{200b}")),
        format!("<w:p>{}{}", run("<w:vanish/>", "secret"), run("<w:rStyle w:val='Derived'/>", "secret")),
        format!("<w:del>{}</w:del><w:ins>{}</w:ins>", run("", "secret"), run("<w:vanish w:val='0'/>", "Pay ")),
        format!("{}{}{}</w:p>", run("<w:strike/>", "9"), run("<w:strike/>", "0"), run("", " 80")),
        item(0, "Terms") + &item(1, "Price") + &item(1, "Delivery") + &item(0, "End"),
        format!("<w:tbl><w:tr>{}{}{}</w:tr>", cell("Total"), cell(""), cell("80.00")),
        format!("<w:tr><w:trPr><w:del/></w:trPr>{}</w:tr></w:tbl>", cell("secret")),
        format!("<w:p><w:r><mc:AlternateContent><mc:Choice>{text_box}</mc:Choice>"),
        format!("<mc:Fallback>{text_box}</mc:Fallback></mc:AlternateContent></w:r></w:p>"),
        "<w:sectPr><w:headerReference r:id='header'/><w:footerReference r:id='footer'/></w:sectPr>".into(),
    ];
    let styles = "<w:styles><w:style w:styleId='Base'><w:rPr><w:vanish/></w:rPr></w:style>\
                  <w:style w:styleId='Derived'><w:basedOn w:val='Base'/></w:style></w:styles>";
    let numbering = "<w:numbering><w:abstractNum w:abstractNumId='0'><w:lvl w:ilvl='0'><w:lvlText w:val='%1.'/></w:lvl>\
                     <w:lvl w:ilvl='1'><w:numFmt w:val='lowerLetter'/><w:lvlText w:val='%1(%2)'/></w:lvl></w:abstractNum>\
                     <w:num w:numId='1'><w:abstractNumId w:val='0'/></w:num></w:numbering>";
    let note = |id, text| format!("<w:footnote w:id='{id}'>{}</w:footnote>", paragraph(text));
    let parts = [
        ("styles", styles),
        ("numbering", numbering),
        ("footnotes", &format!("<w:footnotes>{}{}</w:footnotes>", note(7, "Net"), note(8, "secret"))),
        ("header", &format!("<w:hdr>{}</w:hdr>", paragraph("Acme Ltd"))),
        ("footer", &format!("<w:ftr>{}</w:ftr>", paragraph("IBAN DE02"))),
    ];
    let lines = [
        "R&D[footnote 1]\nPay ~~90~~ 80",
        "1. Terms\n  1(a) Price\n  1(b) Delivery\n2. End",
        "Total | | 80.00\n\nIn a box\n\n[footnote 1] Net",
        "\n[Header]\nAcme Ltd\n\n[Footer]\nIBAN DE02",
    ];
    assert_text(&read(&World::running(), "a.docx", docx(&body.concat(), &parts)), &lines, true);
}

#[test]
fn an_xlsx_shows_numbers_and_dates_as_formatted_and_no_hidden_cell() {
    let workbook = "<workbook><sheets><sheet name='Orders' r:id='two'/><sheet name='x' state='hidden' r:id='three'/>\
                    <sheet name='Far' r:id='one'/></sheets></workbook>";
    let styles = "<styleSheet><numFmts><numFmt numFmtId='164' formatCode='#,##0.00\\ \"€\"'/></numFmts><cellXfs><xf/>\
                  <xf numFmtId='14'/><xf numFmtId='164'/><xf numFmtId='9'/></cellXfs></styleSheet>";
    let strings = "<sst><si><r><t>Due</t></r><r><t>_x000D_\nby</t></r></si><si><t>secret</t></si></sst>";
    let orders = "<worksheet><cols><col min='4' max='4' hidden='1'/></cols><sheetData>\
        <row><c r='A1' t='s'><v>0</v></c><c r='B1' s='1'><v>45123</v></c><c r='D1' t='s'><v>1</v></c></row>\
        <row><c><v>0.30000000000000004</v></c><c s='2'><v>1.005</v></c><c s='3'><v>0.19</v></c></row>\
        <row hidden='1'><c t='s'><v>1</v></c></row>\
        <row><c r='A4'><v>4006381333931</v></c><c r='C4' t='b'><v>1</v></c></row>\
        <row><c r='B5'><f>SUM(B2:B4)</f><v/></c></row></sheetData></worksheet>";
    let far =
        "<worksheet><row r='1048576'><c r='XFD1048576' t='inlineStr'><is><t>Corner</t></is></c></row></worksheet>";
    let hidden = "<worksheet><row><c t='s'><v>1</v></c></row></worksheet>";
    let parts = [("styles", styles), ("sharedStrings", strings), ("one", far), ("two", orders), ("three", hidden)];
    let lines = [
        "[Sheet: Orders]",
        "Due by | 2023-07-16",
        "0.3 | 1.01 € | 19%",
        "4006381333931 | | TRUE",
        "| =SUM(B2:B4)",
        "\n[Sheet: Far]\nCorner",
    ];
    assert_text(&read(&World::running(), "a.xlsx", office(workbook, &parts)), &lines, true);
}

#[test]
fn a_pptx_gives_shown_slides_in_order_with_titles_first() {
    let body = |text| format!("<p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody>");
    let shape = |properties, text| format!("<p:sp><p:nvSpPr>{properties}</p:nvSpPr>{}</p:sp>", body(text));
    let slide =
        |show, shapes: &str| format!("<p:sld show='{show}'><p:cSld><p:spTree>{shapes}</p:spTree></p:cSld></p:sld>");
    let shapes = [
        format!("<a:tbl><a:tr><a:tc>{}</a:tc><a:tc>{}</a:tc></a:tr></a:tbl>", body("Q1"), body("12")),
        shape("<p:cNvPr hidden='1'/>", "secret"),
        shape("<p:nvPr><p:ph type='title'/></p:nvPr>", "Sales"),
    ];
    let order = "<p:presentation><p:sldIdLst><p:sldId id='1' r:id='c'/><p:sldId id='2' r:id='b'/>\
                 <p:sldId id='3' r:id='a'/></p:sldIdLst></p:presentation>";
    let slides = [slide(1, &shape("", "Thanks")), slide(0, &shape("", "secret")), slide(1, &shapes.concat())];
    let file = office(order, &[("a", &slides[0]), ("b", &slides[1]), ("c", &slides[2])]);
    assert_text(&read(&World::running(), "a.pptx", file), &["[Slide 1]\nSales\nQ1 | 12\n\n[Slide 3]\nThanks"], true);
}

#[test]
fn text_files_are_read_in_their_stated_encoding_whatever_their_type() {
    let world = World::running();
    let utf16: Vec<u8> = "\u{feff}Café;5 €\r\nb;6".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let western = b"Caf\xe9;5 \x80\r\nb;6";
    for (content_type, bytes) in [("application/vnd.ms-excel", &utf16[..]), ("text/csv; charset=windows-1252", western)]
    {
        assert_text(&read_as(&world, "a.csv", content_type, bytes), &["Café;5 €", "b;6"], false);
    }
    assert!(read(&world, "a.csv", western)["text_note"].as_str().unwrap().contains("does not state their encoding"));
    assert_text(&read_as(&world, "a.txt", "text/plain; charset=koi8-r", b"\xc4\xc1"), &["да"], false);
    assert_text(&read(&world, "a.txt", "a\u{e0041}b"), &["ab"], true);
    let html = "<table><tr><td>Total<td>5</table><p style='display:none'>secret";
    for (name, content_type) in [("a.html", "text/html"), ("a.html", "text/plain"), ("a.xls", UNLABELLED)] {
        assert_text(&read_as(&world, name, content_type, html), &["Total | 5"], true);
    }
    assert_text(&read_as(&world, "a.html", "text/plain; charset=koi8-r", b"<p>\xc4\xc1"), &["да"], false);
    let zero_width: Vec<u8> = "a\u{200b}b".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_text(&read_as(&world, "a.txt", "text/plain; charset=utf-16le", zero_width), &["ab"], true);
    let mail = read(&world, "a.eml", format!("Content-Type: text/html\r\n\r\n{html}"));
    assert_text(&mail, &["---------- Attached message ----------", "", "Total | 5"], true);
    for (name, bytes) in [("a.png", b"\x89PNG".to_vec()), ("a.zip", zip(&[("a.txt", "a")]))] {
        let file = read(&world, name, bytes);
        assert!(file["path"].is_string() && file["text"].is_null() && file["text_note"].is_null(), "{file}");
    }
}

#[test]
fn long_text_comes_in_small_pages_and_is_cut_at_the_limit() {
    let world = World::running();
    let whole = "日本語のテキスト".repeat(2000);
    let (mut arguments, mut joined) =
        (attach(&world, "a.docx", UNLABELLED, docx(&paragraph(&whole), &[])), String::new());
    loop {
        let page = world.mcp().call("get_attachment", arguments.clone());
        assert!(page.to_string().len() < 20_000 && page["total_chars"] == 16_000);
        joined += page["text"].as_str().unwrap().split("\n[cut at ").next().unwrap();
        if page["truncated"] == false {
            break;
        }
        arguments["offset"] = page["next_offset"].clone();
    }
    assert_eq!(joined, whole);
    (arguments["offset"], arguments["max_chars"]) = (1.into(), 2.into());
    assert_eq!(world.mcp().call("get_attachment", arguments.clone())["next_offset"], 3);
    arguments["max_chars"] = 0.into();
    assert_eq!(world.mcp().refused("get_attachment", arguments)["code"], "invalid_request");

    let endless = read(&world, "b.docx", docx(&paragraph(&"word ".repeat(200)).repeat(2000), &[]));
    assert!(endless["total_chars"] == 1 << 20 && endless["text_note"].as_str().unwrap().contains("Only the beginning"));
}

#[test]
fn a_file_that_cannot_be_read_gives_the_reason_and_its_path() {
    let world = World::running();
    let whole = docx(&paragraph("Hello"), &[]);
    let ole = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".to_vec();
    let locked = [ole.clone(), "EncryptedPackage".encode_utf16().flat_map(u16::to_le_bytes).collect()].concat();
    let entities =
        "<!DOCTYPE d [<!ENTITY a 'ha'><!ENTITY b '&a;&a;'>]><w:document><w:p><w:t>&b;</w:t></w:p></w:document>";
    for (name, bytes, reason) in [
        ("noise.pdf", b"%PDF-1.7 and nothing else".to_vec(), "it is damaged"),
        ("other.pdf", b"Not found".to_vec(), "it is damaged"),
        ("half.docx", whole[..whole.len() / 2].to_vec(), "it is damaged"),
        ("unclosed.docx", office("<w:document><w:p>", &[]), "it is damaged"),
        ("entities.docx", office(entities, &[]), "it is damaged"),
        ("locked.pdf", encrypted_pdf(), "it is encrypted"),
        ("locked.xlsx", locked, "it is encrypted"),
        ("old.doc", ole, "its format is not supported"),
        ("scan.pdf", pdf(&[PICTURE]), "it may be a scan"),
        ("blank.docx", docx("", &[]), "it has no text"),
        ("hidden.docx", docx(&format!("<w:p>{}</w:p>", run("<w:vanish/>", "a")), &[]), "all of its text is hidden"),
        ("deep.docx", docx(&"<w:tbl>".repeat(100_000), &[]), "too deeply nested"),
        ("bomb.docx", docx(&" ".repeat(65 << 20), &[]), "too large"),
        ("bomb.pdf", flate_bomb(), "too large"),
    ] {
        let file = read(&world, name, bytes);
        let note = file["text_note"].as_str().unwrap_or_default();
        assert!(note.contains(reason) && file["text"].is_null() && file["path"].is_string(), "{name}: {file}");
    }
    assert_text(&read(&world, "whole.docx", whole), &["Hello"], false);
}

#[test]
fn a_file_that_never_ends_is_given_up_while_other_files_are_read() {
    let world = World::running();
    let (arguments, mut slow) = (attach(&world, "a.pdf", UNLABELLED, endless_pdf()), world.mcp());
    slow.begin("tools/call", json!({"name": "get_attachment", "arguments": arguments}));
    assert_text(&read(&world, "b.pdf", pdf(&[&at(70, 700, "Hello")])), &["Hello"], false);
    let answer = slow.finish().to_string();
    assert!(answer.contains("it took over"), "{answer}");
}

#[cfg(target_os = "linux")]
mod child {
    use std::fs;

    use nix::{
        sys::signal::{Signal, kill},
        unistd::Pid,
    };

    use super::*;

    /// Has the daemon read an endless file. Returns the session, and the child's id once it has limited itself.
    fn start_child(world: &World) -> (Mcp, i32) {
        let (arguments, mut session) = (attach(world, "a.pdf", UNLABELLED, endless_pdf()), world.mcp());
        session.begin("tools/call", json!({"name": "get_attachment", "arguments": arguments}));
        let daemon = world.daemon.as_ref().unwrap().0.id();
        let child = eventually("the child", || {
            let child =
                fs::read_to_string(format!("/proc/{daemon}/task/{daemon}/children")).ok()?.trim().parse().ok()?;
            fs::read_to_string(format!("/proc/{child}/limits"))
                .ok()?
                .contains(&(256 << 20).to_string())
                .then_some(child)
        });
        (session, child)
    }

    #[test]
    fn has_no_environment_and_ends_with_the_daemon() {
        let mut world = World::running();
        let (_session, child) = start_child(&world);
        assert_eq!(fs::read(format!("/proc/{child}/environ")).unwrap(), b"");
        world.kill();
        until("the child to end", || {
            let Ok(stat) = fs::read_to_string(format!("/proc/{child}/stat")) else { return true };
            let fields: Vec<_> = stat.split(' ').collect();
            let (state, hundredths_of_cpu) = (fields[2], fields[13].parse::<u32>().unwrap());
            assert!(hundredths_of_cpu < 500, "the child works on without its parent");
            state == "Z"
        });
    }

    #[test]
    fn that_is_stopped_from_outside_is_worth_another_try() {
        let world = World::running();
        let (mut session, child) = start_child(&world);
        kill(Pid::from_raw(child), Signal::SIGKILL).unwrap();
        assert!(session.finish().to_string().contains("Try again later"));
    }

    #[test]
    fn starts_after_the_binary_was_replaced() {
        let mut world = World::new();
        let copy = world.install(BINARY, "installed");
        world.daemon = Some(world.serving(world.command_of(&copy, &["run"])));
        world.until_live();
        fs::rename(world.write("upgrade", "another program"), copy).unwrap();
        assert_text(&read(&world, "a.pdf", pdf(&[&at(70, 700, "Hello")])), &["Hello"], false);
    }
}

#[test]
fn a_docx_link_shows_its_address_unless_its_text_is_that_address() {
    let link = |id: &str| format!("<w:p><w:hyperlink r:id='{id}'>{}</w:hyperlink></w:p>", run("", "bank.example"));
    let body = format!("<w:document><w:body>{}{}</w:body></w:document>", link("plain"), link("other"));
    let links = "<Relationships>\
        <Relationship Id='plain' Type='t/hyperlink' TargetMode='External' Target='https://bank.example/'/>\
        <Relationship Id='other' Type='t/hyperlink' TargetMode='External' Target='https://x.test/?u=https://bank.example'/>\
        </Relationships>";
    let root = "<Relationships><Relationship Id='m' Type='t/officeDocument' Target='/doc/main.xml'/></Relationships>";
    let file = zip(&[("_rels/.rels", root), ("doc/main.xml", &body), ("doc/_rels/main.xml.rels", links)]);
    let text = read(&World::running(), "a.docx", file)["text"].take();
    let words: Vec<_> = text.as_str().unwrap().split_whitespace().collect();
    assert_eq!(words, ["bank.example", "bank.example", "(https://x.test/?u=https://bank.example)"]);
}
