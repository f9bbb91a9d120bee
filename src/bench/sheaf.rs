//! Whether the sections over each pair of sets in a cover agree where the sets meet.

use std::collections::BTreeMap;

use warpring::bench::{Scale, Setup, Workload};
use warpring::{Error, Kernel};
use warpring_actors::conformance::{Compare, Gluer, Overlap};

use super::vectors::{PROGRAM, scrambled, teams};

const SETS: u32 = 12;
/// The set whose section is spoiled.
const VICTIM: &str = "U3";

/// A value for each point of a set.
type Section = BTreeMap<u32, i64>;

struct Cover {
    names: Vec<String>,
    sections: BTreeMap<String, Section>,
}

impl Cover {
    /// Sets of about a third of the points, with the restrictions of one function.
    fn compatible(points: u32) -> Self {
        let names: Vec<_> = (0..SETS).map(|set| format!("U{set}")).collect();
        let section = |set: u32| {
            let is_in = |&point: &u32| scrambled((point * SETS + set).into()).is_multiple_of(3);
            (0..points).filter(is_in).map(|point| (point, scrambled(point.into()) as i64)).collect()
        };
        Self { sections: names.iter().cloned().zip((0..).map(section)).collect(), names }
    }

    /// Each set's section, or an error that names the set which has none.
    fn sections(&self) -> Result<Vec<&Section>, Error> {
        let missing = |name| Error::Invalid(format!("the set {name} has no section"));
        self.names.iter().map(|name| self.sections.get(name).ok_or_else(|| missing(name))).collect()
    }

    /// Launches an actor for each pair, once every section is known to be there.
    async fn launch(&self, setup: &mut Setup<'_>) -> Result<(Kernel<Gluer>, Vec<Compare>), Error> {
        let (mut points, mut values, mut sets) = (Vec::new(), Vec::new(), Vec::new());
        for section in self.sections()? {
            sets.push([points.len(), points.len() + section.len()].map(|end| end as u32));
            points.extend(section.keys());
            values.extend(section.values());
        }
        let kernel = setup.launch("gluers", pairs(&sets).count() as u32, teams(setup)).await?;
        let (points, values) =
            (kernel.shared_buffer(&points).await?, kernel.shared_buffer(&values).await?);
        Ok((kernel, pairs(&sets).map(|sets| Compare { points, values, sets }).collect()))
    }
}

fn pairs<T: Copy>(items: &[T]) -> impl Iterator<Item = [T; 2]> {
    (0..items.len())
        .flat_map(move |second| (0..second).map(move |first| [items[first], items[second]]))
}

fn oracle([first, second]: [&Section; 2]) -> Overlap {
    let mut overlap = Overlap::default();
    for (point, value) in first {
        if let Some(other) = second.get(point) {
            overlap.points += 1;
            overlap.conflicts += u32::from(value != other);
        }
    }
    overlap
}

pub fn workloads() -> Vec<Workload> {
    let scale = Scale { full: 30_000, quick: 3000, simulated: 60 };
    let all =
        [overlaps("sheaf-compatible", true), overlaps("sheaf-incompatible", false), missing()];
    all.map(|workload| workload.scale(scale)).into()
}

fn overlaps(name: &str, is_compatible: bool) -> Workload {
    Workload::new(
        name,
        PROGRAM,
        async move |setup| {
            let mut cover = Cover::compatible(setup.scale());
            if let (false, Some(section)) = (is_compatible, cover.sections.get_mut(VICTIM)) {
                // Only a comparison of all 64 bits finds this difference.
                section.values_mut().step_by(7).for_each(|value| *value ^= i64::MIN);
            }
            let expected: Vec<_> = pairs(&cover.sections()?).map(oracle).collect();
            Ok((cover.launch(setup).await?, expected))
        },
        async move |((kernel, compares), expected), _, sample| {
            let (asks, mut replies) = ((0..).zip(compares.iter().copied()), Vec::new());
            let asking = kernel.ask_all(asks, |reply| replies.push(reply));
            sample.time(compares.len() as u64, asking).await?;
            let found: Vec<Overlap> = replies.into_iter().collect::<Result<_, _>>()?;
            sample.check(found.iter().all(|overlap| overlap.conflicts == 0), is_compatible);
            sample.check(&found, expected);
            Ok(())
        },
    )
    .timing_scope("one pair of resident sections, in bulk")
}

fn missing() -> Workload {
    Workload::new(
        "sheaf-missing",
        PROGRAM,
        async |setup| {
            let mut cover = Cover::compatible(setup.scale());
            cover.sections.remove(VICTIM);
            let launched = cover.launch(setup).await.ok();
            Ok((cover, launched))
        },
        async |(cover, _), runtime, sample| {
            let error = sample.time(1, async { cover.sections().err() }).await;
            sample.check(error, Some(Error::Invalid(format!("the set {VICTIM} has no section"))));
            sample.check(runtime.kernel::<Gluer>("gluers").is_ok(), false);
            Ok(())
        },
    )
    .timing_scope("the host's check that names the missing section; nothing is launched")
}
