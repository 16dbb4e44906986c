//! The zip archive of an Office file: its parts, and the links between them.

use std::{
    collections::{BTreeMap, HashMap},
    io::{BufRead, BufReader, Cursor, Read},
};

use percent_encoding::percent_decode_str;
use zip::{ZipArchive, result::ZipError};

use super::xml::{self, Element};
use crate::extract::{Problem, output::Stop};

/// No more than this is unpacked of one part, whatever size the archive states.
const MAX_PART_BYTES: u64 = 64 << 20;

pub struct Package<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    /// The position of each part, under its name in lower case.
    parts: HashMap<String, usize>,
}

/// The links from one part, by id.
#[derive(Clone)]
pub struct Links(BTreeMap<String, Link>);

#[derive(Clone)]
struct Link {
    /// The last word of its type, such as `styles`.
    kind: String,
    /// A part's name, or a web address.
    target: String,
}

impl Links {
    pub fn of_kind(&self, kind: &str) -> Option<&str> {
        self.0.values().find(|link| link.kind == kind).map(|link| link.target.as_str())
    }

    pub fn by_id(&self, id: Option<&str>) -> Option<&str> {
        Some(&self.0.get(id?)?.target)
    }
}

impl<'a> Package<'a> {
    pub fn open(file: &'a [u8]) -> Result<Package<'a>, Problem> {
        let archive = ZipArchive::new(Cursor::new(file)).map_err(|_| Problem::Damaged)?;
        let names = archive.file_names_raw().map(|name| key(&String::from_utf8_lossy(name)));
        Ok(Package { parts: names.zip(0..).collect(), archive })
    }

    /// Calls `visit` with each outermost element of `part` that has one of `names`.
    pub fn each(&self, part: &str, names: &[&str], visit: impl FnMut(Element) -> Result<(), Stop>) -> Result<(), Stop> {
        self.unpack(part, |source| xml::each(source, names, visit))
    }

    /// The elements that `each` would visit, as the children of one element. It has none if `part` is `None`.
    pub fn collect(&self, part: Option<&str>, names: &[&str]) -> Result<Element, Stop> {
        let mut all = Element::default();
        if let Some(part) = part.filter(|part| self.parts.contains_key(&key(part))) {
            self.each(part, names, |element| {
                all.children.push(element);
                Ok(())
            })?;
        }
        Ok(all)
    }

    pub fn root_name(&self, part: &str) -> Result<String, Stop> {
        self.unpack(part, |source| Ok(xml::root_name(source)?))
    }

    /// The links from `part`, or from the package itself if `part` is empty.
    pub fn links(&self, part: &str) -> Result<Links, Stop> {
        let (folder, name) = part.rsplit_once('/').unwrap_or(("", part));
        let listed = self.collect(Some(&resolve(folder, &format!("_rels/{name}.rels"))), &["Relationship"])?;
        let link = |element: &Element| {
            let (kind, target) = (element.get("Type")?.rsplit('/').next()?.to_owned(), element.get("Target")?);
            let is_external = element.get("TargetMode") == Some("External");
            let target = if is_external { target.to_owned() } else { resolve(folder, target) };
            Some((element.get("Id")?.to_owned(), Link { kind, target }))
        };
        Ok(Links(listed.children.iter().filter_map(link).collect()))
    }

    fn unpack<T>(&self, part: &str, read: impl FnOnce(&mut dyn BufRead) -> Result<T, Stop>) -> Result<T, Stop> {
        // A clone shares the file and its directory, and lets one part be read while another is open.
        let mut archive = self.archive.clone();
        let entry =
            archive.by_index(*self.parts.get(&key(part)).ok_or(Problem::Damaged)?).map_err(|error| match error {
                ZipError::UnsupportedArchive(ZipError::PASSWORD_REQUIRED) => Problem::Encrypted,
                _ => Problem::Damaged,
            })?;
        let mut source = BufReader::new(entry.take(MAX_PART_BYTES));
        let result = read(&mut source);
        if source.get_ref().limit() == 0 { Err(Problem::TooLarge.into()) } else { result }
    }
}

/// Part names are URLs that ignore case.
fn key(name: &str) -> String {
    percent_decode_str(name).decode_utf8_lossy().replace('\\', "/").to_lowercase()
}

fn resolve(folder: &str, target: &str) -> String {
    let base = if target.starts_with('/') { "" } else { folder };
    let mut path = Vec::new();
    for segment in base.split('/').chain(target.split('/')) {
        match segment {
            "" | "." => {}
            ".." => drop(path.pop()),
            _ => path.push(segment),
        }
    }
    path.join("/")
}
