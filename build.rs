//! Link options that keep each khabot process small.

use std::env::var;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

const ORDER: &str = "link-order.txt";

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed={ORDER}");
    let Some(glibc) = glibc_minor().filter(|_| var("HOST") == var("TARGET")) else { return Ok(()) };
    // Every process loads the table of relocations, which is over a megabyte unless it is packed.
    if glibc >= 36 {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    if var("PROFILE").as_deref() == Ok("release") {
        let script = Path::new(&var("OUT_DIR").unwrap_or_default()).join("order.ld");
        std::fs::write(&script, ordering_script(&std::fs::read_to_string(ORDER)?))?;
        if can_link_with(&script) {
            println!("cargo::rustc-link-arg-bins=-T{}", script.display());
        }
    }
    Ok(())
}

fn glibc_minor() -> Option<u32> {
    let said = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    str::from_utf8(&said).ok()?.trim().strip_prefix("glibc 2.")?.parse().ok()
}

/// mold and gold cannot read such a script, so the linker is tried on an empty program.
fn can_link_with(script: &Path) -> bool {
    let flags = var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let source = script.with_extension("rs");
    let mut rustc = Command::new(var("RUSTC").unwrap_or_default());
    rustc.args(flags.split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg=-T{}", script.display()));
    rustc.arg(&source).arg("-o").arg(script.with_extension("probe"));
    std::fs::write(source, "fn main() {}").is_ok()
        && rustc.output().is_ok_and(|done| done.status.success())
}

/// Puts the functions that usually run side by side. The system loads 64 KiB around each one, so
/// scattered over the program they bring most of it into memory.
fn ordering_script(order: &str) -> String {
    let mut script = String::from("SECTIONS { .text.usual : {\n");
    for name in order.lines().filter(|line| line.starts_with('_')) {
        _ = writeln!(script, "*(.text.{name}* .text.unlikely.{name}*)");
    }
    script + "} } INSERT BEFORE .text;\n"
}
