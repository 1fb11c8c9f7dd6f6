fn main() {
    // The folder is embedded by a macro, which cargo cannot see into.
    println!("cargo::rerun-if-changed=scenarios");
}
