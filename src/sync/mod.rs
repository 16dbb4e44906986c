//! Keeps the mirror complete. Listing finds all mail; a hint from the provider only makes that quicker.
//!
//! This module knows no vendor. How changes are found is the inbox's business, and its checkpoint is opaque here.

mod account;
mod changes;
mod context;
mod fetcher;
mod hints;
mod lister;
#[cfg(test)]
mod tests;

pub use context::Syncer;
