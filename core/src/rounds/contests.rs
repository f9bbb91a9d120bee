//! Contests for cells and resources, each of which has exactly one winner.

use super::stages::{Census, News};
use super::{Round, Rounds};
use crate::raw::rounds::Part;

/// These calls need [`CONTESTS`](Rounds::CONTESTS).
impl<A: Rounds> Round<'_, A> {
    /// Claims the actor at `index`, such as a free cell. Of all claims to it in this phase, the one with the greatest
    /// priority wins, and of equal ones that of the lowest index. Pass a [random](Self::random) priority for a fair draw.
    ///
    /// Every claimant is woken for the next phase, in which the winner has [`won`](Self::won). So is the claimed actor, which
    /// learns its [`claimant`](Self::claimant).
    ///
    /// # Panics
    ///
    /// If the kernel has no such index, or this actor has made a claim in this phase.
    #[inline(always)]
    #[track_caller]
    pub fn claim(&mut self, index: u32, priority: u32) {
        assert!(index < self.slots(), "the kernel has no actor at that index");
        self.bid(self.resources() + index, priority);
    }

    /// Like [`claim`](Self::claim), for one of the `resources` that the kernel was launched with. These are only
    /// numbers, and may stand for the elements of a buffer.
    ///
    /// # Panics
    ///
    /// If the kernel has no such resource, or this actor has made a claim in this phase.
    #[inline(always)]
    #[track_caller]
    pub fn claim_resource(&mut self, number: u32, priority: u32) {
        assert!(number < self.resources(), "the kernel has no such resource");
        self.bid(number, priority);
    }

    /// The index or the resource that this actor claimed in the phase before, if its claim has won.
    #[inline(always)]
    pub fn won(&self) -> Option<u32> {
        let place = self.inputs.won.checked_sub(1)?;
        Some(place.checked_sub(self.resources()).unwrap_or(place))
    }

    /// The index of the actor whose claim to this one won in the phase before.
    #[inline(always)]
    pub fn claimant(&self) -> Option<u32> {
        self.inputs.claimant.checked_sub(1)
    }

    /// How many actors were [free](Rounds::is_free) when this phase began, without those that have just been won.
    #[inline(always)]
    pub fn free_count(&self) -> u32 {
        Self::need_contests();
        self.world.state.marked
    }

    /// One of those at random, unless there is none. It is the one at place `random_below(free_count)`, in the
    /// order of their indices.
    #[inline(always)]
    pub fn random_free(&self) -> Option<u32> {
        let count = self.free_count();
        if count == 0 {
            None
        } else {
            Some(Census(self.world.memory).nth(self.random_below(count)))
        }
    }

    #[inline(always)]
    fn need_contests() {
        const {
            assert!(
                A::CONTESTS,
                "this call needs `const CONTESTS: bool = true;` in the actor's `Rounds`"
            )
        };
    }

    #[inline(always)]
    fn resources(&self) -> u32 {
        Self::need_contests();
        self.world.memory.shape().resources
    }

    /// The stage `SETTLE` finds the winners among the woken.
    #[inline(always)]
    #[track_caller]
    fn bid(&mut self, place: u32, priority: u32) {
        let wanted = self.world.memory.numbers(Part::Wanted);
        assert!(wanted.get(self.index) == 0, "an actor can make one claim in a phase");
        wanted.set(self.index, place + 1);
        self.world.bids.add(self.world, place, u64::from(priority) << 32 | u64::from(!self.index));
        self.news.set(News::CLAIMS | News::DUE);
    }
}
