//! An actor that uses all that a handler can do: sends, spawns, events, topics and timers.

use core::hint::black_box;
use core::time::Duration;

use warpring_core::prelude::*;
use warpring_core::{Refusal, Refused};

use crate::{Act, Add, Counter, Get, Numbered};

pub const NEWS: Topic<Add> = Topic::named("news");

#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub total: u64,
    /// How many of its sends were taken, and how many refused.
    pub sent: u64,
    pub refused: u64,
    /// The counter that `Relay` sends to, and the next number for it.
    pub counter: Addr<Counter>,
    pub number: u64,
}

impl Node {
    fn note<T, M>(&mut self, result: Result<T, Refused<M>>) {
        match result {
            Ok(_) => self.sent += 1,
            Err(Refused { reason: Refusal::Full, .. }) => self.refused += 1,
            Err(_) => panic!("only a lack of room refuses"),
        }
    }
}

impl Act {
    /// Ends a handler in this way.
    fn end(self) -> Result<(), Fault> {
        match self {
            Self::WELL => Ok(()),
            Self::FAULT => Err(Fault::new(7)),
            Self(position) => black_box([Ok(()); 2])[position as usize],
        }
    }
}

/// The line of the indexing above.
pub const PANIC_LINE: u32 = line!() - 6;

/// Declares a message and its handler.
macro_rules! message {
    (
        $(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* } -> $reply:ty $(, sends $sends:literal)?;
        |$node:ident, $context:ident| $body:expr
    ) => {
        $(#[$doc])*
        #[data]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name { $(pub $field: $type),* }

        impl Handler<$name> for Node {
            type Reply = $reply;
            $(const SENDS: u32 = $sends;)?

            fn handle(&mut self, message: $name, $context: &mut Context<'_>) -> Result<$reply, Fault> {
                let ($node, $name { $($field),* }) = (self, message);
                $body
            }
        }
    };
}

impl Handler<Add> for Node {
    type Reply = u64;

    fn handle(&mut self, Add(value): Add, _: &mut Context<'_>) -> Result<u64, Fault> {
        self.total += value;
        Ok(self.total)
    }
}

impl Handler<Get> for Node {
    type Reply = Self;

    fn handle(&mut self, _: Get, _: &mut Context<'_>) -> Result<Self, Fault> {
        Ok(*self)
    }
}

message! {
    /// Counts itself, and goes on round a ring of `size` actors.
    Hop { size: u32, left: u32 } -> ();
    |node, context| {
        node.total += 1;
        if let Some(left) = left.checked_sub(1) {
            let next = context.address::<Node>().sibling((context.index() + 1) % size);
            context.send(next, Hop { size, left })?;
        }
        Ok(())
    }
}

message! {
    /// Sends `count` times `Add(1)`, and ends as told.
    Spray { to: Addr<Counter>, count: u32, end: Act } -> (), sends 8;
    |node, context| {
        node.total += 1;
        (0..count).try_for_each(|_| context.send(to, Add(1)))?;
        end.end()
    }
}

message! {
    /// Sends the next two numbers to the node's counter, as sender `index % 4`.
    Relay {} -> ();
    |node, context| {
        for _ in 0..2 {
            let numbered = Numbered { sender: context.index() % 4, number: node.number as u32 };
            let result = context.send(node.counter, numbered);
            node.number += u64::from(result.is_ok());
            node.note(result);
        }
        Ok(())
    }
}

message! {
    /// Passes a `Relay` on, to the node with the same index.
    Upstream { to: Addr<Node> } -> ();
    |_node, context| Ok(context.send(to.sibling(context.index()), Relay {})?)
}

message! {
    /// Sends three more of itself to `to`, which sends them back.
    Flood { to: Addr<Node>, depth: u32 } -> ();
    |node, context| {
        node.total += 1;
        for _ in 0..3 * depth.min(1) {
            node.note(context.send(to, Flood { to: context.address(), depth: depth - 1 }));
        }
        Ok(())
    }
}

message! {
    /// Counts itself, and sends its `children` to some of `size` actors.
    Split { size: u32, depth: u32, seed: u32 } -> ();
    |node, context| {
        node.total += 1;
        for (index, child) in (Split { size, depth, seed }).children() {
            context.send(context.address::<Node>().sibling(index), child)?;
        }
        Ok(())
    }
}

impl Split {
    /// From one to three messages that follow from the seed, each with its actor's index.
    pub fn children(self) -> impl Iterator<Item = (u32, Self)> {
        let Self { size, depth, seed } = self;
        (0..depth.min(1) * (1 + (seed >> 16) % 3)).map(move |child| {
            let seed = (seed ^ child).wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
            ((seed >> 8) % size, Self { size, depth: depth - 1, seed })
        })
    }
}

message! {
    /// Sends each of the numbers from `number` up to `end` to the first three counters of a kernel.
    Scatter { to: Addr<Counter>, number: u32, end: u32 } -> ();
    |_node, context| {
        for index in 0..3 {
            context.send(to.sibling(index), Numbered { sender: 0, number })?;
        }
        if number + 1 < end {
            context.send(context.address::<Node>(), Scatter { to, number: number + 1, end })?;
        }
        Ok(())
    }
}

message! {
    /// Reserves room at both, and only then counts itself and sends to the first `count`.
    Both { to: [Addr<Counter>; 2], count: u32 } -> ();
    |node, context| {
        let permits = [context.reserve(to[0])?, context.reserve(to[1])?];
        node.total += 1;
        permits.into_iter().take(count as usize).for_each(|permit| permit.send(Add(1)));
        Ok(())
    }
}

message! {
    /// Passes through `hops` more nodes, and leaves the reply to a counter.
    Defer { via: Addr<Node>, to: Addr<Counter>, hops: u32, act: Act } -> u64;
    |_node, context| Ok(match hops.checked_sub(1) {
        Some(hops) => context.forward(via, Defer { via: context.address(), to, hops, act })?,
        None => context.forward(to, act)?,
    })
}

message! {
    /// Spawns a counter with this total, sends it `Add(1)`, and keeps its address.
    Beget { beside: Addr<Counter>, total: u32, end: Act } -> Addr<Counter>;
    |node, context| {
        node.counter = context.spawn(beside, Counter { total: total.into(), ..Counter::default() })?;
        context.send(node.counter, Add(1))?;
        end.end().map(|()| node.counter)
    }
}

message! {
    /// Sends `Add(1)` to a counter, and then stops it.
    Dismiss { whom: Addr<Counter> } -> ();
    |_node, context| {
        context.send(whom, Add(1))?;
        Ok(context.stop(whom)?)
    }
}

message! {
    Quit { end: Act } -> ();
    |_node, context| {
        context.stop_self();
        end.end()
    }
}

message! {
    /// Emits the value, and ends as told.
    Shout { value: u32, end: Act } -> ();
    |_node, context| {
        context.emit(u64::from(value))?;
        end.end()
    }
}

message! {
    /// Logs `count` lines, and ends as told.
    Chatter { count: u32, end: Act } -> ();
    |_node, context| {
        for line in 0..count {
            context.log("line {} of {}:", &[line.into(), count.into(), (-1).into(), 0.5f32.into()]);
        }
        end.end()
    }
}

message! {
    Announce { value: u64 } -> ();
    |_node, context| Ok(context.publish(NEWS, Add(value))?)
}

message! {
    /// Sets a timer that sends `Add(1)`, and has `canceller`, if it is anybody, cancel it.
    Remind { to: Addr<Counter>, canceller: Addr<Node>, millis: u32, repeats: u32 } -> Timer;
    |_node, context| {
        let time = Duration::from_millis(millis.into());
        let timer = match repeats {
            0 => context.send_after(time, to, Add(1))?,
            _ => context.send_every(time, to, Add(1))?,
        };
        if canceller != Addr::default() {
            context.send(canceller, Cancel { timer })?;
        }
        Ok(timer)
    }
}

message! {
    Cancel { timer: Timer } -> ();
    |_node, context| Ok(context.cancel(timer)?)
}

actor!(
    Node: Add, Get, Hop, Spray, Relay, Upstream, Flood, Split, Scatter, Both, Defer, Beget, Dismiss,
    Quit, Shout, Chatter, Announce, Remind, Cancel; emits u64
);
