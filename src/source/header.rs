//! The few fields of the member `tfplan` that the JSON lacks. Terraform and OpenTofu number them alike.

use prost::Message;

use super::Unreadable;

const FORMAT: u64 = 3;

#[derive(Message)]
pub struct Header {
    #[prost(uint64, tag = "1")]
    format: u64,
    #[prost(message, optional, tag = "13")]
    pub backend: Option<Backend>,
    #[prost(string, tag = "21")]
    pub timestamp: String,
}

#[derive(Message)]
pub struct Backend {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(message, optional, tag = "2")]
    pub settings: Option<Packed>,
    #[prost(string, tag = "3")]
    pub workspace: String,
}

#[derive(Message)]
pub struct Packed {
    #[prost(bytes = "vec", tag = "1")]
    pub message_pack: Vec<u8>,
}

pub fn decode(bytes: &[u8]) -> Result<Header, Unreadable> {
    Header::decode(bytes).ok().filter(|header| header.format == FORMAT).ok_or(Unreadable::Format)
}
