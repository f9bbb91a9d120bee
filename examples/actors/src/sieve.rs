//! The sieve of Eratosthenes as a chain of filters, which grows as it finds primes.

use warpring_core::prelude::*;

/// How many primes one filter holds.
pub const PRIMES: usize = 32;

#[data]
#[derive(Default)]
pub struct Filter {
    /// The last filter of the chain has none.
    next: Addr<Filter>,
    /// In ascending order, and then zeros.
    primes: [u32; PRIMES],
}

/// A number that no earlier filter's prime divides. They must come in ascending order.
#[data]
pub struct Candidate(pub u32);

#[data]
pub struct Prime(pub u32);

impl Handler<Candidate> for Filter {
    type Reply = ();

    fn handle(&mut self, candidate: Candidate, context: &mut Context<'_>) -> Result<(), Fault> {
        for prime in &mut self.primes {
            if *prime == 0 {
                *prime = candidate.0;
                return Ok(context.emit(Prime(candidate.0))?);
            }
            if candidate.0.is_multiple_of(*prime) {
                return Ok(());
            }
        }
        if self.next == Addr::default() {
            self.next = context.spawn(context.address(), Self::default())?;
        }
        Ok(context.send(self.next, candidate)?)
    }
}

actor!(Filter: Candidate; emits Prime);
