//! Link options that make the binary start sooner and keep less of it resident.

use std::{env, process::Command};

/// The first glibc that can read packed relocations.
const FIRST_GLIBC: (u32, u32) = (2, 36);
const LAYOUT: &str = "layout/order.ld";

fn main() {
    println!("cargo::rerun-if-changed={LAYOUT}");
    let is_native = variable("TARGET") == variable("HOST");
    if is_native && glibc_version() >= Some(FIRST_GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    if variable("PROFILE") == "release" && variable("CARGO_CFG_TARGET_OS") == "linux" && has_default_linker() {
        println!("cargo::rustc-link-arg-bins=-T{}/{LAYOUT}", variable("CARGO_MANIFEST_DIR"));
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// GNU ld and LLD can read the layout. mold and gold cannot.
fn has_default_linker() -> bool {
    let (flags, driver) = (variable("CARGO_ENCODED_RUSTFLAGS"), variable("RUSTC_LINKER"));
    !flags.contains("link") && (driver.is_empty() || driver.ends_with("gcc"))
}

fn glibc_version() -> Option<(u32, u32)> {
    let output = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let (major, minor) = output.trim().strip_prefix("glibc ")?.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}
