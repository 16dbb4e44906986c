//! Notifies the owner of pending items and problems, once each, and takes their decisions by mail.
//!
//! `alert` serves the desktop and a command. `mailer` runs all that goes by mail: it reads the owner's answers
//! (`answers`), mails each draft, hand-over and unanswered question (`item`, `unanswered`), reports failures of the
//! owner's own mail (`own_mail`), and sums up the rest (`digest`).

mod alert;
mod answers;
mod digest;
mod item;
mod mailer;
mod overview;
mod own_mail;
mod post;
mod unanswered;

pub use alert::alert_owner;
pub use mailer::mail_owner;
