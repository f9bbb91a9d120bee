//! Boids and Schelling's model on krABMaga, with the fields and queries that its own benchmarks use.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::time::Instant;

use krabmaga::engine::agent::Agent;
use krabmaga::engine::fields::field::Field;
use krabmaga::engine::fields::field_2d::{Field2D, Location2D, toroidal_distance};
use krabmaga::engine::fields::sparse_object_grid_2d::SparseGrid2D;
use krabmaga::engine::location::{Int2D, Real2D};
use krabmaga::engine::schedule::Schedule;
use krabmaga::engine::state::State;
use warpring_actors::rounds::boids::{Bird, Flock, SIGHT};
use warpring_core::rounds::random_number;

use super::WANTED;
use crate::contest::{Sampler, each};

/// A model's only field.
struct World<F> {
    field: F,
    step: u64,
}

impl<F: Field + Send + 'static> State for World<F> {
    fn init(&mut self, _: &mut Schedule) {}

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_state_mut(&mut self) -> &mut dyn State {
        self
    }

    fn as_state(&self) -> &dyn State {
        self
    }

    fn reset(&mut self) {}

    fn update(&mut self, step: u64) {
        self.field.lazy_update();
        self.step = step;
    }
}

#[derive(Clone, Copy)]
struct Flocker(u32, Bird);

impl PartialEq for Flocker {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Flocker {}

impl Hash for Flocker {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.hash(hasher);
    }
}

impl fmt::Display for Flocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Location2D<Real2D> for Flocker {
    fn get_location(self) -> Real2D {
        let [x, y] = self.1.position;
        Real2D { x, y }
    }

    fn set_location(&mut self, Real2D { x, y }: Real2D) {
        self.1.position = [x, y];
    }
}

impl Agent for Flocker {
    /// It takes all birds of the nine cells around, with no check of their distance.
    fn step(&mut self, state: &mut dyn State) {
        let World { field, step } = state.as_any().downcast_ref::<World<Field2D<Self>>>().unwrap();
        let mut flock = Flock::default();
        for other in field.get_neighbors_within_relax_distance(self.get_location(), SIGHT) {
            if other != *self {
                let along = |axis: usize| {
                    toroidal_distance(other.1.position[axis], self.1.position[axis], field.width)
                };
                let [x, y] = [along(0), along(1)];
                flock.add([x, y], x * x + y * y, other.1.heading);
            }
        }
        self.1.fly(&flock, field.width, random_number(0, *step, 0, self.0, 0));
        field.set_object_location(*self, self.get_location());
    }
}

pub fn boids(birds: Vec<Bird>, side: f32, rounds: u64) -> Sampler {
    let (mut schedule, count) = (Schedule::new(), birds.len() as u64);
    let mut world = World { field: Field2D::new(side, side, SIGHT / 1.5, true), step: 0 };
    for bird in (0..).zip(birds).map(|(index, bird)| Flocker(index, bird)) {
        world.field.set_object_location(bird, bird.get_location());
        schedule.schedule_repeating(Box::new(bird), 0.0, 0);
    }
    Box::new(move || {
        let start = Instant::now();
        (0..rounds).for_each(|_| schedule.step(&mut world));
        assert_eq!(schedule.events.len() as u64, count);
        each(start, rounds * count)
    })
}

/// One agent that moves all households. Several may take the same cell.
#[derive(Clone)]
struct Mover;

impl Agent for Mover {
    fn step(&mut self, state: &mut dyn State) {
        let World { field, .. } = state.as_any().downcast_ref::<World<SparseGrid2D<u8>>>().unwrap();
        field.iter_objects(|place, kind| {
            let around = (0..9).filter(|&step| step != 4).map(|step| Int2D {
                x: (place.x + step % 3 - 1).rem_euclid(field.width),
                y: (place.y + step / 3 - 1).rem_euclid(field.height),
            });
            let alike = around
                .filter(|cell| field.get_objects(cell).is_some_and(|kinds| kinds[0] == *kind));
            let free =
                (alike.count() < WANTED.into()).then(|| field.get_random_empty_bag()).flatten();
            field.set_object_location(*kind, &free.unwrap_or(*place));
        });
    }
}

pub fn schelling(kinds: Vec<u8>, side: u32, rounds: u64) -> Sampler {
    Box::new(move || {
        let (mut schedule, width) = (Schedule::new(), side as i32);
        let mut world = World { field: SparseGrid2D::new(width, width), step: 0 };
        for (cell, &kind) in (0..).zip(&kinds).filter(|cell| *cell.1 != 0) {
            world.field.set_object_location(kind, &Int2D { x: cell % width, y: cell / width });
        }
        schedule.schedule_repeating(Box::new(Mover), 0.0, 0);
        let start = Instant::now();
        (0..rounds).for_each(|_| schedule.step(&mut world));
        let (time, households) =
            (each(start, rounds * kinds.len() as u64), std::cell::Cell::new(0));
        world.field.iter_objects(|_, _| households.set(households.get() + 1));
        assert_eq!(households.get(), kinds.iter().filter(|&&kind| kind != 0).count());
        time
    })
}
