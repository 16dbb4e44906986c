//! The keys of one-time links. They are kept in memory only, so a restart ends them all.

use std::time::Duration;

use parking_lot::Mutex;

use super::sessions::Access;
use crate::{secrets::Secret, time::Time};

/// Long enough to set up an SSH tunnel, or to get the link onto a phone.
const LIFE: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Links(Mutex<Vec<Unused>>);

struct Unused {
    key: Secret,
    access: Access,
    /// By the wall clock, which also runs while the machine sleeps.
    expires_at: Time,
}

impl Links {
    /// Returns a new key and the time at which it expires.
    pub fn issue(&self, access: Access) -> (Secret, Time) {
        let (key, expires_at) = (Secret::generate(""), Time::now() + LIFE);
        self.0.lock().push(Unused { key: key.clone(), access, expires_at });
        (key, expires_at)
    }

    /// Uses up a key. Returns `None` if it is unknown, used or expired.
    pub fn redeem(&self, offered: &str, now: Time) -> Option<Access> {
        let mut links = self.0.lock();
        links.retain(|link| link.expires_at > now);
        links.extract_if(.., |link| link.key.is(offered)).next().map(|link| link.access)
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_works_once_and_only_until_it_expires() {
        let links = Links::default();
        let (key, _) = links.issue(Access::default());
        assert!(links.redeem(key.expose(), Time::now()).is_some());
        assert!(links.redeem(key.expose(), Time::now()).is_none());

        let (key, expires_at) = links.issue(Access::default());
        assert!(links.redeem(key.expose(), expires_at).is_none());
    }
}
