//! The commands that import mail from files and export it to files.

pub mod export;
pub mod import;
pub mod mailfile;
pub mod mbox;
