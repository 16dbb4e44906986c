//! A local-first mailbox daemon for AI agents.
