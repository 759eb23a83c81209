//! Packs the program's relocations where the C library can read them. Every khabot process loads
//! that table, which is over a megabyte otherwise.

use std::env::var;
use std::process::Command;

fn main() {
    let library = Command::new("getconf").arg("GNU_LIBC_VERSION").output().map(|said| said.stdout);
    let library = String::from_utf8(library.unwrap_or_default()).unwrap_or_default();
    let minor = library.trim().strip_prefix("glibc 2.").and_then(|minor| minor.parse().ok());
    if var("HOST") == var("TARGET") && minor >= Some(36) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
