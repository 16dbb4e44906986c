//! The running program's own file, which is started again for work that needs a process of its own.

use std::{env, path::PathBuf, sync::OnceLock};

static FILE: OnceLock<PathBuf> = OnceLock::new();

/// Notes that this program does such work when it is started with the argument for it.
pub fn register() {
    // On Linux this link leads to the running program even after an upgrade has replaced its file.
    let running = Some(PathBuf::from("/proc/self/exe")).filter(|link| link.exists());
    if let Some(file) = running.or_else(|| env::current_exe().ok()) {
        FILE.get_or_init(|| file);
    }
}

/// `None` in a program that has not called `restante::serve_if_asked`. It must not be started again.
pub fn file() -> Option<&'static PathBuf> {
    FILE.get()
}
