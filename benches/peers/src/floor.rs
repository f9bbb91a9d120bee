//! The floor under an `ask`: two rtrb rings and two threads that do nothing but spin.

use std::hint::spin_loop;
use std::thread;
use std::time::Instant;

use rtrb::{Consumer, RingBuffer};

use crate::contest::{Peer, each, median};
use crate::work::{ASKS, INITIAL};

fn receive(ring: &mut Consumer<u64>) -> u64 {
    loop {
        match ring.pop() {
            Ok(value) => return value,
            Err(_) => spin_loop(),
        }
    }
}

fn sample() -> f64 {
    let (mut request, mut requests) = RingBuffer::new(64);
    let (mut reply, mut replies) = RingBuffer::new(64);
    let counter = thread::spawn(move || {
        let mut total = INITIAL;
        for _ in 1..=ASKS {
            total += receive(&mut requests);
            reply.push(total).unwrap();
        }
    });
    let (mut total, mut times) = (INITIAL, Vec::with_capacity(ASKS as usize));
    for amount in 1..=ASKS {
        total += amount;
        let start = Instant::now();
        request.push(amount).unwrap();
        assert_eq!(receive(&mut replies), total);
        times.push(each(start, 1));
    }
    counter.join().unwrap();
    median(times)
}

pub fn ask() -> Vec<Peer> {
    vec![("rtrb", Box::new(sample))]
}
