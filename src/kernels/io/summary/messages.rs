//! The messages that TensorBoard reads, as they are on the wire. As in `millrace_proto`, a
//! sub-message that is only passed on is declared as bytes.

use millrace_proto::{Bytes, TensorProto};
use millrace_tensor::{Result, try_vec};
use prost::Message;

/// Encodes a message, or fails if there is no memory for it.
pub(super) fn encode(message: &impl Message) -> Result<Bytes> {
    let mut encoded = try_vec(message.encoded_len())?;
    // A vector never runs out of room.
    _ = message.encode(&mut encoded);
    Ok(encoded.into())
}

#[derive(Message)]
pub(super) struct Event {
    #[prost(double, tag = "1")]
    pub wall_time: f64,
    #[prost(int64, tag = "2")]
    pub step: i64,
    #[prost(string, optional, tag = "3")]
    pub file_version: Option<String>,
    #[prost(bytes = "bytes", optional, tag = "4")]
    pub graph_def: Option<Bytes>,
    #[prost(message, optional, tag = "5")]
    pub summary: Option<Summary>,
    #[prost(message, optional, tag = "10")]
    pub source_metadata: Option<SourceMetadata>,
}

#[derive(Message)]
pub(super) struct SourceMetadata {
    #[prost(string, tag = "1")]
    pub writer: String,
}

#[derive(Message)]
pub(super) struct Summary {
    /// Each an encoded [`Value`].
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub values: Vec<Bytes>,
}

#[derive(Message)]
pub(super) struct Value {
    #[prost(bytes = "bytes", tag = "1")]
    pub tag: Bytes,
    #[prost(float, optional, tag = "2")]
    pub simple_value: Option<f32>,
    #[prost(message, optional, tag = "4")]
    pub image: Option<Image>,
    #[prost(message, optional, tag = "5")]
    pub histogram: Option<Histogram>,
    #[prost(message, optional, tag = "6")]
    pub audio: Option<Audio>,
    #[prost(string, tag = "7")]
    pub node_name: String,
    #[prost(message, optional, tag = "8")]
    pub tensor: Option<TensorProto>,
    #[prost(message, optional, tag = "9")]
    pub metadata: Option<Metadata>,
}

#[derive(Message)]
pub(super) struct Metadata {
    #[prost(message, optional, tag = "1")]
    pub plugin_data: Option<PluginData>,
    #[prost(string, tag = "2")]
    pub display_name: String,
    #[prost(string, tag = "3")]
    pub summary_description: String,
    #[prost(int32, tag = "4")]
    pub data_class: i32,
}

#[derive(Message)]
pub(super) struct PluginData {
    #[prost(string, tag = "1")]
    pub plugin_name: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub content: Bytes,
}

#[derive(Message)]
pub(super) struct Image {
    #[prost(uint32, tag = "1")]
    pub height: u32,
    #[prost(uint32, tag = "2")]
    pub width: u32,
    /// The number of channels.
    #[prost(uint32, tag = "3")]
    pub colorspace: u32,
    #[prost(bytes = "bytes", tag = "4")]
    pub png: Bytes,
}

#[derive(Message)]
pub(super) struct Audio {
    #[prost(float, tag = "1")]
    pub sample_rate: f32,
    #[prost(uint64, tag = "2")]
    pub channels: u64,
    #[prost(uint64, tag = "3")]
    pub frames: u64,
    #[prost(bytes = "bytes", tag = "4")]
    pub encoded: Bytes,
    #[prost(string, tag = "5")]
    pub content_type: String,
}

#[derive(Message)]
pub(super) struct Histogram {
    #[prost(double, tag = "1")]
    pub min: f64,
    #[prost(double, tag = "2")]
    pub max: f64,
    #[prost(double, tag = "3")]
    pub count: f64,
    #[prost(double, tag = "4")]
    pub sum: f64,
    #[prost(double, tag = "5")]
    pub sum_squares: f64,
    /// The upper end of each bucket.
    #[prost(double, repeated, tag = "6")]
    pub limits: Vec<f64>,
    #[prost(double, repeated, tag = "7")]
    pub buckets: Vec<f64>,
}
