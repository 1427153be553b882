//! Files that gzip, zstd, lz4 or bzip2 may have packed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

pub fn open(path: &Path) -> io::Result<(Box<dyn BufRead>, bool)> {
    unpack(File::open(path)?)
}

/// The file's bytes, unpacked, and whether they had to be.
pub fn unpack(file: File) -> io::Result<(Box<dyn BufRead>, bool)> {
    const BUFFER_BYTES: usize = 1 << 16;
    let mut file = BufReader::with_capacity(BUFFER_BYTES, file);
    let unpacked: Box<dyn Read> = match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        // pzstd begins with a frame that is to be skipped.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(file)?)
        }
        [0x04, 0x22, 0x4d, 0x18, ..] => Box::new(Lz4Frames(lz4_flex::frame::FrameDecoder::new(file))),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
        _ => return Ok((Box::new(file), false)),
    };
    Ok((Box::new(BufReader::with_capacity(BUFFER_BYTES, unpacked)), true))
}

/// The decoder reports an end after each frame, and files that were joined have several.
struct Lz4Frames(lz4_flex::frame::FrameDecoder<BufReader<File>>);

impl Read for Lz4Frames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.0.read(buffer)?;
            if length > 0 || buffer.is_empty() || self.0.get_mut().fill_buf()?.is_empty() {
                return Ok(length);
            }
        }
    }
}
