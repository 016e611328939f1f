//! A script with all that it needs to run, as the bytes that a run is pinned to.
//!
//! After [`MAGIC`] come three sections, each after its length as a little-endian `u32`: the header
//! as JSON, the engine and the image. The last two are LZ4 blocks. This is part of the store's
//! format, and so is the protocol of the engine in it.

use serde::{Deserialize, Serialize};
use stepwell_rules::base::Digest;

use super::protocol::StepInfo;

const MAGIC: &[u8] = b"\0stepwell script 1\n";

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub engine: Digest,
    /// Each file that was looked for, with its hash if it was there.
    pub files: Vec<(String, Option<Digest>)>,
    pub steps: Vec<StepInfo>,
}

pub struct Bundle<'a> {
    pub header: Header,
    pub packed_engine: &'a [u8],
    pub packed_image: &'a [u8],
}

pub fn is_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

impl<'a> Bundle<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let mut rest = bytes.strip_prefix(MAGIC)?;
        let mut section = || {
            let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
            rest.split_off(..length as usize)
        };
        let header = serde_json::from_slice(section()?).ok()?;
        Some(Self { header, packed_engine: section()?, packed_image: section()? })
    }

    pub fn write(&self) -> serde_json::Result<Vec<u8>> {
        let (mut bytes, header) = (MAGIC.to_vec(), serde_json::to_vec(&self.header)?);
        for section in [&header, self.packed_engine, self.packed_image] {
            bytes.extend((section.len() as u32).to_le_bytes());
            bytes.extend(section);
        }
        Ok(bytes)
    }
}

pub fn pack(bytes: &[u8]) -> Vec<u8> {
    lz4_flex::block::compress_prepend_size(bytes)
}

/// Gives nothing for a block that is damaged, or that has more than `most` bytes.
pub fn unpack(packed: &[u8], most: usize) -> Option<Vec<u8>> {
    let (size, block) = lz4_flex::block::uncompressed_size(packed).ok()?;
    lz4_flex::block::decompress(block, Some(size).filter(|&size| size <= most)?).ok()
}
