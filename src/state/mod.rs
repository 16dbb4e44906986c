//! The life of a delivery and of a send, as pure functions from a state and an event to the next state.
//!
//! The store writes only what these functions return. They do no I/O and read no clock.

pub mod delivery;
pub mod reasons;
pub mod reply;
pub mod send;
#[cfg(test)]
mod tests;

/// The event makes no sense in the present state, for example because someone else has decided first.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the item's state has changed, so that is no longer possible")]
pub struct InvalidTransition;
