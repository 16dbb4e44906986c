//! Has glibc give large blocks back. Left alone, it keeps the largest that each thread has ever freed, and a backlog
//! of large mail then holds several times the memory that is in use.

use std::{env, os::unix::process::CommandExt, process::Command};

/// With these set, glibc no longer raises them to the size of the blocks that it sees.
const THRESHOLDS: [(&str, &str); 2] = [("MALLOC_MMAP_THRESHOLD_", "524288"), ("MALLOC_TRIM_THRESHOLD_", "2097152")];
/// glibc removes its own variables for a program that has capabilities, which must not start again for ever.
const RESTARTED: &str = "RESTANTE_ALLOCATOR_SET";

/// glibc reads its settings only at the start, so this starts the program again, in the same process. If that fails,
/// we go on as we are.
pub fn return_large_blocks() {
    let is_glibc = cfg!(all(target_os = "linux", target_env = "gnu"));
    let is_set = THRESHOLDS.iter().map(|(name, _)| name).chain([&RESTARTED]).any(|name| env::var_os(name).is_some());
    let mut arguments = env::args_os();
    if is_glibc
        && !is_set
        && let (Ok(program), Some(name)) = (env::current_exe(), arguments.next())
    {
        let _ = Command::new(program).arg0(name).args(arguments).envs(THRESHOLDS).env(RESTARTED, "1").exec();
    }
}
