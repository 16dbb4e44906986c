//! Reads the files and the body that Outlook packs into `winmail.dat` (TNEF, specified in MS-OXTNEF).

use super::encoding;
use super::mime::MAX_PARTS;

const SIGNATURE: u32 = 0x223e_9f78;

/// The ids of TNEF attributes.
mod attribute {
    pub const BODY: u16 = 0x800c;
    pub const FILE_DATA: u16 = 0x800f;
    pub const FILE_SHORT_NAME: u16 = 0x8010;
    pub const FILE_START: u16 = 0x9002;
    pub const MESSAGE_PROPERTIES: u16 = 0x9003;
    pub const FILE_PROPERTIES: u16 = 0x9005;
    pub const CODE_PAGE: u16 = 0x9007;
}

/// The ids and types of MAPI properties.
mod property {
    pub const BODY: u16 = 0x1000;
    pub const RTF_BODY: u16 = 0x1009;
    pub const HTML_BODY: u16 = 0x1013;
    pub const FILE_DATA: u16 = 0x3701;
    pub const FILE_LONG_NAME: u16 = 0x3707;
    /// Ids from here on are followed by a name.
    pub const FIRST_NAMED: u16 = 0x8000;

    pub const OBJECT: u16 = 0x000d;
    pub const STRING: u16 = 0x001e;
    pub const UTF16_STRING: u16 = 0x001f;
    pub const BINARY: u16 = 0x0102;
    pub const MULTIPLE: u16 = 0x1000;
}

#[derive(Default)]
pub struct Archive<'a> {
    pub files: Vec<File<'a>>,
    pub plain_body: Option<String>,
    pub html_body: Option<String>,
    /// There is a body in Outlook's compressed RTF, which we do not read.
    pub has_rtf_body: bool,
    charset: Option<String>,
}

#[derive(Default)]
pub struct File<'a> {
    pub name: Option<String>,
    pub bytes: &'a [u8],
}

/// Reads as much of an archive as is intact. `None` if `bytes` are not TNEF.
pub fn open(bytes: &[u8]) -> Option<Archive<'_>> {
    let mut reader = Reader(bytes);
    reader.u32().filter(|&signature| signature == SIGNATURE)?;
    let _key = reader.u16()?;
    let mut archive = Archive::default();
    while let Some((id, value)) = reader.attribute().filter(|_| archive.files.len() <= MAX_PARTS) {
        archive.add_attribute(id, value);
    }
    archive.files.retain(|file| !file.bytes.is_empty());
    Some(archive)
}

impl<'a> Archive<'a> {
    fn add_attribute(&mut self, id: u16, value: &'a [u8]) {
        let string = |id| Property { id, kind: property::STRING, value };
        match id {
            attribute::CODE_PAGE => self.charset = Reader(value).u32().map(|page| format!("cp{page}")),
            attribute::FILE_START => self.files.push(File::default()),
            attribute::FILE_DATA => self.add_property(string(property::FILE_DATA)),
            attribute::FILE_SHORT_NAME if self.files.last().is_some_and(|file| file.name.is_none()) => {
                self.add_property(string(property::FILE_LONG_NAME));
            }
            attribute::BODY => self.add_property(string(property::BODY)),
            attribute::MESSAGE_PROPERTIES | attribute::FILE_PROPERTIES => {
                let mut reader = Reader(value);
                let _count = reader.u32();
                while let Some(property) = reader.property() {
                    self.add_property(property);
                }
            }
            _ => {}
        }
    }

    fn add_property(&mut self, Property { id, kind, value }: Property<'a>) {
        let charset = match kind {
            property::UTF16_STRING => Some("utf-16le"),
            // The HTML has its own charset, which is rarely the archive's.
            property::BINARY => super::body::meta_charset(value).or(self.charset.as_deref()),
            _ => self.charset.as_deref(),
        };
        let text = || Some(encoding::text(value, charset).trim_end_matches('\0').to_owned());
        match (id, self.files.last_mut()) {
            (property::BODY, _) => self.plain_body = text(),
            (property::HTML_BODY, _) => self.html_body = text(),
            (property::RTF_BODY, _) => self.has_rtf_body = true,
            (property::FILE_LONG_NAME, Some(file)) => file.name = text(),
            // An embedded object starts with the GUID of its interface.
            (property::FILE_DATA, Some(file)) if kind == property::OBJECT => {
                file.bytes = value.get(16..).unwrap_or_default()
            }
            (property::FILE_DATA, Some(file)) => file.bytes = value,
            _ => {}
        }
    }
}

struct Property<'a> {
    id: u16,
    kind: u16,
    /// The last value, if the property has several.
    value: &'a [u8],
}

/// The bytes that are still to be read. Each method returns `None` if they end too early.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn attribute(&mut self) -> Option<(u16, &'a [u8])> {
        let (_level, id, _kind, length) = (self.take(1)?, self.u16()?, self.u16()?, self.u32()?);
        let (value, _checksum) = (self.take(length as usize)?, self.u16()?);
        Some((id, value))
    }

    fn property(&mut self) -> Option<Property<'a>> {
        let (kind, id) = (self.u16()?, self.u16()?);
        if id >= property::FIRST_NAMED {
            let (_guid, has_text_name) = (self.take(16)?, self.u32()? != 0);
            let _name = if has_text_name { self.sized()? } else { self.take(4)? };
        }
        let size = match kind & !property::MULTIPLE {
            property::OBJECT | property::STRING | property::UTF16_STRING | property::BINARY => None,
            // Doubles, currency, 64-bit integers and times.
            0x0005..=0x0007 | 0x0014 | 0x0040 => Some(8),
            // GUIDs.
            0x0048 => Some(16),
            _ => Some(4),
        };
        let count = if size.is_none() || kind & property::MULTIPLE != 0 { self.u32()? } else { 1 };
        let mut value = &[][..];
        for _ in 0..count {
            value = match size {
                Some(size) => self.take(size)?,
                None => self.sized()?,
            };
        }
        Some(Property { id, kind, value })
    }

    /// A value that follows its length, and is padded to a multiple of four bytes.
    fn sized(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()? as usize;
        let value = self.take(length)?;
        let _padding = self.take(length.next_multiple_of(4) - length);
        Some(value)
    }

    fn u16(&mut self) -> Option<u16> {
        Some(u16::from_le_bytes(self.take(2)?.try_into().ok()?))
    }

    fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.take(4)?.try_into().ok()?))
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }
}
