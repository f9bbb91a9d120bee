//! Ctrl-C and SIGTERM, as a request to stop reading.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use warpring_input::source::Source;

/// How often a waiting read checks for a signal.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const CHUNK_SIZE: usize = 128 << 10;

/// The latest signal that was caught, or 0.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<AtomicUsize>);

impl Interrupt {
    /// From now on the signals are noted here, and no longer end the process.
    pub fn catch(&self) -> io::Result<()> {
        [SIGINT, SIGTERM].into_iter().try_for_each(|signal| {
            signal_hook::flag::register_usize(signal, Arc::clone(&self.0), signal as usize)
                .map(drop)
        })
    }

    pub fn signal(&self) -> Option<u8> {
        Some(self.0.load(Ordering::SeqCst) as u8).filter(|&signal| signal != 0)
    }

    /// Wraps `source` so that its reads fail once a signal has come. A read of a pipe cannot be
    /// cancelled, so another thread does the reading, and is never joined.
    pub fn watch(&self, source: Source) -> io::Result<Source> {
        let (sender, chunks) = mpsc::sync_channel(1);
        let mut source = BufReader::with_capacity(CHUNK_SIZE, source);
        thread::Builder::new().name("warpring-input".into()).spawn(move || {
            loop {
                let chunk = source.fill_buf().map(<[u8]>::to_vec);
                source.consume(source.buffer().len());
                let is_last = chunk.as_ref().is_ok_and(Vec::is_empty);
                if sender.send(chunk).is_err() || is_last {
                    return;
                }
            }
        })?;
        Ok(Box::new(Watched { interrupt: self.clone(), chunks, chunk: Cursor::default() }))
    }
}

struct Watched {
    interrupt: Interrupt,
    /// An empty chunk means the end of the input.
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: Cursor<Vec<u8>>,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.fill_buf()?.is_empty() {
            let next = self.chunks.recv_timeout(POLL_INTERVAL);
            // Ctrl-C also ends the process that feeds the pipe, perhaps in the middle of a row.
            // Checking for the signal after the read keeps that half row from being taken as whole.
            if self.interrupt.signal().is_some() {
                return Err(io::Error::other("interrupted"));
            }
            match next {
                Ok(chunk) => {
                    self.chunk = Cursor::new(chunk?);
                    break;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(lost) => return Err(io::Error::other(lost)),
            }
        }
        self.chunk.read(buffer)
    }
}
