fn main() {
    // `sqlx::migrate!` embeds this folder, and the compiler can't see a new file in it.
    println!("cargo:rerun-if-changed=migrations");
}
