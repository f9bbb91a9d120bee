//! One message, from its turn at its actor to its end.

use super::{keyed, settle};
use crate::raw::arch;
use crate::raw::handler::Turn;
use crate::raw::{Flag, Journal, Messages, Outcome, Verdict};
use crate::{Actor, Context};

/// Handles the message, and returns its journal. `journal` says how far an earlier attempt has come. Every lane
/// of a team calls this, and the leader's result counts. `number` names the message's record in the Checked tier.
///
/// A message stays pending if it needs entries for its extra sends, or a new actor for its key.
///
/// Without `MAY_GROW`, as in a thread's lean loop, it only calls handlers. The caller must then deliver the message
/// again with `MAY_GROW`, unless the handler succeeded and only filled entries (`Journal::is_ordinary`).
#[cfg_attr(target_arch = "nvptx64", inline)]
#[cfg_attr(not(target_arch = "nvptx64"), inline(always))]
pub(super) fn deliver<'a, A: Actor, const MAY_GROW: bool>(
    turn: Turn<'_, 'a, A, MAY_GROW>,
    context: &mut Context<'a>,
    mut journal: Journal,
    discards: bool,
    number: u64,
) -> Journal {
    let (worker, leads) = (turn.worker, turn.lanes().own() == 0);
    let (mut called, mut extra_sends) = (None, 0);
    if leads && journal.is_pending() {
        let tag = turn.frame.flag.tag();
        journal = match if discards { None } else { turn.receiver() } {
            None if !MAY_GROW => return journal,
            Some(_) if !MAY_GROW && tag >= Flag::READ => return journal,
            None => {
                // Without this hint, LLVM takes the handler's call for a rare one, and does not inline it.
                core::hint::cold_path();
                without_actor(&turn, discards)
            }
            // The runtime's own messages, such as a `stop` or a read of the state, have no handler.
            Some(actor) if tag >= Flag::READ => {
                core::hint::cold_path();
                worker.answer_read(turn.message, Some(actor.slot()), false);
                Journal::new(
                    Verdict::HANDLED,
                    0,
                    if tag == Flag::STOP { Journal::STOPS } else { 0 },
                )
            }
            Some(actor) => {
                if let Some(recording) = turn.recording {
                    recording.begin(worker, actor.slot(), turn.message);
                }
                // The journal is preset to `PANICKED`, because a lane that panics cannot write it.
                worker.journal().set(Journal::of(Outcome::PANICKED));
                extra_sends = turn.extra_sends(&actor);
                // Entries beyond the outbox are those that were granted for extra sends.
                let has_room = extra_sends == 0 || turn.first_entry >= worker.map.entry_count;
                called = Some(actor).filter(|_| has_room);
                Journal::new(Verdict::of(Outcome::PENDING), extra_sends, 0)
            }
        };
    }
    // If LLVM saw that only the leader can have an actor, it would give the other lanes a barrier of their own, and they
    // would run the handler apart from the leader.
    if A::Messages::MAY_TEAM {
        let is_found = arch::opaque(called.is_some().into()) != 0;
        if arch::opaque(turn.lanes().are_many().into()) != 0 {
            // SAFETY: every lane of the team is here, and only the leader has looked for the receiver.
            called = unsafe { turn.share(is_found) };
        }
    }
    if let Some(actor) = called {
        // The handler gets the room that was granted, even if it has now asked for another amount.
        let granted =
            if extra_sends == 0 { 0 } else { worker.grant(arch::lane()).get().extra_sends };
        journal = turn.handle(actor, granted, context);
    }
    if MAY_GROW && leads && !journal.is_pending() {
        if let Some(recording) = turn.recording {
            recording.identify(number, turn.frame, turn.now, journal.verdict.outcome());
        }
        if !journal.is_ordinary() && journal.flags() & Journal::SETTLED == 0 {
            journal = settle::settle(&turn, journal);
        }
    }
    journal
}

/// The journal of a message that is to be discarded, or whose actor is not alive.
#[inline(always)]
fn without_actor<A: Actor, const MAY_GROW: bool>(
    turn: &Turn<'_, '_, A, MAY_GROW>,
    discards: bool,
) -> Journal {
    if discards {
        Journal::of(Outcome::TERMINATED)
    } else if turn.worker.is_keyed() {
        turn.recording.inspect(|recording| recording.skip_replay());
        let (verdict, flags) = keyed::without_actor(turn.worker, turn.message);
        Journal::new(verdict, 0, flags)
    } else {
        Journal::of(Outcome::STOPPED)
    }
}
