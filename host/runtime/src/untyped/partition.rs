//! Waves of messages into a kernel that is one partition, and all that comes back out.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::mem::take;
use std::time::Duration;

use warpring_core::raw::{Flag, Keys, Layout};

use super::AnyKernel;
use super::launch::no_such_message;
use super::values::{checked, checked_keys};
use crate::model::{AskError, Error};
use crate::port::{Claim, Ports, Priority, RawMessage};
use crate::services::Exports;
use crate::util::{Deadline, cooperate, with_size};

/// What a wave wants of an actor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// To handle a message that has this tag.
    Tell(u16),
    /// To handle such a message, and reply.
    Ask(u16),
    /// To stop, if the key has an actor.
    Stop,
    /// To stop, if the key has an actor, and to give an empty reply.
    StopAndReply,
    /// To go on with its state, if it is poisoned.
    Clear,
    /// Like `Clear`, and to give an empty reply.
    ClearAndReply,
    /// To reply with its state, whose padding may hold any bytes. This creates no actor.
    Read,
}

/// One request to each of some keys.
#[derive(Clone, Copy, Debug)]
pub struct WaveGroup<'a> {
    /// What is wanted of them.
    pub request: Request,
    /// The keys.
    pub keys: &'a [u8],
    /// A message for each key, if the request has a tag.
    pub messages: &'a [u8],
}

/// How a request that wanted a reply has ended.
#[derive(Clone, Copy, Debug)]
pub enum Reply<'a> {
    /// With this reply. The bytes can be invalid if the `ask` was forwarded to a handler with another type of reply.
    Value(&'a [u8]),
    /// The key of a [`Request::Read`] has no actor.
    NoActor,
    /// The key of a [`Request::Read`] is poisoned, and has this state.
    Poisoned(&'a [u8]),
    /// The handler has forwarded the `ask`, as the send at this position in [`Exports::sends`].
    Forwarded(usize),
    /// With no reply.
    Failed(AskError<()>),
}

/// What a kernel is doing, for a caller that decides how long a wave may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Activity {
    /// A number that changes whenever a handler returns.
    pub progress: u64,
    /// Whether one of the kernel's own handlers is running. If not, it may be waiting for another kernel's.
    pub is_in_handler: bool,
    /// The runtime's [stall timeout](crate::RuntimeBuilder::stall_timeout).
    pub stall_timeout: Duration,
}

/// A group whose bytes have been checked.
struct Group<'a> {
    tag: u16,
    /// The size of a reply, if one is wanted.
    reply_size: Option<usize>,
    keys: Cow<'a, [u8]>,
    messages: Cow<'a, [u8]>,
}

/// The position of a message's group in its wave, and its own position in that group.
type Position = (usize, usize);

/// The messages of one group that go through one channel.
struct ChannelBatch {
    group: usize,
    /// The position of each in the group, and its place in the kernel.
    messages: Vec<(u32, (u32, u32))>,
    sent: usize,
}

#[derive(Default)]
struct Channel {
    unsent: VecDeque<ChannelBatch>,
    /// The asks that await their replies.
    flying: VecDeque<(Position, Claim)>,
}

impl AnyKernel {
    /// Sends a *wave* of requests to a kernel that was launched as a
    /// [partition](super::Population::Keyed::partition_of), and waits until all are handled. Each key gets its requests
    /// in the order of the groups. `on_reply` gets the position of a request's group, and its position in that group.
    ///
    /// A partition's handlers send nothing within their runtime. Their sends by key and their events are returned. They
    /// all come from this wave, provided that the kernel has no other sender meanwhile.
    ///
    /// It waits however long a handler takes, and for memory. [`activity`](Self::activity) tells whether the wave is
    /// making progress.
    ///
    /// # Errors
    ///
    /// If the kernel is no partition, or a tag or a value is invalid. Nothing is sent then. Also if the kernel has
    /// ended, or the device was lost. After that, or if the future is dropped, the kernel is of no more use.
    pub async fn run_wave(
        &self,
        groups: &[WaveGroup<'_>],
        mut on_reply: impl FnMut((usize, usize), Reply<'_>),
    ) -> Result<Exports, Error> {
        let Some((exports, key)) = self.live().services.exports.as_ref().zip(self.key) else {
            return Err(Error::Invalid(format!("kernel {:?} is no partition", self.name())));
        };
        let groups = groups.iter().map(|group| self.check_group(group, key));
        let groups = groups.collect::<Result<Vec<_>, _>>()?;
        let on_answer = |position: Position, claim: &Claim, cell: Result<&[u8], AskError<()>>| {
            let group = &groups[position.0];
            let size = group.reply_size.unwrap_or(0);
            let reply = match cell {
                // The cell has a word that is 0 for no actor and 2 for a poisoned one, and then the state.
                Ok([0, ..]) if u32::from(group.tag) == Flag::READ => Reply::NoActor,
                Ok(cell @ [2, ..]) if u32::from(group.tag) == Flag::READ => {
                    Reply::Poisoned(&cell[8..][..size])
                }
                Ok(cell) if u32::from(group.tag) == Flag::READ => Reply::Value(&cell[8..][..size]),
                Ok(cell) => Reply::Value(&cell[..size]),
                Err(
                    error @ (AskError::Fault(_)
                    | AskError::Panicked
                    | AskError::Poisoned
                    | AskError::NoRoom),
                ) => Reply::Failed(error),
                Err(error) => {
                    let send = exports.lock().forwards.remove(&claim.name());
                    send.map_or(Reply::Failed(error), Reply::Forwarded)
                }
            };
            on_reply(position, reply);
        };
        pump(self, &groups, on_answer).await?;
        Ok(take(&mut *exports.lock()))
    }

    /// What the kernel is doing now.
    pub fn activity(&self) -> Activity {
        let ports = self.ports();
        let beats = Vec::from_iter((0..ports.workers()).filter_map(|it| ports.heartbeat(it)));
        Activity {
            progress: beats.iter().fold(ports.progress(), |sum, &beat| sum.wrapping_add(beat)),
            is_in_handler: !beats.is_empty(),
            stall_timeout: self.live().services.all.stall_timeout,
        }
    }

    /// The kernel's error if it lacks memory. A wave's messages then wait, and its asks for new keys fail.
    pub fn shortage(&self) -> Option<Error> {
        self.ports().shortage()
    }

    fn check_group<'a>(
        &self,
        group: &WaveGroup<'a>,
        key: &'static Layout,
    ) -> Result<Group<'a>, Error> {
        let (actor, count) = (self.actor_type(), group.keys.len() / key.size);
        let (tag, reply_size, messages) = match group.request {
            request @ (Request::Tell(tag) | Request::Ask(tag)) => {
                let [message, reply] = (actor.handler)(tag.into()).ok_or_else(no_such_message)?;
                let reply_size = (request == Request::Ask(tag)).then_some(reply.size);
                (tag, reply_size, checked(message, group.messages, count)?)
            }
            Request::Stop => (Flag::STOP as u16, None, Cow::default()),
            Request::StopAndReply => (Flag::STOP as u16, Some(0), Cow::default()),
            Request::Clear => (Flag::CLEAR as u16, None, Cow::default()),
            Request::ClearAndReply => (Flag::CLEAR as u16, Some(0), Cow::default()),
            Request::Read => (Flag::READ as u16, Some(actor.state.size), Cow::default()),
        };
        Ok(Group { tag, reply_size, keys: checked_keys(key, group.keys, count)?, messages })
    }
}

/// Sends a wave's messages, and returns once all are handled and their reports have been read. `on_answer` gets the
/// bytes of each `ask`'s cell.
async fn pump(
    kernel: &AnyKernel,
    groups: &[Group<'_>],
    mut on_answer: impl FnMut(Position, &Claim, Result<&[u8], AskError<()>>),
) -> Result<(), Error> {
    let ports = kernel.ports();
    let mut channels = sort_by_channel(ports, groups);
    // Returns whether the channel is done.
    let mut advance = |channel: &mut Channel| {
        let answered = channel.flying.iter().map_while(|(position, claim)| {
            ports.reply_bytes(claim).map(|reply| on_answer(*position, claim, reply))
        });
        let answered = answered.count();
        ports.give_back(channel.flying.drain(..answered).map(|(_, claim)| claim));
        channel.send(ports, groups)?;
        Ok::<_, Error>(channel.unsent.is_empty() && channel.flying.is_empty())
    };
    let mut sent = Ok(false);
    let is_over = || {
        sent = channels.iter_mut().try_fold(true, |all, channel| Ok(advance(channel)? && all));
        let is_over = sent.as_ref().map_or(true, |&is_done| is_done && ports.seems_quiet());
        (is_over || ports.check().is_err()).then_some(())
    };
    let mut never = Deadline::NEVER;
    ports.until(&mut never, is_over).await;
    cooperate(16).await;
    ports.check().and(sent).map(drop)
}

fn sort_by_channel(ports: &Ports, groups: &[Group<'_>]) -> Vec<Channel> {
    let (route, count) = (ports.spec.plan.route(), ports.channels());
    let mut channels = Vec::from_iter((0..count).map(|_| Channel::default()));
    let mut sorted = vec![Vec::new(); count];
    for (group, Group { keys, .. }) in groups.iter().enumerate() {
        with_size(
            route.keys.size as usize,
            #[inline(always)]
            |size| {
                let place = |(at, key)| (at as u32, route.locate(route.keys.hash(key)));
                let messages = keys.chunks_exact(size).enumerate().map(place);
                match &mut sorted[..] {
                    [only] => only.extend(messages),
                    _ => messages.for_each(|it| sorted[ports.channel_of(it.1.0)].push(it)),
                }
            },
        );
        for (channel, messages) in channels.iter_mut().zip(&mut sorted) {
            if !messages.is_empty() {
                channel.unsent.push_back(ChannelBatch { group, messages: take(messages), sent: 0 });
            }
        }
    }
    channels
}

impl Channel {
    /// Sends as many messages as there is room for.
    fn send(&mut self, ports: &Ports, groups: &[Group<'_>]) -> Result<(), Error> {
        let Some(&(_, (worker, _))) = self.unsent.front().map(|unsent| &unsent.messages[0]) else {
            return Ok(());
        };
        let mut batch = ports.open(worker, Priority::Sender)?;
        let (stamp, key_size) = (batch.stamp(), ports.spec.plan.route().keys.size as usize);
        while let Some(unsent) = self.unsent.front_mut() {
            let (group, rest) = (&groups[unsent.group], &unsent.messages[unsent.sent..]);
            let size = group.messages.len() / (group.keys.len() / key_size);
            unsent.sent += with_size(
                key_size,
                #[inline(always)]
                |key_size| {
                    if group.reply_size.is_some() {
                        for (sent, &(at, place)) in rest.iter().enumerate() {
                            let message = group.message(at, place, [size, key_size]);
                            let Ok(claim) = batch.ask(message, stamp, false) else { return sent };
                            self.flying.push_back(((unsent.group, at as usize), claim));
                        }
                        return rest.len();
                    }
                    with_size(
                        size,
                        #[inline(always)]
                        |size| {
                            let messages = (rest.iter())
                                .map(|&(at, place)| group.message(at, place, [size, key_size]));
                            batch.tell_all(messages, stamp).0
                        },
                    )
                },
            );
            if self.unsent.pop_front_if(|unsent| unsent.sent == unsent.messages.len()).is_none() {
                break;
            }
        }
        Ok(())
    }
}

impl Group<'_> {
    #[inline(always)]
    fn message(&self, at: u32, place: (u32, u32), [size, key_size]: [usize; 2]) -> RawMessage<'_> {
        let range = |size| at as usize * size..(at as usize + 1) * size;
        RawMessage {
            parts: [&self.messages[range(size)], &self.keys[range(key_size)]],
            ..RawMessage::of_bytes(place, Keys::generation(size), self.tag, &[])
        }
    }
}
