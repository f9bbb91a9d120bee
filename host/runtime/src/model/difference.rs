//! Says in words how two layouts differ, from their spellings in a checkpoint.

/// No real type is nested this deep, and a forged spelling must not overflow the stack.
const MAX_DEPTH: usize = 64;
const MAX_CHANGES: usize = 8;

/// A layout, read from its spelling: `name(number)#version:size{field@offset=layout,...}`.
#[derive(PartialEq)]
struct Type<'a> {
    name: &'a str,
    /// A variant's discriminant, or a container's capacity.
    number: Option<&'a str>,
    /// `None` for a built-in type.
    version: Option<&'a str>,
    size: u64,
    fields: Vec<(&'a str, Type<'a>)>,
}

/// Describes how layout `new` differs from `old`, such as "field `limit: u64` was added; field `owner` was
/// removed". `None` if a spelling cannot be parsed, which a type's custom `name` can cause.
pub(crate) fn difference(old: &str, new: &str) -> Option<String> {
    let (old, new) = (Type::read(&mut &*old, 0)?, Type::read(&mut &*new, 0)?);
    let mut changes = Vec::new();
    compare("", &old, &new, &mut changes);
    if changes.len() > MAX_CHANGES {
        let more = changes.split_off(MAX_CHANGES).len();
        changes.push(format!("and {more} more"));
    }
    // The names come from a file, and may be shown on a terminal.
    Some(changes.join("; ").replace(char::is_control, "?")).filter(|words| !words.is_empty())
}

/// Takes the text up to the first of `ends`, or all of it.
fn take_until<'a>(text: &mut &'a str, ends: &[char]) -> &'a str {
    let taken;
    (taken, *text) = text.split_at(text.find(ends).unwrap_or(text.len()));
    taken
}

/// Takes `mark`, if the text starts with it.
fn take(text: &mut &str, mark: char) -> bool {
    text.strip_prefix(mark).map(|rest| *text = rest).is_some()
}

impl<'a> Type<'a> {
    fn read(text: &mut &'a str, depth: usize) -> Option<Self> {
        let head = take_until(text, &['#', ':']);
        let version = take(text, '#').then(|| take_until(text, &[':']));
        let (name, number) = match head.strip_suffix(')').and_then(|it| it.split_once('(')) {
            Some((name, number)) if version.is_none() && !name.is_empty() => (name, Some(number)),
            _ => (head, None),
        };
        (take(text, ':') && depth < MAX_DEPTH).then_some(())?;
        let size = take_until(text, &['{', '}', ',']).parse().ok()?;
        let mut fields = Vec::new();
        if take(text, '{') {
            while !take(text, '}') {
                let (name, _offset) = take_until(text, &['=']).split_once('@')?;
                take(text, '=');
                fields.push((name, Self::read(text, depth + 1)?));
                take(text, ',');
            }
        }
        Some(Self { name, number, version, size, fields })
    }

    fn is_builtin(&self, name: &str) -> bool {
        self.version.is_none() && self.name == name
    }

    fn field(&self, name: &str) -> Option<&Self> {
        self.fields.iter().find(|field| field.0 == name).map(|field| &field.1)
    }

    /// The type parameter of a built-in type.
    fn element(&self) -> Option<&Self> {
        match self.name {
            _ if self.version.is_some() => None,
            "array" | "Buffer" => self.field("element"),
            "FixedVec" | "FixedRing" => self.field("items")?.element(),
            "Optional" => self.field("Some")?.field("0"),
            _ => None,
        }
    }

    /// The type as it is written in Rust.
    fn written(&self) -> String {
        let name = self.name;
        match (self.element(), self.number) {
            (Some(element), _) if name == "array" => match self.size.checked_div(element.size) {
                Some(length) => format!("[{}; {length}]", element.written()),
                None => format!("[{}; _]", element.written()),
            },
            (Some(element), Some(number)) => format!("{name}<{}, {number}>", element.written()),
            (Some(element), None) => format!("{name}<{}>", element.written()),
            (None, Some(number)) => format!("{name}<{number}>"),
            (None, None) => name.into(),
        }
    }

    fn noun(&self) -> &'static str {
        if self.is_builtin("variant") { "variant" } else { "field" }
    }
}

/// Lists the changes to what is at `path`, which is empty for the whole type.
fn compare(path: &str, old: &Type<'_>, new: &Type<'_>, changes: &mut Vec<String>) {
    let subject = match path {
        "" => "it".into(),
        _ => format!("{} `{path}`", new.noun()),
    };
    let is_variant = old.is_builtin("variant") && new.is_builtin("variant");
    if old == new {
        return;
    } else if !is_variant && old.written() != new.written() {
        return changes.push(format!(
            "{subject} changed from `{}` to `{}`",
            old.written(),
            new.written()
        ));
    } else if let (Some(old), Some(new)) = (old.element(), new.element()) {
        return compare(&format!("{path}[_]"), old, new, changes);
    }

    let before = changes.len();
    if let (Some(old), Some(new)) = (old.number, new.number)
        && old != new
    {
        changes.push(format!("the discriminant of {subject} changed from {old} to {new}"));
    }
    compare_fields(path, old, new, changes);
    if changes.len() == before && old.size != new.size && !is_variant {
        changes.push(format!("{subject} changed from {} to {} bytes", old.size, new.size));
    }
    // The whole type's version is in the error already.
    if let (Some(old), Some(new)) = (old.version, new.version)
        && old != new
        && !path.is_empty()
    {
        changes.push(format!("{subject} changed from version {old} to {new}"));
    }
}

fn compare_fields(path: &str, old: &Type<'_>, new: &Type<'_>, changes: &mut Vec<String>) {
    let inner = |name: &str| if path.is_empty() { name.into() } else { format!("{path}.{name}") };
    for (name, field) in old.fields.iter().filter(|(name, _)| new.field(name).is_none()) {
        changes.push(format!("{} `{}` was removed", field.noun(), inner(name)));
    }
    for (name, field) in &new.fields {
        match (old.field(name), field.noun()) {
            (Some(was), _) => compare(&inner(name), was, field, changes),
            (None, "variant") => changes.push(format!("variant `{}` was added", inner(name))),
            (None, _) => {
                changes.push(format!("field `{}: {}` was added", inner(name), field.written()));
            }
        }
    }
    let kept = |own: &Type<'_>, other: &Type<'_>| -> Vec<String> {
        let names = own.fields.iter().map(|field| field.0);
        names.filter(|name| other.field(name).is_some()).map(inner).collect()
    };
    if let Some((_, moved)) = kept(old, new).iter().zip(kept(new, old)).find(|(a, b)| *a != b) {
        changes.push(format!("`{moved}` was moved up"));
    }
}
