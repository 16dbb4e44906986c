//! Builds the smallest PDF and Office files that show what a test is about.

use std::io::{Cursor, Write};

use zip::{ZipWriter, write::SimpleFileOptions};

/// Drawing instructions for a grey picture that covers the page.
pub const PICTURE: &str = "q 612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 80> EI Q";

/// Drawing instructions for a line of text.
pub fn at(x: i32, y: i32, text: &str) -> String {
    format!("BT /F 12 Tf {x} {y} Td ({text}) Tj ET ")
}

/// A PDF with the given drawing instructions for each page.
pub fn pdf(pages: &[&str]) -> Vec<u8> {
    assemble(&pages.iter().map(|page| stream("", page)).collect::<Vec<_>>(), &[], "")
}

/// A PDF whose password is not the empty one.
pub fn encrypted_pdf() -> Vec<u8> {
    let hash = "ab".repeat(32);
    let lock = format!("<< /Filter /Standard /V 1 /R 2 /P -4 /O <{hash}> /U <{hash}> >>");
    assemble(&[stream("", "")], &[lock], "/Encrypt 3 0 R /ID [<00> <00>]")
}

/// A page that draws a form, which draws the next form ten times, and so on: 10^12 forms in all.
pub fn endless_pdf() -> Vec<u8> {
    let form = |next: usize| {
        let entries = format!("/Subtype /Form /BBox [0 0 9 9] /Resources << /XObject << /X {next} 0 R >> >>");
        stream(&entries, &"/X Do ".repeat(if next < 16 { 10 } else { 0 }))
    };
    assemble(&[stream("", "/X Do")], &(4..=16).map(form).collect::<Vec<_>>(), "")
}

/// A page whose instructions unpack to over 500 MiB of spaces.
pub fn flate_bomb() -> Vec<u8> {
    // Run-length decoding makes 128 spaces of each pair of bytes.
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("a", SimpleFileOptions::default()).unwrap();
    archive.write_all(&b"\x81 ".repeat(4 << 20)).unwrap();
    let mut deflated = b"\x78\x9c".to_vec();
    std::io::copy(&mut archive.finish_into_readable().unwrap().by_index_raw(0).unwrap(), &mut deflated).unwrap();
    assemble(&[stream("/Filter [/ASCIIHexDecode /FlateDecode /RunLengthDecode]", &hex::encode(deflated))], &[], "")
}

fn stream(entries: &str, data: &str) -> String {
    format!("<< {entries} /Length {} >>\nstream\n{data}\nendstream", data.len())
}

/// `extra` objects are numbered from 3, and each page knows the first of them as the form `/X`.
fn assemble(contents: &[String], extra: &[String], trailer: &str) -> Vec<u8> {
    let first_page = 3 + extra.len();
    let kids: String = (0..contents.len()).map(|page| format!("{} 0 R ", first_page + 2 * page)).collect();
    let resources = "/Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> /XObject << /X 3 0 R >>";
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} /MediaBox [0 0 612 792] >>", contents.len()),
    ];
    objects.extend_from_slice(extra);
    for content in contents {
        let next = objects.len() + 2;
        objects.push(format!("<< /Type /Page /Parent 2 0 R /Resources << {resources} >> /Contents {next} 0 R >>"));
        objects.push(content.clone());
    }
    let size = objects.len() + 1;
    let (mut file, mut table) = ("%PDF-1.4\n".to_owned(), format!("xref\n0 {size}\n0000000000 65535 f \n"));
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!("{file}{table}trailer\n<< /Size {size} /Root 1 0 R {trailer} >>\nstartxref\n{}\n%%EOF\n", file.len()).into()
}

pub fn zip(entries: &[(impl AsRef<str>, &str)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in entries {
        archive.start_file(name.as_ref(), SimpleFileOptions::default().compression_level(Some(1))).unwrap();
        archive.write_all(contents.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// An Office file. The name of each of `parts` is also the id and the kind of the main part's link to it.
pub fn office(main: &str, parts: &[(&str, &str)]) -> Vec<u8> {
    let link =
        |name: &str, target: &str| format!("<Relationship Id='{name}' Type='types/{name}' Target='{target}.xml'/>");
    let links: String = parts.iter().map(|(name, _)| link(name, name)).collect();
    let links = format!("<Relationships>{links}</Relationships>");
    let root = format!("<Relationships>{}</Relationships>", link("officeDocument", "/doc/main"));
    let mut entries = vec![
        ("_rels/.rels".to_owned(), root.as_str()),
        ("doc/main.xml".to_owned(), main),
        ("doc/_rels/main.xml.rels".to_owned(), links.as_str()),
    ];
    entries.extend(parts.iter().map(|(name, xml)| (format!("doc/{name}.xml"), *xml)));
    zip(&entries)
}

pub fn docx(body: &str, parts: &[(&str, &str)]) -> Vec<u8> {
    office(&format!("<w:document><w:body>{body}</w:body></w:document>"), parts)
}

pub fn run(properties: &str, text: &str) -> String {
    format!("<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>")
}

pub fn paragraph(text: &str) -> String {
    format!("<w:p>{}</w:p>", run("", text))
}
