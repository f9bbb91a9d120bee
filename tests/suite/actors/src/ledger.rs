//! An actor whose messages and replies lie on both sides of the size limits of a direct `ask`.

use warpring_core::prelude::*;

#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ledger {
    /// A hash of all words that it was sent, in their order.
    pub trail: u64,
}

impl Ledger {
    /// Adds each word to the trail, and replaces it by the trail so far.
    pub fn enter<const N: usize>(&mut self, words: [u64; N]) -> [u64; N] {
        words.map(|word| {
            self.trail = (self.trail ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            self.trail
        })
    }
}

macro_rules! entries {
    ($($name:ident = $words:literal;)*) => {$(
        #[data]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name(pub [u64; $words]);

        impl Handler<$name> for Ledger {
            type Reply = [u64; $words];

            fn handle(&mut self, entry: $name, _: &mut Context<'_>) -> Result<Self::Reply, Fault> {
                Ok(self.enter(entry.0))
            }
        }
    )*};
}

entries! {
    Bytes64 = 8;
    Bytes8 = 1;
    Bytes120 = 15;
    Bytes128 = 16;
}

actor!(Ledger: Bytes64, Bytes8, Bytes120, Bytes128);
program!(pub Ledgers: Ledger);
