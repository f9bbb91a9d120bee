//! The PTX memory model for one grid: the race checker, and the delay of stores to the host.
//!
//! Nothing here outlives a grid, since the end of one launch is ordered before the next.

mod clock;
mod delay;
mod history;
mod host;
mod threads;

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use self::delay::Delay;
use self::history::{History, Record};
use self::host::Host;
use self::threads::{Release, Threads};
use crate::Code;
use crate::code::Fault;
use crate::device::Device;
use crate::exec::Launch;
use crate::memory::Region;
use crate::ptx::Program;
use crate::ptx::order::{Order, Scope};

/// One lane's load, store or atomic.
#[derive(Clone, Copy)]
pub struct Access {
    /// The lane's number among those of all resident blocks.
    pub thread: usize,
    pub instruction: u32,
    pub order: Order,
    pub address: u64,
    pub size: u64,
}

impl Access {
    /// The address of the aligned 8-byte word that holds it.
    fn word(self) -> u64 {
        self.address & !7
    }

    /// A bit for each byte of that word that it touches.
    fn bytes(self) -> u8 {
        u8::MAX >> (8 - self.size) << (self.address & 7)
    }

    fn shift(self) -> u64 {
        8 * (self.address & 7)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Load,
    Store,
    Atomic,
    /// `red`, which unlike `atom` is no read that a fence could acquire through.
    Reduction,
}

impl Kind {
    fn writes(self) -> bool {
        self != Self::Load
    }
}

/// A map from addresses. Every access looks one up, so the hash is one multiplication.
type WordMap<T> = HashMap<u64, T, BuildHasherDefault<AddressHasher>>;

#[derive(Default)]
struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, address: u64) {
        let product = u128::from(self.0 ^ address) * 0x9e37_79b9_7f4a_7c15;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[derive(Default)]
struct Word {
    history: History,
    releases: Vec<Release>,
}

pub struct Model<'a> {
    program: &'a Program,
    threads: Threads,
    words: WordMap<Word>,
    /// Present if races are checked.
    host: Option<Host>,
    delay: Option<Delay<'a>>,
}

impl<'a> Model<'a> {
    /// `None` unless a setting asks for it.
    pub fn new(device: &'a Device, launch: &'a Launch) -> Option<Self> {
        let (settings, memory) = (&device.settings, &device.memory);
        (settings.races || settings.delay).then(|| {
            let threads = Threads::new(launch.resident_blocks() as usize, launch.first_thread(1));
            Self {
                program: &launch.program,
                host: settings.races.then(|| Host::new(memory, threads.host())),
                delay: settings.delay.then(|| Delay::new(memory, launch.seed)),
                threads,
                words: WordMap::default(),
            }
        })
    }

    /// Notes an access, and fails if it races with another lane's.
    pub fn access(&mut self, access: Access, kind: Kind) -> Result<(), Box<Fault>> {
        let word = self.words.entry(access.word()).or_default();
        if matches!(kind, Kind::Load | Kind::Atomic) {
            self.threads.read(access, &word.releases);
        }
        if self.host.is_some()
            && let Some(earlier) = word.history.add(access, kind, &self.threads)
        {
            return Err(self.race(access, "nothing orders this access after", earlier));
        }
        if kind.writes() {
            self.threads.write(access, kind != Kind::Store, &mut word.releases);
            self.flush_if_released(access.thread, access.order);
        }
        Ok(())
    }

    pub fn load_from_host(&mut self, region: &Region, access: Access) -> Result<u64, Box<Fault>> {
        if let Some(delay) = &mut self.delay {
            delay.land_word(access.word());
        }
        let word = region.word(access.word());
        self.look_for_host_write(region, access, word)?;
        self.check_against_host(access)?;
        self.access(access, Kind::Load)?;
        Ok(word >> access.shift() & u64::MAX >> (64 - 8 * access.size))
    }

    pub fn store_to_host(
        &mut self,
        region: &Region,
        access: Access,
        value: u64,
    ) -> Result<(), Box<Fault>> {
        // A word that awaits a store of ours would look as if the host had put its old value back.
        if !self.delay.as_ref().is_some_and(|delay| delay.is_pending(access.word())) {
            self.look_for_host_write(region, access, region.word(access.word()))?;
        }
        self.check_against_host(access)?;
        let epoch = self.threads.epoch(access.thread);
        self.access(access, Kind::Store)?;
        if let Some(host) = &mut self.host {
            host.note_store(access.word(), access.bytes(), value << access.shift());
            let releases = self.words[&access.word()].releases.iter();
            let own = releases.filter(|it| it.view.thread == access.thread);
            own.filter(|it| it.scope == Scope::System)
                .for_each(|it| host.published.learn(&it.view));
        }
        match &mut self.delay {
            Some(delay) => delay.store(access, epoch, value),
            None => region.store(access.address, access.size, value),
        }
        Ok(())
    }

    pub fn fence(&mut self, thread: usize, order: Order) {
        self.threads.fence(thread, order);
        self.flush_if_released(thread, order);
    }

    pub fn barrier(&mut self, threads: impl Iterator<Item = usize>) {
        self.threads.barrier(&threads.collect::<Vec<_>>());
    }

    /// Lets time pass for the stores that are on their way.
    pub fn advance(&mut self, instructions: u32) {
        if let Some(delay) = &mut self.delay {
            delay.advance(instructions);
        }
    }

    /// A release at system scope lands the stores that happen before it.
    fn flush_if_released(&mut self, thread: usize, order: Order) {
        if let Some(delay) = &mut self.delay
            && order.releases
            && order.scope == Some(Scope::System)
        {
            delay.land(|store| self.threads.precedes((store.access.thread, store.epoch), thread));
        }
    }

    /// Treats a change in the word of `access`, which now holds `value`, as a write by the host.
    fn look_for_host_write(
        &mut self,
        region: &Region,
        access: Access,
        value: u64,
    ) -> Result<(), Box<Fault>> {
        let change = self.host.as_mut().and_then(|host| host.look(region, access.word(), value));
        let Some(host::Change { bytes, view }) = change else { return Ok(()) };
        let word = self.words.entry(access.word()).or_default();
        let published = |thread, epoch| view.others.epoch(thread) >= epoch;
        if let Some(earlier) = word.history.overwrite(bytes, published) {
            let what = "the host has overwritten it, though no release at system scope follows";
            return Err(self.race(access, what, earlier));
        }
        word.releases.retain(|it| it.bytes & bytes == 0);
        word.releases.push(Release { view, scope: Scope::System, bytes });
        Ok(())
    }

    fn check_against_host(&self, access: Access) -> Result<(), Box<Fault>> {
        let host = self.host.as_ref().filter(|_| access.order.scope != Some(Scope::System));
        match host.and_then(|host| host.latest_change(access.word(), access.bytes())) {
            Some(change) if !self.threads.precedes(change, access.thread) => {
                let what = "the host has changed it, and no acquire at system scope comes between";
                Err(race(access, what))
            }
            _ => Ok(()),
        }
    }

    #[cold]
    fn race(&self, access: Access, what: &str, (record, thread): (Record, usize)) -> Box<Fault> {
        let kind = if record.kind.writes() { "write" } else { "read" };
        let (block, thread) = (thread / self.threads.per_block, thread % self.threads.per_block);
        let place = self.program.quote(record.instruction as usize);
        race(
            access,
            &format!("{what} the {kind} by resident block {block}, thread {thread}, {place}"),
        )
    }
}

fn race(access: Access, what: &str) -> Box<Fault> {
    Fault::new(Code::LAUNCH_FAILED, format!("data race at {:#x}: {what}", access.address))
}
