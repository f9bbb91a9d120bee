//! The router, between the host and a worker.

use std::boxed::Box;

use super::check;
use super::rig::{Keep, Node, Rig, SHAPE};
use crate::raw::*;

/// A parcel of one `ask`, with all its arrays.
#[repr(C)]
struct Memory {
    parcel: Parcel,
    portion: Portion,
    columns: [Column; 2],
    /// The receiver, the message, the reply, the item's index and rank, two counts, the findings and the cell.
    words: [u64; 13],
}

/// Makes such a parcel for node 0, and returns its address and that of its reply.
fn parcel(rig: &Rig, shape: Shape) -> (u64, u64) {
    let plan = Plan::new(&ActorType::of::<Node>().sizes, shape).unwrap();
    let (mut words, portion) = ([0; 13], Portion { skip: 0, count: 1, number: 0 });
    words[1] = 7;
    let (parcel, columns) = (plan.parcel(rig.maps[0].route.base), [Column::new(0, 0, 0, 0); 2]);
    let memory = Box::leak(Box::new(Memory { parcel, portion, columns, words }));
    let start = core::ptr::from_mut(memory).expose_provenance() as u64;
    let word = |number: u64| start + core::mem::offset_of!(Memory, words) as u64 + 8 * number;
    let columns = start + core::mem::offset_of!(Memory, columns) as u64;
    memory.columns = [1, 2].map(|number| Column::new(word(number), 8, 0, 8));
    memory.parcel = Parcel {
        tag: <Node as crate::Accepts<Keep>>::TAG.into(),
        count: 1,
        index: 1,
        number: 0,
        receivers: Column::new(word(0), 8, 0, 8),
        inputs: columns,
        outputs: columns + size_of::<Column>() as u64,
        input_count: 1,
        output_count: 1,
        bins: 1,
        indices: word(3),
        ranks: word(4),
        tile_counts: word(5),
        totals: word(6),
        portions: start + core::mem::offset_of!(Memory, portion) as u64,
        findings: word(7),
        cells: word(10),
        ..parcel
    };
    (start, word(2))
}

fn run(parcel: u64, stage: RouterStage) {
    // SAFETY: the model runs the stages in their order, and gathers only once the worker has taken the message.
    unsafe { route(RouterLaunch { parcel, stamp: Stamp::ZERO, stage }, 0, 1) };
}

#[test]
fn a_routed_ask_reaches_its_worker_and_the_status_vouches_for_its_reply() {
    check(2, &["route-to-mailbox", "take-slot", "free-and-take-slots"], || {
        let shape = Shape { workers: 1, slots: 1, stream: 1, ..SHAPE };
        let rig = Rig::running(shape);
        let (parcel, reply) = parcel(&rig, shape);
        [RouterStage::RANK, RouterStage::SCAN].into_iter().for_each(|stage| run(parcel, stage));
        let worker = rig.spawn(|rig| rig.steps(0, 1));
        run(parcel, RouterStage::DELIVER);
        // SAFETY: the kernel has a stream, and this only reads a word that the worker shows.
        let tail = unsafe { super::super::StatusView::new(&rig.maps[0]) }.shown(Status::ENDS.start);
        let is_taken = arch::acquire!(tail, "host") == 1;
        if is_taken {
            run(parcel, RouterStage::GATHER);
        }
        rig.finish([worker]);
        if !is_taken {
            run(parcel, RouterStage::GATHER);
        }
        // SAFETY: the parcel is never freed, and nothing writes it any more.
        assert_eq!(unsafe { super::super::Place::<u64>::at(reply) }.get(), 107);
    });
}
