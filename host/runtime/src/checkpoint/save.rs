//! Writes a runtime to a file, a piece at a time.

use std::mem::take;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use warpring_core::Data;

use super::capture::{Captured, capture};
use super::file::Writer;
use super::format::{Body, Piece};
use super::{check, rounds, slots, types, values};
use crate::engine::Engine;
use crate::model::{CheckpointError, Error, telemetry};
use crate::util::background;

/// About how many bytes of a buffer are copied at once.
const CHUNK_SIZE: usize = 4 << 20;

/// Saves on a thread of its own, since copying and writing block. The thread also finishes the save if this future is
/// dropped.
pub(crate) async fn save(engine: Arc<Engine>, path: PathBuf, extra: Vec<u8>) -> Result<(), Error> {
    engine.check()?;
    let runtime = Arc::clone(&engine);
    let save = async move || {
        let result = write(&engine, &path, extra).await;
        telemetry::saved(&path, result.as_ref().err());
        result
    };
    let saved = background::on_own_thread("warpring-save", save).map_err(Error::no_thread)?;
    saved.await.unwrap_or_else(|| runtime.check().and(Err(Error::Stopped)))
}

/// Writes the checkpoint, and validates each part as a restore would. A file that cannot be restored must not replace one
/// that can.
async fn write(engine: &Engine, path: &Path, extra: Vec<u8>) -> Result<(), Error> {
    let failed = |error| CheckpointError::io("write", path, &error);
    let _turn = engine.saving.lock().await;
    let mut file = Writer::open(path).map_err(failed)?;
    let lock = engine.freeze_lock.lock().await;
    // SAFETY: the lock is declared before the cut, and is dropped after it below.
    let Captured { manifest, mut body, now, slots: mut cut, mut edges, buffers } =
        unsafe { capture(engine) }.await?;
    let types = types::resolve(&manifest, &engine.program.catalog)?;
    file.add(&manifest).map_err(failed)?;
    let kernel = |number| {
        let kernel = &body.kernels[body.kernels.partition_point(|kernel| kernel.number < number)];
        (kernel, &types[kernel.actor as usize].actor)
    };
    let elements = engine.program.catalog.elements();
    for ([number, place], (region, range)) in buffers {
        // An element type that is not listed needs no check: the host allows one only if it has no padding or invalid
        // bytes.
        let element = kernel(number).0.buffers[place as usize].buffer.as_ref().map(|it| it.element);
        let layout =
            elements.iter().find(|it| Some(it.fingerprint) == element).unwrap_or(&u8::LAYOUT);
        let size = CHUNK_SIZE.next_multiple_of(layout.size.max(1));
        for chunk in range.clone().step_by(size).map(|start| start..range.end.min(start + size)) {
            // SAFETY: only a handler could write the buffer, and the cut holds every kernel frozen until `cut.next` is
            // first called.
            let mut bytes =
                unsafe { engine.executor.inspect(region.clone(), chunk, <[u8]>::to_vec) }.await?;
            values::scrub(layout, &mut bytes).map_err(CheckpointError::Corrupt)?;
            file.add(&Piece::Chunk(number, place, bytes)).map_err(failed)?;
        }
    }
    for (number, reader) in &mut edges {
        let layout =
            kernel(*number).1.rounds.expect("only a kernel in rounds has a graph").space.edge;
        // SAFETY: the cut holds every kernel frozen until `cut.next` is first called.
        while let Some(mut bytes) = unsafe { reader.next_values(&engine.executor) }.await? {
            values::scrub(layout, &mut bytes).map_err(CheckpointError::Corrupt)?;
            file.add(&Piece::Edges(*number, Vec::new(), Vec::new(), bytes)).map_err(failed)?;
        }
    }
    while let Some(slice) = cut.next().await? {
        let (stored, actor) = kernel(slice.kernel);
        let (mut block, keys) = slots::store(stored, &slice, now);
        values::scrub_block(&mut block, actor.state, stored.all_stopped)
            .map_err(CheckpointError::Corrupt)?;
        let poisoned = take(&mut block.poisoned);
        file.add(&Piece::Slots(slice.kernel, block, keys, poisoned)).map_err(failed)?;
    }
    drop((cut, lock));
    for (number, mut reader) in edges {
        while let Some([offsets, targets]) = reader.next_links(&engine.executor).await? {
            file.add(&Piece::Edges(number, offsets, targets, Vec::new())).map_err(failed)?;
        }
    }
    check::body_without_slots(&body, &types).map_err(CheckpointError::Corrupt)?;
    values::validate_and_scrub(&mut body, &types, &elements)?;
    for kernel in &mut body.kernels {
        rounds::check(kernel, &types[kernel.actor as usize].actor, None)?;
    }
    Ok(file.finish(&Body { extra, ..body }).map_err(failed)?)
}
