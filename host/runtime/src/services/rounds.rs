//! The host's side of a kernel's runs: what it has ordered, and what the worker has reported.
//!
//! A run is a limit on the number of rounds. The host sends that limit to the worker in an *order*, and pauses or
//! cancels a run by ordering a limit of 0. The worker answers each order, once no further round will start under it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;

use event_listener::Event;
use warpring_core::raw::{Entry, Rest, RoundRecord};

use crate::model::{Error, Location, RoundError};
use crate::port::{Order, Ports};
use crate::util::decode;
use crate::util::lock::Mutex;

/// The most rounds by which a run may be ahead of the feed that reads its reports.
const WINDOW: u64 = 4096;

/// Where a run ends, unless the actors end it sooner.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    /// After this many further rounds.
    pub rounds: u64,
    /// Or once everything before this simulated time has happened.
    pub until: u64,
}

impl Goal {
    /// After this many further rounds.
    pub fn rounds(rounds: u64) -> Self {
        Self { rounds, until: u64::MAX }
    }

    /// Once everything before this simulated time has happened.
    pub fn until(until: u64) -> Self {
        Self { rounds: u64::MAX, until }
    }
}

impl From<u64> for Goal {
    fn from(rounds: u64) -> Self {
        Self::rounds(rounds)
    }
}

/// Which round reports go to a run's *holder*, the future or feed that started it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reports {
    Last,
    /// Every round's report, as it arrives.
    Feed,
    /// Every round's report, once the run is over.
    Table,
}

/// The runs of one kernel. After a method has made an order, the caller must send a command so that the
/// worker reads it. Such a method says so in its comment, or returns `true`.
pub(crate) struct Runs {
    ports: Arc<Ports>,
    state: Mutex<State>,
    /// Notified after each report, and whenever a run may have ended.
    pub changed: Event,
}

struct State {
    order: Order,
    last: RoundRecord,
    is_paused: bool,
    run: Option<Run>,
    /// Why no further run can start.
    failure: Option<Error>,
}

/// The current run. It is kept until its holder has read its result or been dropped.
struct Run {
    /// How many rounds are complete at its end, or 0 once it is cancelled.
    target: u64,
    /// The reports that the run's holder has yet to read, or `None` if it wants only the last.
    unread: Option<VecDeque<RoundRecord>>,
    reports: Reports,
    is_over: bool,
    /// The error that ended the run. The holder gets it after the reports.
    error: Option<Error>,
}

impl State {
    fn limit(&self) -> u64 {
        let Some(run) = self.run.as_ref().filter(|run| !run.is_over && !self.is_paused) else {
            return 0;
        };
        let read = |unread: &VecDeque<_>| self.last.number - unread.len() as u64;
        run.unread
            .as_ref()
            .filter(|_| run.reports == Reports::Feed)
            .map_or(run.target, |unread| run.target.min(read(unread) + WINDOW))
    }

    fn end_run(&mut self, error: Option<Error>) {
        if let Some(run) = self.run.as_mut().filter(|run| !run.is_over) {
            (run.is_over, run.error) = (true, error);
        }
    }
}

impl Runs {
    pub(super) fn new(ports: &Arc<Ports>) -> Option<Self> {
        let last = ports.spec.rounds.as_ref()?.last;
        let state =
            State { order: Order::default(), last, is_paused: false, run: None, failure: None };
        Some(Self { ports: Arc::clone(ports), state: Mutex::new(state), changed: Event::new() })
    }

    fn order(&self, state: &mut State) {
        state.order = Order { number: state.order.number + 1, limit: state.limit(), ..state.order };
        self.ports.order_rounds(state.order);
    }

    pub(super) fn note_round(&self, payload: &[u8]) {
        let state = &mut *self.state.lock();
        state.last = decode(payload);
        if let Some(unread) = state.run.as_mut().and_then(|run| run.unread.as_mut()) {
            unread.push_back(state.last);
        }
    }

    pub(super) fn note_rest(&self, entry: &Entry, location: impl FnOnce() -> Option<Location>) {
        let (state, rest) = (&mut *self.state.lock(), Rest::from_details(entry.rest()));
        match rest.now {
            Ok(now) => state.last.time = now,
            Err(failure) => {
                let error =
                    RoundError::new(&self.ports.spec.name, state.last.number, failure, location());
                let error = state.failure.get_or_insert(Error::Round(Box::new(error))).clone();
                state.end_run(Some(error));
            }
        }
        if let Some(run) = state.run.as_ref().filter(|_| rest.order == state.order.number)
            && (rest.is_idle || state.last.is_finished != 0 || state.last.number >= run.target)
        {
            state.last.is_asleep = rest.is_asleep.into();
            state.end_run(None);
        }
        self.ports.note_rest(rest.order);
    }

    /// Ends the run with this error, and refuses all later runs. It makes an order.
    pub fn fail(&self, error: &Error) {
        let mut state = self.state.lock();
        state.failure.get_or_insert_with(|| error.clone());
        state.end_run(Some(error.clone()));
        self.order(&mut state);
        drop(state);
        self.changed.notify(usize::MAX);
    }

    /// Starts a run, and returns its number. It makes an order. It is pending until the last run's rounds
    /// have all been reported.
    pub fn start(
        &self,
        Goal { rounds, until }: Goal,
        reports: Reports,
    ) -> Poll<Result<u64, Error>> {
        let state = &mut *self.state.lock();
        if let Some(failure) = &state.failure {
            return Poll::Ready(Err(failure.clone()));
        } else if state.run.as_ref().is_some_and(|run| !run.is_over || run.unread.is_some()) {
            let name = &self.ports.spec.name;
            return Poll::Ready(Err(Error::Invalid(format!(
                "kernel {name:?} has a run already: wait for its end, or drop it"
            ))));
        } else if !self.ports.is_at_rest() || state.run.is_some() {
            return Poll::Pending;
        }
        let reports_each = reports != Reports::Last;
        let (target, unread) =
            (state.last.number.saturating_add(rounds), reports_each.then(VecDeque::new));
        state.run = Some(Run { target, unread, reports, is_over: false, error: None });
        state.last.is_finished = 0;
        (state.order.run, state.order.after) = (state.order.run + 1, self.ports.sent());
        (state.order.until, state.order.reports_each) = (until, reports_each);
        self.order(state);
        Poll::Ready(Ok(state.order.run))
    }

    /// The next report or the error of the run with this number, or `None` once all have been taken. Also returns
    /// whether this call made an order.
    pub fn next(&self, number: u64) -> (Poll<Option<Result<RoundRecord, Error>>>, bool) {
        let state = &mut *self.state.lock();
        let Some(run) = state.run.as_mut().filter(|_| state.order.run == number) else {
            return (Poll::Ready(None), false);
        };
        if run.reports == Reports::Table && !run.is_over {
            return (Poll::Pending, false);
        } else if let Some(record) = run.unread.as_mut().and_then(VecDeque::pop_front) {
            let (limit, old) = (state.limit(), state.order.limit);
            let is_reached = state.run.as_ref().is_some_and(|run| limit == run.target);
            let extends = limit >= old.saturating_add(WINDOW / 2) || limit > old && is_reached;
            if extends {
                self.order(state);
            }
            return (Poll::Ready(Some(Ok(record))), extends);
        } else if !run.is_over {
            return (Poll::Pending, false);
        }
        // A holder that wants no other report gets the last.
        let last = run.unread.is_none().then_some(Ok(state.last));
        let item = run.error.take().map(Err).or(last);
        state.run = None;
        self.changed.notify(usize::MAX);
        (Poll::Ready(item), false)
    }

    /// Ends and forgets the run with this number, when its holder drops it. Returns whether that made an order.
    pub fn release(&self, number: u64) -> bool {
        let state = &mut *self.state.lock();
        let is_own = state.order.run == number && state.run.take().is_some();
        if is_own {
            self.order(state);
            self.changed.notify(usize::MAX);
        }
        is_own
    }

    /// Has the current run stop after the round under way. It makes an order.
    pub fn cancel(&self) {
        let state = &mut *self.state.lock();
        state.run.iter_mut().for_each(|run| run.target = 0);
        self.order(state);
    }

    /// Pauses or resumes the rounds. It makes an order.
    pub fn set_paused(&self, is_paused: bool) {
        let state = &mut *self.state.lock();
        (state.is_paused, state.order.after) = (is_paused, self.ports.sent());
        self.order(state);
    }

    /// Whether a wait for the rounds to stop is over: the worker is at rest, or the latest order lets rounds run.
    pub fn has_stopped(&self) -> bool {
        let state = self.state.lock();
        self.ports.is_at_rest() || state.order.limit != 0
    }

    /// The number of the latest order, if rounds are to run under it.
    pub fn unfinished(&self) -> Option<u64> {
        let order = self.state.lock().order;
        (order.limit != 0 && !self.ports.is_at_rest()).then_some(order.number)
    }

    pub fn last(&self) -> RoundRecord {
        self.state.lock().last
    }

    /// Returns the error of the round that failed, if one did.
    pub fn check(&self) -> Result<(), Error> {
        self.state
            .lock()
            .failure
            .clone()
            .filter(|error| matches!(error, Error::Round(_)))
            .map_or(Ok(()), Err)
    }
}
