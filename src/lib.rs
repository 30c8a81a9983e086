pub mod parity;
pub mod plan;
pub mod report;
pub mod rules;
pub mod value;
