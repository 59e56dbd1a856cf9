//! A queue of bytes between a tool and a reader who may be slow.
//!
//! A tool's `timeout` is for the tool, so a pager that nobody scrolls must not hold it up.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::text::MIB;

/// Past this, bytes wait in a temporary file.
const MAX_MEMORY_BYTES: usize = 2 * MIB;
/// Past this, the tool is kept waiting.
const MAX_DISK_BYTES: u64 = 256 * MIB as u64;
const CHUNK_BYTES: usize = 64 * 1024;
/// How long a full queue waits for its reader before it spills to disk.
const SPILL_DELAY: Duration = Duration::from_millis(20);

/// Takes bytes at once, and writes them out in order from a thread of its own.
pub struct Spool {
    shared: Arc<Shared>,
    outcome: tokio::sync::Mutex<tokio::sync::oneshot::Receiver<io::Result<()>>>,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
}

/// The pieces in memory come first, then those in the file, then the overflow.
#[derive(Default)]
struct Queue {
    pieces: VecDeque<Vec<u8>>,
    bytes_in_memory: usize,
    file: Option<File>,
    file_start: u64,
    file_end: u64,
    /// What the file could not take. The tool is kept waiting while there is any.
    overflow: Vec<u8>,
    pieces_taken: u64,
    is_closed: bool,
    failure: Option<io::ErrorKind>,
}

impl Spool {
    pub fn new(stream: impl Write + Send + 'static) -> io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let (done, outcome) = tokio::sync::oneshot::channel();
        let writer = shared.clone();
        std::thread::Builder::new().spawn(move || {
            let written = writer.write_out(stream);
            writer.lock().failure = written.as_ref().err().map(io::Error::kind);
            writer.changed.notify_all();
            let _ = done.send(written);
        })?;
        Ok(Self {
            shared,
            outcome: outcome.into(),
        })
    }

    /// Queues `bytes` for writing. An error comes from an earlier write.
    pub fn push(&self, bytes: &[u8]) -> io::Result<()> {
        let must_wait = |queue: &mut Queue| {
            queue.bytes_in_memory >= MAX_MEMORY_BYTES
                && queue.on_disk() == 0
                && queue.failure.is_none()
        };
        let waited =
            self.shared
                .changed
                .wait_timeout_while(self.shared.lock(), SPILL_DELAY, must_wait);
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if let Some(kind) = queue.failure {
            return Err(kind.into());
        }
        queue.push(bytes);
        self.shared.changed.notify_all();
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        let queue = self.shared.lock();
        let has_room = queue.file_end < MAX_DISK_BYTES && queue.overflow.is_empty();
        !has_room && queue.failure.is_none()
    }

    /// Returns a counter that increases as long as the reader keeps reading.
    pub fn progress(&self) -> u64 {
        self.shared.lock().pieces_taken
    }

    /// Waits until all has been written.
    pub async fn finish(&self) -> io::Result<()> {
        self.shared.lock().is_closed = true;
        self.shared.changed.notify_all();
        let mut outcome = self.outcome.lock().await;
        (&mut *outcome).await.map_err(io::Error::other)?
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write_out(&self, mut stream: impl Write) -> io::Result<()> {
        loop {
            let is_idle = |queue: &mut Queue| queue.is_empty() && !queue.is_closed;
            let waited = self.changed.wait_while(self.lock(), is_idle);
            let piece = waited.unwrap_or_else(PoisonError::into_inner).pop()?;
            self.changed.notify_all();
            let Some(piece) = piece else {
                return Ok(());
            };
            stream.write_all(&piece)?;
        }
    }
}

impl Queue {
    fn on_disk(&self) -> u64 {
        self.file_end - self.file_start
    }

    fn is_empty(&self) -> bool {
        self.pieces.is_empty() && self.on_disk() == 0 && self.overflow.is_empty()
    }

    fn push(&mut self, bytes: &[u8]) {
        if !self.overflow.is_empty() {
            self.overflow.extend(bytes);
        } else if self.on_disk() == 0 && self.bytes_in_memory < MAX_MEMORY_BYTES {
            self.bytes_in_memory += bytes.len();
            self.pieces.push_back(bytes.to_vec());
        } else if self.spill(bytes).is_err() {
            self.overflow.extend(bytes);
        }
    }

    fn spill(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        file.write_all_at(bytes, self.file_end)?;
        self.file_end += bytes.len() as u64;
        Ok(())
    }

    fn pop(&mut self) -> io::Result<Option<Vec<u8>>> {
        self.pieces_taken += 1;
        if let Some(piece) = self.pieces.pop_front() {
            self.bytes_in_memory -= piece.len();
            return Ok(Some(piece));
        }
        let (Some(file), 1..) = (&self.file, self.on_disk()) else {
            let overflow = std::mem::take(&mut self.overflow);
            return Ok((!overflow.is_empty()).then_some(overflow));
        };
        let mut piece = vec![0; self.on_disk().min(CHUNK_BYTES as u64) as usize];
        file.read_exact_at(&mut piece, self.file_start)?;
        self.file_start += piece.len() as u64;
        if self.on_disk() == 0 {
            self.file = None;
            self.file_start = 0;
            self.file_end = 0;
        }
        Ok(Some(piece))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[tokio::test]
    async fn bytes_that_waited_on_disk_come_out_in_order() {
        let (mut reader, writer) = io::pipe().unwrap();
        let spool = Spool::new(writer).unwrap();
        let sent: Vec<u8> = (0..5 * MIB).map(|at| (at % 251) as u8).collect();
        for piece in sent.chunks(50_000) {
            spool.push(piece).unwrap();
        }
        assert!(spool.shared.lock().on_disk() > 0);

        let reading = std::thread::spawn(move || {
            let mut received = Vec::new();
            reader.read_to_end(&mut received).unwrap();
            received
        });
        spool.finish().await.unwrap();
        assert!(reading.join().unwrap() == sent);
    }
}
