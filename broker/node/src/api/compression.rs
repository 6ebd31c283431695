//! A topic's `compression.type`, as Produce applies it.

use bytes::BytesMut;
use klamm_config::{CompressionType, TopicConfig};
use klamm_protocol::batch::{self, Codec, Compression, Header, Rejection};

/// Puts a valid batch into the codec that its topic stores, and returns its header as it then is.
pub fn conform(
    batch: &mut BytesMut,
    header: Header,
    config: &TopicConfig,
) -> Result<Header, Rejection> {
    let (codec, level) = match config.compression_type {
        CompressionType::Producer => return Ok(header),
        CompressionType::Uncompressed => (Codec::None, None),
        CompressionType::Gzip => (Codec::Gzip, config.compression_gzip_level),
        CompressionType::Snappy => (Codec::Snappy, None),
        CompressionType::Lz4 => (Codec::Lz4, None),
        CompressionType::Zstd => (Codec::Zstd, Some(config.compression_zstd_level)),
    };
    batch::recompress(batch, Compression { codec, level }, config.max_message_bytes)
}
