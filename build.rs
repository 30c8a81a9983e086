fn main() {
    // `sqlx::migrate!` embeds this folder, and the compiler can't see a new file in it.
    println!("cargo:rerun-if-changed=migrations");
    // Queries are checked against the descriptions in `.sqlx`, whatever DATABASE_URL holds. Only
    // `scripts/describe-sql`, which writes them, uses a database.
    println!("cargo:rerun-if-env-changed=DESCRIBE_SQL_WITH");
    match std::env::var("DESCRIBE_SQL_WITH") {
        Ok(url) => println!("cargo:rustc-env=SQLX_OFFLINE=false\ncargo:rustc-env=DATABASE_URL={url}"),
        Err(_) => println!("cargo:rustc-env=SQLX_OFFLINE=true"),
    }
}
