//! The memory of the GPU's overflow pages. It grows and shrinks while the grid is away.

use std::mem::offset_of;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warpring_core::raw::{GridState, PAGE_ALIGN, PAGE_SIZE, PagePool};
use zerocopy::IntoBytes;

use super::session::{Block, Session};
use crate::model::{Account, Budget};
use crate::port::Region;

/// The first chunk's pages. Each later one doubles the pool.
const FIRST_CHUNK: u64 = 64;
/// A busy grid keeps its unused pages for this long.
const KEPT: Duration = Duration::from_secs(1);

pub(super) struct PageStore {
    /// Beyond this budget, the pool grows only for the sends that are under way.
    budget: Arc<Budget>,
    chunks: Vec<Block>,
    pages: u64,
    /// A spare chunk for sends that were accepted, in case the GPU's memory runs out before the budget does.
    reserve: Option<Block>,
    /// Whether the GPU has refused memory for actors' slots. `reserve` is then kept even when the pool is freed.
    is_tight: bool,
    last_used: Instant,
}

fn allocate(session: &Session, pages: u64) -> Result<Block, String> {
    session.allocate_device(pages as usize * PAGE_SIZE + PAGE_ALIGN)
}

impl PageStore {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self {
            budget,
            is_tight: false,
            chunks: Vec::new(),
            pages: 0,
            reserve: None,
            last_used: Instant::now(),
        }
    }

    /// Tells the budget how many pages the grid has left in use.
    pub fn note_use(&self, pages: u64) {
        let (used, before) =
            (pages as usize * PAGE_SIZE, self.budget.used(Account::Pages) as usize);
        self.budget.charge(Account::Pages, used.saturating_sub(before));
        self.budget.refund(Account::Pages, before.saturating_sub(used));
    }

    pub fn keep_reserve(&mut self, session: &Session) {
        self.is_tight = true;
        self.reserve = self.reserve.take().or_else(|| allocate(session, 4 * FIRST_CHUNK).ok());
    }

    /// Adds pages to the pool in `state`, which has run out. It fails only if the GPU has no memory
    /// for the messages that have been accepted.
    pub fn grow(&mut self, session: &Session, state: &Block) -> Result<(), String> {
        if self.pages == 0 && self.reserve.is_none() {
            self.reserve = allocate(session, 4 * FIRST_CHUNK).ok();
        }
        let wanted =
            self.pages.min(self.budget.pages().allowed.saturating_sub(self.pages)).max(FIRST_CHUNK);
        let sizes = std::iter::successors(Some(wanted), |pages| {
            Some(pages / 4).filter(|&pages| pages != 0)
        });
        let chunk = sizes.filter_map(|pages| allocate(session, pages).ok()).next().or_else(|| {
            self.budget.exhaust(Account::Pages);
            self.reserve.take()
        });
        let chunk = chunk.ok_or("the GPU has no memory left for queued messages")?;
        let (start, pages) = (
            chunk.executor_address().next_multiple_of(PAGE_ALIGN as u64),
            (chunk.size() / PAGE_SIZE) as u64,
        );
        self.chunks.push(chunk);
        (self.pages, self.last_used) = (self.pages + pages, Instant::now());
        let fresh = [start, start + pages * PAGE_SIZE as u64];
        session.upload(
            state,
            offset_of!(GridState, pages) + offset_of!(PagePool, fresh),
            fresh.as_bytes(),
        )
    }

    /// Frees the pool if no page is in use, and the grid is idle or has not needed one for a while.
    pub fn shrink(
        &mut self,
        session: &Session,
        state: &Block,
        is_idle: bool,
    ) -> Result<(), String> {
        if self.budget.used(Account::Pages) != 0 {
            self.last_used = Instant::now();
        } else if self.pages != 0 && (is_idle || self.last_used.elapsed() > KEPT) {
            let reserve = self.reserve.take_if(|_| self.is_tight);
            self.free(session);
            self.reserve = reserve;
            return session.upload(
                state,
                offset_of!(GridState, pages),
                PagePool::default().as_bytes(),
            );
        }
        Ok(())
    }

    pub fn read(&self, session: &Session, page: u64) -> Result<Vec<u8>, String> {
        let offset = |chunk: &Block| {
            page.checked_sub(chunk.executor_address())
                .filter(|&offset| offset < chunk.size() as u64)
        };
        let (chunk, offset) = self
            .chunks
            .iter()
            .find_map(|chunk| Some((chunk, offset(chunk)?)))
            .ok_or("an overflow page is missing")?;
        let mut bytes = vec![0; PAGE_SIZE];
        session.download(chunk, offset as usize, &mut bytes).map(|()| bytes)
    }

    pub fn free(&mut self, session: &Session) {
        self.chunks.drain(..).chain(self.reserve.take()).for_each(|chunk| session.free(chunk));
        self.pages = 0;
    }
}
