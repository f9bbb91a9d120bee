//! The application's functions from old types to new ones, and the chains that they form.

use std::collections::HashSet;
use std::fmt;

use warpring_core::Data;
use warpring_core::raw::{Layout, from_bytes, to_bytes};

use super::format::Type;
use super::migrate::convert;
use super::values::scrub;
use crate::model::{CheckpointError, difference};

/// How to turn the types of older checkpoints into those of this program, for
/// [`Checkpoint::open_with`](crate::Checkpoint::open_with).
///
/// Keep a copy of each old type, under the name and version that it was stored with:
///
/// ```
/// use warpring::Migrations;
/// use warpring_core::prelude::*;
///
/// #[data(name = "Account")]
/// struct AccountV0 { cents: u32 }
///
/// #[data(name = "Account", version = 1)]
/// struct AccountV1 { cents: u64 }
///
/// #[data(version = 2)]
/// struct Account { cents: u64, limit: Optional<u64> }
///
/// let migrations = Migrations::new()
///     .convert(|old: AccountV0| AccountV1 { cents: old.cents.into() })
///     .convert(|old: AccountV1| Account { cents: old.cents, limit: Optional::None })
///     .renamed_from("Savings");
/// ```
#[derive(Default)]
pub struct Migrations {
    steps: Vec<Step>,
    pub(super) former_names: Vec<String>,
}

/// One of the application's conversions from an old type to a new one.
pub(super) struct Step {
    pub old: &'static Layout,
    pub new: &'static Layout,
    pub convert: Box<Convert>,
}

/// Reads the bytes of an old value, and writes those of the new one. `None` if the old is invalid.
type Convert = dyn Fn(&[u8], &mut [u8]) -> Option<()> + Send + Sync;

impl Migrations {
    /// No migration.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a conversion from `Old` to `New`. It applies to each stored state, message, event or buffer element of type
    /// `Old`, if the program no longer uses `Old` there. If the program does not use `New` there either, the migration
    /// from `New` follows, and so on.
    ///
    /// `Old` must have the stored name, version and layout. `function` must itself convert any types nested in it.
    #[must_use]
    pub fn convert<Old: Data, New: Data>(
        mut self,
        function: impl Fn(Old) -> New + Send + Sync + 'static,
    ) -> Self {
        let convert = move |old: &[u8], new: &mut [u8]| to_bytes(&function(from_bytes(old)?), new);
        self.steps.push(Step { old: Old::LAYOUT, new: New::LAYOUT, convert: Box::new(convert) });
        self
    }

    /// Accepts the checkpoints that the `program!` wrote when it had this name.
    #[must_use]
    pub fn renamed_from(mut self, program: impl Into<String>) -> Self {
        self.former_names.push(program.into());
        self
    }

    /// The type that each migration takes.
    pub(super) fn old_types(&self) -> impl Iterator<Item = &'static Layout> + Clone {
        self.steps.iter().map(|step| step.old)
    }

    fn step_from(&self, old: &Type) -> Option<&Step> {
        self.steps.iter().find(|step| Type::of(step.old) == *old)
    }

    /// Checks that no type has two migrations, and that the migrations form no cycle.
    pub(super) fn check(&self) -> Result<(), CheckpointError> {
        let mut seen = HashSet::new();
        for step in &self.steps {
            let Type { name, version, layout } = Type::of(step.old);
            let next = |step: &&Step| self.step_from(&Type::of(step.new));
            let mut later = std::iter::successors(next(&step), next).take(self.steps.len());
            let problem = if !seen.insert(layout) {
                "has two migrations"
            } else if later.any(|other| std::ptr::eq(other, step)) {
                "is migrated back to itself: give the new type another version"
            } else {
                continue;
            };
            let message = format!("{name:?} version {version} {problem}");
            return Err(CheckpointError::InvalidMigrations(message));
        }
        Ok(())
    }

    /// The steps from a stored type to the first of `current` that they reach. There are none if the stored type is
    /// itself current. The migrations must have passed `check`.
    pub(super) fn chain(
        &self,
        stored: &Type,
        current: &[&'static Layout],
    ) -> Result<Vec<&Step>, CheckpointError> {
        let (current, mut chain) = (Vec::from_iter(current.iter().map(|it| Type::of(it))), vec![]);
        let mut reached = stored.clone();
        while !current.contains(&reached) {
            let Some(step) = self.step_from(&reached) else {
                return Err(self.missing(reached, &chain, current));
            };
            chain.push(step);
            reached = Type::of(step.new);
        }
        Ok(chain)
    }

    /// Fails unless a stored type is one of `current`, or can be converted to one.
    ///
    /// # Errors
    ///
    /// If a conversion is missing, or the migrations are inconsistent.
    pub fn reach(&self, stored: &Type, current: &[&'static Layout]) -> Result<(), CheckpointError> {
        self.check().and_then(|()| self.chain(stored, current)).map(drop)
    }

    /// Checks `count` values that came from another process, converts them to one of the types `current`, and makes
    /// them canonical. Their old type is known by its fingerprint alone. Returns the position of the new type.
    ///
    /// # Errors
    ///
    /// If their type is unknown, they are invalid, or a conversion is missing or fails.
    pub fn admit(
        &self,
        (fingerprint, count): (u64, usize),
        values: &mut Vec<u8>,
        current: &[&'static Layout],
    ) -> Result<usize, String> {
        let position = |wanted| current.iter().position(|it| it.fingerprint == wanted);
        let stored = (current.iter().copied().chain(self.old_types()))
            .find(|it| it.fingerprint == fingerprint)
            .ok_or_else(|| {
                format!("no type or migration there has the fingerprint {fingerprint:016x}")
            })?;
        if count.checked_mul(stored.size) != Some(values.len()) {
            return Err(format!(
                "{} bytes are not {count} values of `{}`",
                values.len(),
                stored.name
            ));
        }
        scrub(stored, values)?;
        if let Some(position) = position(fingerprint) {
            return Ok(position);
        }
        let chain = self.check().and_then(|()| self.chain(&Type::of(stored), current));
        let chain = chain.map_err(|error| error.to_string())?;
        *values = convert(&chain, values, std::iter::repeat_n(true, count))
            .map_err(|error| error.to_string())?;
        let reached = chain.last().and_then(|last| position(last.new.fingerprint));
        reached.ok_or_else(|| format!("`{}` has another alignment", stored.name))
    }

    /// The error for a chain that ends at `reached`. It compares that with the type that is most likely
    /// meant to follow: the next version of that name, in a migration or else in the program.
    fn missing(&self, reached: Type, chain: &[&Step], current: Vec<Type>) -> CheckpointError {
        let is_passed = |old: &Layout| chain.iter().any(|it| it.old.fingerprint == old.fingerprint);
        let taken = (self.old_types().filter(|old| !is_passed(old)).map(Type::of))
            .filter(|old| old.version >= reached.version);
        let next = (taken.map(|old| (old, "another migration's")))
            .chain(current.into_iter().map(|new| (new, "this program's")))
            .filter(|(other, _)| other.name == reached.name)
            .min_by_key(|(other, _)| (other.version < reached.version, other.version));
        let difference = match next {
            None => "this program has no type of that name there".into(),
            Some((Type { version, layout, .. }, place)) => {
                // A layout's text begins with the type's name and version, up to the first colon.
                let is_alike = layout.split_once(':').map(|it| it.1)
                    == reached.layout.split_once(':').map(|it| it.1);
                let words =
                    difference(&reached.layout, &layout).unwrap_or_else(|| match is_alike {
                        true => "the layout is the same".into(),
                        false => format!("the layout {:?} has become {layout:?}", reached.layout),
                    });
                format!("in {place} version {version}, {words}")
            }
        };
        CheckpointError::MissingMigration {
            name: reached.name,
            version: reached.version,
            difference,
        }
    }
}

impl fmt::Debug for Migrations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self.steps.iter().map(|Step { old, new, .. }| {
            format!("{}#{} -> {}#{}", old.name, old.version, new.name, new.version)
        });
        (f.debug_struct("Migrations"))
            .field("steps", &Vec::from_iter(steps))
            .field("former_names", &self.former_names)
            .finish()
    }
}
