//! The buffers that io_uring picks from when a reply comes, shared by all of a thread's sockets.

use io_uring::IoUring;
use io_uring::types::BufRingEntry;
use std::alloc::{self, Layout};
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU16, Ordering};

/// The kernel's limit.
const MOST_BUFFERS: usize = 1 << 15;
const FEWEST_BUFFERS: usize = 8;
const USUAL_BYTES_IN_ALL: usize = 1 << 20;
const SMALLEST_BUFFER: usize = 512;
const LARGEST_BUFFER: usize = 16 * 1024;
/// The list of buffers must start on a page, and arm64's may be this large.
const LARGEST_PAGE: usize = 64 * 1024;

/// One allocation: the list that the kernel reads, and then the buffers that it writes.
pub struct BufferRing {
    memory: NonNull<u8>,
    layout: Layout,
    count: usize,
    size: usize,
    tail: u16,
}

// SAFETY: it owns its memory, and holds nothing that belongs to a thread.
unsafe impl Send for BufferRing {}

impl BufferRing {
    pub const GROUP: u16 = 0;

    /// # Safety
    ///
    /// The ring must not be entered after the result is dropped.
    pub unsafe fn register(ring: &IoUring, sockets: usize) -> io::Result<Self> {
        let count = sockets.next_power_of_two().clamp(FEWEST_BUFFERS, MOST_BUFFERS);
        let size = (USUAL_BYTES_IN_ALL / count).clamp(SMALLEST_BUFFER, LARGEST_BUFFER);
        let layout = Layout::from_size_align(count * (size_of::<BufRingEntry>() + size), LARGEST_PAGE)
            .map_err(io::Error::other)?;
        // SAFETY: the layout's size is not zero.
        let memory =
            NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or(io::ErrorKind::OutOfMemory)?;
        let mut buffers = BufferRing { memory, layout, count, size, tail: 0 };
        (0..count).for_each(|id| buffers.give_back(id as u16));
        // SAFETY: the memory holds `count` entries, and the caller keeps it for as long as the ring is used.
        unsafe {
            ring.submitter().register_buf_ring_with_flags(
                memory.as_ptr() as u64,
                count as u16,
                Self::GROUP,
                0,
            )?
        };
        Ok(buffers)
    }

    fn start_of(&self, id: u16) -> *mut u8 {
        self.memory
            .as_ptr()
            .wrapping_add(self.count * size_of::<BufRingEntry>() + usize::from(id) % self.count * self.size)
    }

    /// The bytes that a completion announced.
    pub fn filled(&self, id: u16, length: usize) -> &[u8] {
        // SAFETY: the range lies within the zeroed allocation, and the kernel leaves a buffer alone
        // until it is given back, which takes `&mut self`.
        unsafe { std::slice::from_raw_parts(self.start_of(id), length.min(self.size)) }
    }

    pub fn give_back(&mut self, id: u16) {
        let entries = self.memory.as_ptr().cast::<BufRingEntry>();
        // SAFETY: the place is within the list, which is aligned, and for which zeroes are valid.
        // The kernel reads it only up to the tail, which moves last.
        unsafe {
            let entry = &mut *entries.add(usize::from(self.tail) & (self.count - 1));
            entry.set_addr(self.start_of(id) as u64);
            entry.set_len(self.size as u32);
            entry.set_bid(id);
            self.tail = self.tail.wrapping_add(1);
            AtomicU16::from_ptr(BufRingEntry::tail(entries).cast_mut()).store(self.tail, Ordering::Release);
        }
    }
}

impl Drop for BufferRing {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout, and is freed only here.
        unsafe { alloc::dealloc(self.memory.as_ptr(), self.layout) }
    }
}
