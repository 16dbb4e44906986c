//! Reads XML one element at a time, so that a long sheet never has to fit in memory as a tree.
//!
//! Names are compared without their namespace. That also covers the "strict" variant of the Office formats.

use std::io::BufRead;

use quick_xml::{
    Reader, XmlVersion,
    escape::unescape,
    events::{BytesStart, Event},
};

use crate::extract::{Problem, output::Stop};

/// The readers recurse into elements, so this bounds their stack.
const MAX_DEPTH: usize = 200;

#[derive(Default)]
pub struct Element {
    pub name: String,
    /// Under their full names, such as `w:val`.
    attributes: Vec<(String, String)>,
    pub children: Vec<Element>,
    pub text: String,
}

impl Element {
    fn new(tag: &BytesStart) -> Result<Element, Problem> {
        let mut attributes = Vec::new();
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(|_| Problem::Damaged)?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(|_| Problem::Damaged)?;
            attributes.push((attribute.key.0.to_owned(), value.into_owned()));
        }
        Ok(Element { name: tag.local_name().as_ref().to_owned(), attributes, ..Element::default() })
    }

    pub fn get(&self, attribute: &str) -> Option<&str> {
        let found = self.attributes.iter().find(|(name, _)| name.rsplit(':').next() == Some(attribute));
        found.map(|(_, value)| value.as_str())
    }

    pub fn number(&self, attribute: &str) -> Option<usize> {
        self.get(attribute)?.parse().ok()
    }

    /// Whether a switch such as `<w:vanish/>` is on. It is, unless its `val` says otherwise.
    pub fn is_on(&self) -> bool {
        self.flag("val") != Some(false)
    }

    pub fn flag(&self, attribute: &str) -> Option<bool> {
        self.get(attribute).map(|value| matches!(value, "1" | "true" | "on"))
    }

    /// The id of the link to another part: `r:id`, as opposed to a plain `id`.
    pub fn link_id(&self) -> Option<&str> {
        self.attributes.iter().find(|(name, _)| name.ends_with(":id")).map(|(_, value)| value.as_str())
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Element> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// The first child with the first name, then its first child with the second name, and so on.
    pub fn at(&self, path: &[&str]) -> Option<&Element> {
        path.iter().try_fold(self, |parent, name| parent.children.iter().find(|child| child.name == *name))
    }

    /// The `val` attribute of the element at `path`, which is how Word states most properties.
    pub fn value(&self, path: &[&str]) -> Option<&str> {
        self.at(path)?.get("val")
    }

    /// The outermost elements of this name, at any depth.
    pub fn find_all<'a>(&'a self, name: &str) -> Vec<&'a Element> {
        let within = |child: &'a Element| if child.name == name { vec![child] } else { child.find_all(name) };
        self.children.iter().flat_map(within).collect()
    }

    /// Whether any run of text lies inside.
    pub fn has_text(&self) -> bool {
        let is_text = matches!(self.name.as_str(), "t" | "delText") && !self.text.trim().is_empty();
        is_text || self.children.iter().any(Element::has_text)
    }
}

pub fn root_name(source: impl BufRead) -> Result<String, Problem> {
    let (mut reader, mut buffer) = (Reader::from_reader(source), Vec::new());
    loop {
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(tag) | Event::Empty(tag)) => return Ok(tag.local_name().as_ref().to_owned()),
            Ok(Event::Eof) | Err(_) => return Err(Problem::Damaged),
            Ok(_) => buffer.clear(),
        }
    }
}

/// Calls `visit` with each outermost element that has one of `names`.
pub fn each(
    source: impl BufRead,
    names: &[&str],
    mut visit: impl FnMut(Element) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let (mut reader, mut buffer) = (Reader::from_reader(source), Vec::new());
    reader.config_mut().expand_empty_elements = true;
    let (mut open, mut depth) = (Vec::<Element>::new(), 0);
    loop {
        buffer.clear();
        match (reader.read_event_into(&mut buffer).map_err(|_| Problem::Damaged)?, open.last_mut()) {
            (Event::Start(_), _) if depth == MAX_DEPTH => return Err(Problem::TooLarge.into()),
            (Event::Start(tag), parent) => {
                depth += 1;
                if parent.is_some() || names.contains(&tag.local_name().as_ref()) {
                    open.push(Element::new(&tag)?);
                }
            }
            (Event::End(_), _) => {
                depth -= 1;
                match (open.pop(), open.last_mut()) {
                    (Some(element), Some(parent)) => parent.children.push(element),
                    (Some(element), None) => visit(element)?,
                    (None, _) => {}
                }
            }
            (Event::Text(text), Some(parent)) => parent.text.push_str(&text),
            (Event::CData(text), Some(parent)) => parent.text.push_str(&text),
            // Only XML's own entities are known, so a file cannot define one that expands without end.
            (Event::GeneralRef(name), Some(parent)) => {
                parent.text.push_str(&unescape(&format!("&{};", &*name)).map_err(|_| Problem::Damaged)?);
            }
            (Event::Eof, _) => return if depth == 0 { Ok(()) } else { Err(Problem::Damaged.into()) },
            _ => {}
        }
    }
}
