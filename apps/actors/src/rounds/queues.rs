//! Lines of servers, which each job passes one after another, first come first served.
//!
//! A job takes one lookahead to get from a server to the next. That is no part of its stay: it only sets each server's clock
//! back against the one before, so that all can work side by side.

use warpring_core::prelude::*;
use warpring_core::rounds::{Letters, Round, Rounds};

use super::exponential;

/// Times are in ticks. The servers of a line have consecutive indices.
#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Server {
    pub mean_service: f64,
    /// How many servers of its line come before it.
    pub place: u64,
    /// When it has finished all the jobs that have come.
    pub free_at: u64,
    /// For a line's last server: how many jobs have left in time, and the sum of their stays.
    pub jobs: u64,
    pub stays: f64,
}

#[data]
#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub mean_gap: f64,
    pub servers: u64,
    /// No job arrives from then on, and one that leaves later is not counted.
    pub closes_at: u64,
}

impl Server {
    pub fn new(place: usize, mean_service: f64) -> Self {
        Self { mean_service, place: place as u64, free_at: 0, jobs: 0, stays: 0.0 }
    }

    /// Serves a job that comes `now`, and had come to the line at `arrival`. Returns when it goes on to a next server, if it does.
    #[inline(always)]
    pub fn serve(&mut self, line: &Line, [arrival, now]: [u64; 2], random: u64) -> Option<u64> {
        self.free_at = self.free_at.max(now).saturating_add(exponential(self.mean_service, random));
        if self.free_at >= line.closes_at {
            return None;
        } else if self.place + 1 == line.servers {
            (self.jobs, self.stays) = (self.jobs + 1, self.stays + (self.free_at - arrival) as f64);
            return None;
        }
        Some(self.free_at)
    }
}

/// A letter is a job, and says when that came to its line. The first server sends itself each next one.
impl Rounds for Server {
    type Space = ();
    type View = ();
    type Push = Letters<u64>;
    type Total = ();
    type Settings = Line;
    const LETTERS: u32 = 2;

    fn view(&self) {}

    #[inline(always)]
    fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
        let (line, now) =
            (round.settings(), round.time().saturating_sub(self.place * round.lookahead()));
        round.sleep();
        if let Some(arrival) = round.letter()
            && let Some(done) = self.serve(line, [arrival, now], round.random())
        {
            round.send(done - now + round.lookahead(), round.index() + 1, arrival);
        }
        if self.place == 0
            && let next = now.saturating_add(exponential(line.mean_gap, round.random()))
            && next < line.closes_at
        {
            round.send(next - now, round.index(), next);
        }
        Ok(())
    }
}

actor!(Server; rounds);
