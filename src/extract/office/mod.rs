//! The text of docx, xlsx and pptx files. Each is a zip archive of XML parts that refer to one another.

mod cell;
mod docx;
mod lists;
mod package;
mod pptx;
mod styles;
mod xlsx;
mod xml;

use package::Package;

use super::{
    Problem,
    output::{Output, Stop},
};

pub fn read(file: Vec<u8>, output: &mut Output) -> Result<(), Stop> {
    let package = Package::open(&file)?;
    let links = package.links("")?;
    let main = links.of_kind("officeDocument").ok_or(Problem::Unsupported)?;
    if main.ends_with(".bin") {
        return Err(Problem::Unsupported.into());
    }
    match package.root_name(main)?.as_str() {
        "document" => docx::read(&package, main, output),
        "workbook" => xlsx::read(&package, main, output),
        "presentation" => pptx::read(&package, main, output),
        _ => Err(Problem::Unsupported.into()),
    }
}
