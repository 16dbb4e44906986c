//! The commands that read and send mail, and `call`.

pub mod call;
pub mod read;
pub mod send;
