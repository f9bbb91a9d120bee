//! Copies typed values and bytes into parcels, and out of them.

use warpring_core::raw::{Items, RawAddr, canonical_bytes, canonical_key};
use warpring_core::{Accepts, Addr, Data};

use super::{Ended, Format, Pipeline};
use crate::model::{AskError, Error, SendError};
use crate::port::Ports;
use crate::untyped::AnyKernel;
use crate::untyped::messages::Ending;
use crate::untyped::naming::{ByAddress, ByIndex, ByKey, Naming};
use crate::util::decode;

/// A way to name an actor in a parcel.
pub(crate) trait StagedName: Naming {
    const ITEMS: Items;
    const SIZE: usize;

    /// Writes `SIZE` bytes, or hands the name back if the kernel can have no such actor.
    fn write(ports: &Ports, name: Self::Name, to: &mut [u8]) -> Result<(), Self::Name>;

    fn read(ports: &Ports, bytes: &[u8]) -> Self::Name;
}

impl StagedName for ByIndex {
    const ITEMS: Items = Items::BY_INDEX;
    const SIZE: usize = 4;

    #[inline(always)]
    fn write(ports: &Ports, index: u32, to: &mut [u8]) -> Result<(), u32> {
        to.copy_from_slice(&index.to_le_bytes());
        if index < ports.spec.actors { Ok(()) } else { Err(index) }
    }

    fn read(_: &Ports, bytes: &[u8]) -> u32 {
        decode(bytes)
    }
}

impl<A> StagedName for ByAddress<A> {
    const ITEMS: Items = Items::BY_ADDRESS;
    const SIZE: usize = 8;

    #[inline(always)]
    fn write(ports: &Ports, name: Addr<A>, to: &mut [u8]) -> Result<(), Addr<A>> {
        let address = name.raw();
        to.copy_from_slice(canonical_bytes(&mut [address.index, address.generation]));
        Self::find(ports, name).map(drop)
    }

    fn read(ports: &Ports, bytes: &[u8]) -> Addr<A> {
        let [index, generation] = decode(bytes);
        Addr::from_raw(RawAddr::new(ports.id, index, generation))
    }
}

impl<K: Data> StagedName for ByKey<K> {
    const ITEMS: Items = Items::BY_KEY;
    const SIZE: usize = size_of::<K>();

    #[inline(always)]
    fn write(_: &Ports, mut key: K, to: &mut [u8]) -> Result<(), K> {
        to.copy_from_slice(canonical_key(&mut key));
        Ok(())
    }

    fn read(_: &Ports, bytes: &[u8]) -> K {
        decode(bytes)
    }
}

/// Element `item` of an array whose elements have this size.
#[inline(always)]
fn element(array: &[u8], item: usize, size: usize) -> &[u8] {
    &array[item * size..][..size]
}

/// Copies messages into a parcel's arrays, until those are full, the iterator ends, or a name has no actor. That message
/// goes into `stray`. Returns how many it has copied.
#[inline(always)]
fn stage<N: StagedName, M: Data>(
    ports: &Ports,
    messages: impl Iterator<Item = (N::Name, M)>,
    [names, payloads]: [&mut [u8]; 2],
    stray: &mut Option<(N::Name, M)>,
) -> usize {
    let mut count = 0;
    for (place, (name, mut message)) in names.chunks_exact_mut(N::SIZE).zip(messages) {
        if let Err(name) = N::write(ports, name, place) {
            *stray = Some((name, message));
            break;
        }
        payloads[count * size_of::<M>()..][..size_of::<M>()]
            .copy_from_slice(canonical_bytes(&mut message));
        count += 1;
    }
    count
}

impl AnyKernel {
    /// Begins a typed call. `None` if it must go through the stream, because no parcel number or no memory for a parcel
    /// is free.
    pub(in crate::untyped) async fn typed_pipeline<N: StagedName, A: Accepts<M>, M: Data>(
        &self,
        most: Option<usize>,
        is_ask: bool,
    ) -> Option<Pipeline> {
        let (tag, reply) = (A::TAG.into(), is_ask.then_some(A::Reply::LAYOUT));
        let format =
            Format { tag, items: N::ITEMS, receiver_size: N::SIZE, message: M::LAYOUT, reply };
        self.pipeline(format, most.unwrap_or(usize::MAX), None).await.ok()
    }
}

impl Pipeline {
    /// Sends the remaining messages of a typed `tell_all` in parcels.
    pub(in crate::untyped) async fn tell<N: StagedName, M: Data>(
        mut self,
        ports: &Ports,
        messages: &mut impl Iterator<Item = (N::Name, M)>,
    ) -> Result<(), SendError<Vec<(N::Name, M)>>> {
        let (mut unsent, mut stray) = (Vec::new(), None);
        let hand_back = |Ended { failures, arrays: [names, payloads, _], .. }: Ended<'_>| {
            unsent.extend(failures.iter().map(|&(item, _)| {
                let name = N::read(ports, element(names, item as usize, N::SIZE));
                (name, decode(element(payloads, item as usize, size_of::<M>())))
            }));
        };
        // A `tell` fails only by being refused.
        _ = self
            .run(|_, _, arrays| stage::<N, M>(ports, &mut *messages, arrays, &mut stray), hand_back)
            .await;
        let refusal = self.refusal().or(stray.as_ref().map(|_| SendError::NoSuchActor(())));
        unsent.extend(stray);
        refusal.map_or(Ok(()), |refusal| Err(refusal.of(unsent)))
    }

    /// Sends the remaining messages of a typed `ask_all` in parcels.
    pub(in crate::untyped) async fn ask<N: StagedName, M: Data, R: Data>(
        mut self,
        ports: &Ports,
        messages: &mut impl Iterator<Item = (N::Name, M)>,
        on_reply: &mut impl FnMut(Result<R, AskError<M>>),
    ) -> Result<(), Error> {
        let answer = |ended: Ended<'_>| {
            let [_, payloads, replies] = ended.arrays;
            for (replied, failure) in ended.runs() {
                let item = replied.end;
                replied
                    .for_each(|item| on_reply(Ok(decode(element(replies, item, size_of::<R>())))));
                if let Some(error) = failure {
                    on_reply(Err(
                        error.with_message(|| decode(element(payloads, item, size_of::<M>())))
                    ));
                }
            }
        };
        let mut stray = None;
        let result = self
            .run(|_, _, arrays| stage::<N, M>(ports, &mut *messages, arrays, &mut stray), answer)
            .await;
        let Some((_, message)) = stray else {
            return result;
        };
        on_reply(Err(AskError::Refused(SendError::NoSuchActor(message))));
        result.and(Err(Error::NoSuchActor))
    }

    /// Sends all `count` messages of an untyped call. `inputs` has the bytes of the receivers and of the messages. All
    /// the slices are empty if the arrays are on the device.
    pub(in crate::untyped) async fn send_bytes(
        mut self,
        count: usize,
        inputs: [&[u8]; 2],
        replies: &mut [u8],
    ) -> Ending {
        let (size, mut first_failure) = (replies.len() / count.max(1), None);
        let fill = |first: usize, capacity: usize, arrays: [&mut [u8]; 2]| {
            let length = capacity.min(count - first);
            for (to, from) in arrays.into_iter().zip(inputs) {
                let size = from.len() / count.max(1);
                to[..length * size].copy_from_slice(&from[first * size..][..length * size]);
            }
            length
        };
        let copy_replies = |ended: Ended<'_>| {
            for (replied, failure) in ended.runs() {
                if let Some(error) = failure {
                    first_failure.get_or_insert((error.into(), Some(ended.first + replied.end)));
                }
                let bytes = ended.arrays[2]
                    .get(replied.start * size..replied.end * size)
                    .unwrap_or_default();
                replies[(ended.first + replied.start) * size..][..bytes.len()]
                    .copy_from_slice(bytes);
            }
        };
        let result = self.run(fill, copy_replies).await;
        Ending { first_failure, result }
    }
}

impl Ended<'_> {
    /// Each run of items that have replies, with the failure of the item that follows it.
    fn runs(&self) -> impl Iterator<Item = (std::ops::Range<usize>, Option<AskError<()>>)> {
        let failures = self.failures.iter().map(|&(item, error)| (item as usize, Some(error)));
        let ends = failures.chain([(self.count, None)]);
        ends.scan(0, |start, (end, failure)| {
            Some((std::mem::replace(start, end + 1)..end, failure))
        })
    }
}
