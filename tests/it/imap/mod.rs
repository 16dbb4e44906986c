//! The IMAP provider, through the real binary: against a scripted server, and against Dovecot in the ignored tests.

mod login;
pub mod rig;
mod scripted;
mod senders;
mod sending;
mod storm;
mod sync;
