//! Versions 1 to 6 of the checkpoint format, as `docs/checkpoint-format.md` describes them.
//!
//! These types are the format: Borsh writes their fields in order. None may ever change.

use borsh::{BorshDeserialize, BorshSerialize};

pub const MAGIC: [u8; 8] = *b"WARPCKPT";
/// The version that is written. Every earlier one is read too.
pub const VERSION: u32 = 6;
/// These stand for a `stop` and a `clear_poison` where a message's type is given.
pub const STOP: u32 = u32::MAX;
pub const CLEAR: u32 = u32::MAX - 1;

macro_rules! stored {
    ($($item:item)*) => {$(
        #[derive(BorshSerialize, BorshDeserialize, Clone, Debug, Default)]
        $item
    )*};
}

stored! {
    pub struct Header {
        pub magic: [u8; 8],
        pub version: u32,
        /// The CRC-32 and the length of all that follows the header.
        pub checksum: u32,
        pub length: u64,
    }

    /// What must match the program. It comes first, so that a mismatch is found early.
    pub struct Manifest {
        pub program: String,
        pub actors: Vec<ActorTypes>,
    }

    /// An actor's state, and those of its other types of which a value or a subscription is stored.
    pub struct ActorTypes {
        pub state: Type,
        pub messages: Vec<Type>,
        pub event: Option<Type>,
    }

    /// A type as it is stored: what another program needs to tell whether its own is the same.
    #[derive(PartialEq, Eq)]
    pub struct Type {
        /// The name that `#[data]` gave it.
        pub name: String,
        /// The version that `#[data]` gave it.
        pub version: u32,
        /// Its fields, with their offsets and types, as text.
        pub layout: String,
    }

    pub struct Body {
        /// No stored timestamp, and none that was ever given out, is later.
        pub clock: u64,
        pub last_kernel: u32,
        /// In the order of their numbers.
        pub kernels: Vec<Kernel>,
        pub extra: Vec<u8>,
    }

    pub struct Kernel {
        pub number: u32,
        pub name: String,
        /// The position of its actor type in `Manifest::actors`.
        pub actor: u32,
        /// 0 created, 1 active, 2 paused, 3 draining.
        pub state: u8,
        pub actors: u32,
        pub options: Options,
        /// Under one-for-all: whether every actor has stopped, and the record of restarts.
        pub all_stopped: bool,
        pub restarts: u64,
        pub blocks: Vec<Block>,
        pub messages: Vec<Queued>,
        pub timers: Vec<Timer>,
        pub subscriptions: Vec<Subscription>,
        pub events: Vec<Vec<u8>>,
        /// Each entry of its table of buffers, in order, even if empty.
        pub buffers: Vec<Place>,
        /// Version 2 has these after the body, for each kernel in order.
        #[borsh(skip)]
        pub additions: Additions,
        /// Version 3 has these after all kernels' `additions`.
        #[borsh(skip)]
        pub growth: Growth,
        /// Version 4 has these after all kernels' `growth`.
        #[borsh(skip)]
        pub rounds: Option<Rounds>,
        /// Version 6 has these last.
        #[borsh(skip)]
        pub settings: Option<Settings>,
    }

    /// The settings of a kernel that is not in rounds.
    pub struct Settings {
        pub of: Type,
        pub value: Vec<u8>,
    }

    /// The state of a kernel's rounds, between two rounds. The kernel's `room_to_spawn` holds its room for births.
    pub struct Rounds {
        pub seed: u64,
        pub space: Space,
        pub settings: Values,
        /// How many rounds are complete. The next four fields are the results of the last one.
        pub number: u64,
        pub ran: u64,
        pub alive: u32,
        pub is_finished: bool,
        pub total: Values,
        /// A bit for each slot whose actor is awake.
        pub awake: Vec<u32>,
        pub push: Type,
        /// Before version 6: the index of each actor that was woken, and the encoded value that was pushed to it.
        pub woken: Vec<(u32, u64)>,
        /// Version 6 has these after all kernels' rounds, for each kernel in rounds.
        #[borsh(skip)]
        pub timing: Timing,
    }

    /// A kernel's simulated time, and what is on its way to the actors.
    pub struct Timing {
        pub now: u64,
        /// The time of the first letter or delayed push.
        pub later: Option<u64>,
        pub lookahead: u64,
        pub max_delay: u32,
        pub resources: u32,
        /// Whether a `Nearby` space wraps round.
        pub wraps: bool,
        /// The pushes for each coming phase, in ascending order of delay.
        pub pushes: Vec<Pushes>,
        /// For each actor in a contest: its index, what it has won, and the index of the actor that has won it. The
        /// last two are stored plus 1, so that 0 stands for none.
        pub contests: Vec<[u32; 3]>,
        /// With letters: how often each slot's handlers have been called.
        pub calls: Vec<u64>,
        /// Each letter's time and sequence number, and its sender and receiver. Then their values.
        pub envelopes: Vec<([u64; 2], [u32; 2])>,
        pub letters: Values,
    }

    /// The values that actors have pushed to others for one coming phase.
    pub struct Pushes {
        /// How many phases pass before these pushes arrive, and below, whether any was made with a delay over 1.
        pub delay: u32,
        pub is_pending: bool,
        pub woken: Vec<u32>,
        /// The actors that have been pushed a value, and below, those values as encoded words. All zeros mean no push.
        pub indices: Vec<u32>,
        pub codes: Vec<u64>,
    }

    pub enum Space {
        #[default]
        None,
        /// The width and the height.
        Grid([u32; 2]),
        /// Where each vertex's edges begin, and last their end. Then their targets, and their values.
        Graph(Vec<u32>, Vec<u32>, Values),
        /// The bits of the radius, and of the least and the greatest corner.
        Nearby(u32, [[u32; 3]; 2]),
    }

    /// Values of one type, in pieces.
    pub struct Values {
        pub of: Type,
        pub chunks: Vec<Vec<u8>>,
    }

    #[derive(PartialEq, Eq)]
    pub struct Growth {
        /// Whether the kernel grows as actors are spawned. Then it may have more slots than its options say.
        pub grows: bool,
        /// Whether the kernel was launched with a state for each actor. If it also restarts actors, each living one has
        /// its restart state in `Block::seeds`.
        pub has_own_states: bool,
        pub keyed: Option<Keyed>,
    }

    /// What is stored only for a keyed kernel. Such a kernel's blocks hold only its living actors.
    #[derive(PartialEq, Eq)]
    pub struct Keyed {
        pub key_name: String,
        pub key_size: u32,
        pub key_fingerprint: u64,
        pub expiry: Option<Expiry>,
        /// One for each of the kernel's blocks.
        pub blocks: Vec<KeyBlock>,
        /// The key of each queued message that was sent by key, in order.
        pub message_keys: Vec<Vec<u8>>,
    }

    #[derive(PartialEq, Eq)]
    pub struct Expiry {
        /// In microseconds.
        pub idle: u64,
        /// The message that an actor gets when it expires: a position among the stored message types, and its bytes.
        pub message: u32,
        pub payload: Vec<u8>,
    }

    #[derive(PartialEq, Eq)]
    pub struct KeyBlock {
        /// Each actor's index at the time of the save, which stored addresses use. The indices ascend.
        pub indices: Vec<u32>,
        pub keys: Vec<u8>,
        /// If actors expire: for how many microseconds each has been idle.
        pub idle: Vec<u64>,
    }

    #[derive(PartialEq, Eq)]
    pub struct Additions {
        pub overflows: bool,
        pub cancels_timers: bool,
        /// Sets of actors, as indices and generations.
        pub audiences: Vec<Vec<(u32, u32)>>,
        /// What topics and timers have sent, and found no room for yet.
        pub publications: Vec<Publication>,
    }

    #[derive(PartialEq, Eq)]
    pub struct Publication {
        /// A position in `audiences`, and one among the stored message types.
        pub audience: u32,
        pub message: u32,
        pub payload: Vec<u8>,
    }

    pub struct Options {
        pub mailbox: Option<u32>,
        pub workers: Option<u32>,
        pub room_to_spawn: Option<u32>,
        pub initial: Option<Vec<u8>>,
        /// 0 resume, 1 restart, 2 stop, 3 poison.
        pub on_fault: u8,
        pub on_panic: u8,
        pub one_for_all: bool,
        /// The restart limit: the most restarts within a window, and that window in microseconds.
        pub limit: Option<(u32, u64)>,
        pub feeds: Vec<u32>,
        /// 0 production, 1 observable, 2 checked.
        pub tier: u8,
    }

    /// Consecutive slots.
    pub struct Block {
        pub generations: Vec<u32>,
        pub states: Vec<u8>,
        /// If the kernel restarts actors: the first state of each living actor that was spawned, or launched with its
        /// own.
        pub seeds: Vec<u8>,
        /// If it restarts each actor on its own: each slot's record of restarts.
        pub restarts: Vec<u64>,
        /// The positions in this block of the poisoned actors, in ascending order.
        #[borsh(skip)]
        pub poisoned: Vec<u32>,
    }

    /// Version 5 has the kernels' slots, edges and buffers between the manifest and the body, in pieces, so that a save
    /// need not hold them all in memory. Each begins with its kernel's number.
    pub enum Piece {
        #[default]
        End,
        /// The kernel's next block, its keys if it has any, and its poisoned actors.
        Slots(u32, Block, Option<KeyBlock>, Vec<u32>),
        /// The next piece of a graph's offsets, targets and values.
        Edges(u32, Vec<u32>, Vec<u32>, Vec<u8>),
        /// A place in its table of buffers, and the next chunk of that buffer.
        Chunk(u32, u32, Vec<u8>),
    }

    /// An actor of the kernel, and a position among its stored message types.
    #[derive(Copy)]
    pub struct Target {
        pub index: u32,
        pub generation: u32,
        pub message: u32,
    }

    pub struct Queued {
        pub to: Target,
        pub stamp: u64,
        pub payload: Vec<u8>,
    }

    pub struct Timer {
        pub name: [u8; 16],
        pub to: Target,
        /// In microseconds.
        pub remaining: u64,
        pub period: Option<u64>,
        pub payload: Vec<u8>,
    }

    pub struct Place {
        pub generation: u64,
        pub buffer: Option<Buffer>,
    }

    pub struct Buffer {
        /// The fingerprint of its element's layout.
        pub element: u64,
        /// The index and generation of the actor that owns it.
        pub owner: Option<(u32, u32)>,
        /// Its bytes, in pieces.
        pub chunks: Vec<Vec<u8>>,
    }

    pub struct Subscription {
        pub topic: u64,
        pub to: Target,
    }
}

impl Header {
    pub const SIZE: u64 = 24;
}

impl Target {
    /// In a keyed kernel, a queued message that was sent by key has index 0 and this generation.
    pub const BY_KEY: u32 = 1;

    pub fn is_by_key(&self) -> bool {
        self.generation == Self::BY_KEY
    }
}

impl Kernel {
    pub const CREATED: u8 = 0;
    pub const ACTIVE: u8 = 1;
    pub const PAUSED: u8 = 2;
    pub const DRAINING: u8 = 3;
}
