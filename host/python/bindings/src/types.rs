//! Shows a program's layouts to Python, which makes its classes from them.

use pyo3::prelude::*;
use warpring::{Migrations, Program};
use warpring_core::raw::{ActorType, Form, Layout, SpaceKind, canonical_bytes};
use warpring_core::{Data, FixedString, Topic};

#[pyclass(frozen, from_py_object)]
#[derive(Clone, Copy)]
pub(crate) struct Type(pub &'static Layout);

#[pymethods]
impl Type {
    #[getter]
    fn name(&self) -> &str {
        self.0.name
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.size
    }

    #[getter]
    fn fingerprint(&self) -> u64 {
        self.0.fingerprint
    }

    #[getter]
    fn is_declared(&self) -> bool {
        self.0.declared
    }

    #[getter]
    fn form(&self) -> &str {
        match self.0.form {
            Form::Opaque => "opaque",
            Form::Bool => "bool",
            Form::Struct | Form::Variant { .. } => "struct",
            Form::Array => "array",
            Form::Enum => "enum",
            Form::Vec { .. } | Form::Ring { .. } => "list",
            Form::String { .. } => "string",
        }
    }

    /// A variant's tag, or a container's capacity.
    #[getter]
    fn number(&self) -> i128 {
        self.0.form.number().unwrap_or(0)
    }

    #[getter]
    fn fields(&self) -> Vec<(&str, usize, Self)> {
        self.0.fields.iter().map(|field| (field.name, field.offset, Self(field.layout))).collect()
    }
}

#[pyclass(frozen, from_py_object)]
#[derive(Clone, Copy)]
pub(crate) struct Actor(pub ActorType);

#[pymethods]
impl Actor {
    #[getter]
    fn state(&self) -> Type {
        Type(self.0.state)
    }

    #[getter]
    fn event(&self) -> Type {
        Type(self.0.event)
    }

    /// Those of a kernel that is not in rounds.
    #[getter]
    fn settings(&self) -> Option<Type> {
        self.0.settings.map(Type)
    }

    /// Each message type and its reply's, in the order of their tags.
    #[getter]
    fn handlers(&self) -> Vec<(Type, Type)> {
        (0..)
            .map_while(self.0.handler)
            .map(|[message, reply]| (Type(message), Type(reply)))
            .collect()
    }

    /// Those of a `Nearby` space, and else 0.
    #[getter]
    fn dimensions(&self) -> u32 {
        self.0.rounds.map_or(0, |types| types.space.dimensions)
    }

    /// The kind of space, and the types of an edge, a view, the total and the settings.
    #[getter]
    fn rounds(&self) -> Option<(&str, Type, Type, Type, Type)> {
        let types = self.0.rounds?;
        let space = match types.space.kind {
            SpaceKind::GRID => "grid",
            SpaceKind::GRAPH => "graph",
            SpaceKind::NEARBY => "nearby",
            _ => "none",
        };
        Some((
            space,
            Type(types.space.edge),
            Type(types.view),
            Type(types.total),
            Type(types.settings),
        ))
    }
}

/// What a module was made from.
#[pyclass(frozen)]
pub(crate) struct Catalog {
    pub program: Program,
    /// The types that the macro lists, and then those that any module takes as keys.
    pub others: Vec<&'static Layout>,
    pub migrations: Option<fn() -> Migrations>,
}

impl Catalog {
    pub fn new(
        program: Program,
        listed: &[&'static Layout],
        migrations: Option<fn() -> Migrations>,
    ) -> Self {
        let unsigned = [u8::LAYOUT, u16::LAYOUT, u32::LAYOUT, u64::LAYOUT];
        let signed = [i8::LAYOUT, i16::LAYOUT, i32::LAYOUT, i64::LAYOUT];
        Self {
            program,
            migrations,
            others: [listed, &unsigned, &signed, &[FixedString::<28>::LAYOUT]].concat(),
        }
    }
}

#[pymethods]
impl Catalog {
    #[getter]
    fn actors(&self) -> Vec<Actor> {
        self.program.actor_types().into_iter().map(Actor).collect()
    }

    #[getter]
    fn others(&self) -> Vec<Type> {
        self.others.iter().copied().map(Type).collect()
    }
}

/// The bytes of the `Topic` of this name.
#[pyfunction]
pub(crate) fn topic(name: &str) -> Vec<u8> {
    canonical_bytes(&mut Topic::<()>::named(name)).to_vec()
}
