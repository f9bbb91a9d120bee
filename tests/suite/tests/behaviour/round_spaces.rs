//! Neighbours on a grid, along a graph's edges and within a radius, against plain loops.

use warpring::{RoundOptions, Runtime};
use warpring_core::rounds::{Located, Rounds, Sum};
use warpring_suite_actors::rounds::{Deeds, Mote, Tile, Town, mix};

use crate::harness::{Outcome, Target, cases};
use crate::rounds::{Model, run_everywhere, runtime};

cases!(CASES on ALL:
    a_grid_of_any_shape_wraps_round,
    a_graph_with_heavy_vertices_gathers_and_scatters,
    those_within_the_radius_are_seen_in_a_plane,
    those_within_the_radius_are_seen_in_a_volume,
    neighbours_are_seen_across_joined_sides,
    neighbours_are_seen_in_a_roomy_box,
    a_space_that_does_not_fit_is_refused,
);

async fn a_grid_of_any_shape_wraps_round(target: Target) -> Outcome {
    let large = [target.size(700, 50), target.size(90, 45)];
    for ([width, height], sleeps) in [
        ([1, 1], false),
        ([2, 3], false),
        ([1, 1100], false),
        ([1030, 1], false),
        (large, false),
        (large, true),
    ] {
        let tiles = (0..width * height).map(|index| Tile(mix(index, 0)));
        let launch = async |runtime: &Runtime| {
            let options = RoundOptions::grid(width, height).settings(sleeps);
            runtime.launch_rounds("tiles", tiles.clone(), options).await.unwrap()
        };
        let (end, reports) = run_everywhere(target, 2, launch).await;
        let live = |tile: &mut Tile, index: u32, all: &[Option<Tile>], _| {
            let (column, row) = (index % width, index / width);
            let wrap =
                |own: u32, step: i32, side: u32| (own as i32 + step).rem_euclid(side as i32) as u32;
            let place = |(x, y)| wrap(row, y, height) * width + wrap(column, x, width);
            let steps =
                [(-1, -1), (0, -1), (1, -1), (-1, 0), (1, 0), (-1, 1), (0, 1), (1, 1), (-70, 5)];
            let seen = steps.map(|step| all[place(step) as usize].unwrap().0);
            tile.0 = seen.into_iter().chain([column, row]).fold(tile.0, mix);
            let sleeps = sleeps && tile.0.is_multiple_of(3);
            Deeds { push: sleeps.then(|| (place((1, -1)), 0)), sleeps, dies: false, births: 0 }
        };
        let mut model = Model::new(tiles, 0);
        for report in &reports {
            assert_eq!(report.ran, model.phase(live, |tile, _| *tile));
        }
        assert!(reports.len() == 4 && end == model.living(), "{width} by {height}");
        assert!(
            sleeps || reports[3].total == Sum(end.iter().map(|(_, tile)| u64::from(tile.0)).sum())
        );
    }
    Ok(())
}

async fn a_graph_with_heavy_vertices_gathers_and_scatters(target: Target) -> Outcome {
    // Vertex 5 has very many edges, three are at the limits of a piece, and the last hundred have none.
    let (count, most) = (target.size(30_000, 1300), target.size(1_000_000, 3000));
    let degree = |vertex| match vertex {
        5 => most,
        6..=8 => [256, 257, 1024][vertex as usize - 6],
        _ => mix(vertex, 0) % 4,
    };
    let edges = (0..count - 100).rev().flat_map(|source| {
        (0..degree(source))
            .map(move |edge| (source, mix(source, edge) % count, mix(edge, source) % 50))
    });
    let towns = (0..count).map(|index| Town {
        weight: index as f32,
        label: 1000 + 300 * index,
        neighbours: 0,
    });
    let launch = async |runtime: &Runtime| {
        runtime
            .launch_rounds("towns", towns.clone(), RoundOptions::graph(edges.clone()))
            .await
            .unwrap()
    };
    run_everywhere(target, 2, launch).await;

    let runtime = runtime(target);
    let kernel = launch(&runtime).await;
    kernel.run(1).await?;
    let (mut sums, edges) = (vec![0.0; count as usize], Vec::from_iter(edges));
    edges.iter().for_each(|&(source, target, _)| sums[source as usize] += f64::from(target));
    for (vertex, town) in (0..count - 100).zip(kernel.states().await?) {
        let expected = 1.0 + sums[vertex as usize] / f64::from(degree(vertex) + 1);
        assert!(
            town.neighbours == degree(vertex)
                && (f64::from(town.weight) / expected - 1.0).abs() < 1e-5
        );
    }
    assert!(kernel.run(u64::MAX).await?.is_asleep);
    let (mut labels, mut has_changed) = (Vec::from_iter(towns.map(|town| town.label)), true);
    while std::mem::take(&mut has_changed) {
        for &(source, target, toll) in &edges {
            let offer = labels[source as usize] + toll + 1;
            has_changed |= offer < labels[target as usize];
            labels[target as usize] = labels[target as usize].min(offer);
        }
    }
    assert!(kernel.states().await?.iter().map(|town| town.label).eq(labels));
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Sky {
    Snug,
    Wrapping,
    /// Nearly all its cells are empty.
    Roomy,
}

/// The positions are multiples of a quarter, so many pairs are exactly the radius apart. Some leave the box.
async fn check_motes<const D: usize>(target: Target, side: u32, sky: Sky)
where
    Mote<D>: Located<D> + Rounds<Settings = bool, Total = Sum<f32>>,
{
    const RADIUS: f32 = 1.5;
    let count = if side < 10 { 100 } else { target.size(2500, 1100) };
    let mote = |index| {
        let position =
            std::array::from_fn(|axis| (mix(index, axis as u32) % (4 * side)) as f32 / 4.0 - 3.0);
        Mote { position, value: mix(index, 9), trail: 0 }
    };
    let strays = [f32::NAN, f32::INFINITY, -1e30, -1e30].map(|far| Mote {
        position: [far; D],
        value: 1,
        trail: 0,
    });
    for is_lively in [false, true] {
        let motes = (0..count).map(mote).chain(strays.into_iter().skip(if sky == Sky::Wrapping {
            4
        } else {
            1
        }));
        let launch = async |runtime: &Runtime| {
            let greatest = [side as f32 - 3.0; D];
            let options = match sky {
                Sky::Snug => RoundOptions::nearby(RADIUS, [-3.0; D], greatest),
                Sky::Wrapping => RoundOptions::nearby_wrapping(RADIUS, [-3.0; D], greatest),
                Sky::Roomy => RoundOptions::nearby(RADIUS, [-1e6; D], [1e6; D]),
            };
            runtime
                .launch_rounds(
                    "motes",
                    motes.clone(),
                    options.settings(is_lively).room_for_births(3),
                )
                .await
                .unwrap()
        };
        let (end, reports) = run_everywhere(target, target.size(2, 1).into(), launch).await;
        let live = |mote: &mut Mote<D>, own: u32, all: &[Option<Mote<D>>], pushed| {
            let mut seen = all[mote.value as usize % all.len()].map_or(0, |other| other.value);
            for (index, other) in
                (0..).zip(all).filter_map(|(index, other)| Some((index, other.as_ref()?)))
            {
                let half = side as f32 / 2.0;
                let squares = other.position.iter().zip(mote.position).map(|(a, b)| match sky {
                    Sky::Wrapping => ((a - b + half).rem_euclid(2.0 * half) - half).powi(2),
                    _ => (a - b) * (a - b),
                });
                if index != own && squares.sum::<f32>() <= RADIUS * RADIUS {
                    seen = seen.wrapping_add(mix(index, other.value));
                }
            }
            let deeds = mote.live(seen, pushed, all.len() as u32);
            if is_lively {
                deeds
            } else {
                Deeds { push: None, sleeps: false, dies: false, births: 0 }
            }
        };
        let mut model = Model::new(motes, 3);
        for report in &reports {
            assert_eq!(report.ran, model.phase(live, |mote, _| mote.child()));
            assert!(report.total.0 > 50.0 && report.alive as usize == model.living().len());
        }
        assert!(
            end.into_iter()
                .map(|(index, mote)| (index, Mote { trail: 0, ..mote }))
                .eq(model.living())
        );
    }
    let runtime = runtime(target);
    let options = RoundOptions::nearby(RADIUS, [0.0; D], [0.0; D]).room_for_births(0);
    let kernel = runtime.launch_rounds("strays", strays, options).await.unwrap();
    assert_eq!(kernel.run(1).await.map(|report| (report.ran, report.total)), Ok((4, Sum(0.0))));
}

async fn those_within_the_radius_are_seen_in_a_plane(target: Target) -> Outcome {
    check_motes::<2>(target, 55, Sky::Snug).await;
    Ok(())
}

async fn those_within_the_radius_are_seen_in_a_volume(target: Target) -> Outcome {
    check_motes::<3>(target, 18, Sky::Snug).await;
    Ok(())
}

async fn neighbours_are_seen_across_joined_sides(target: Target) -> Outcome {
    check_motes::<2>(target, 55, Sky::Wrapping).await;
    if target == Target::Cpu {
        check_motes::<3>(target, 18, Sky::Wrapping).await;
        // Each axis has only two cells.
        check_motes::<3>(target, 4, Sky::Wrapping).await;
    }
    Ok(())
}

async fn neighbours_are_seen_in_a_roomy_box(target: Target) -> Outcome {
    check_motes::<2>(target, 55, Sky::Roomy).await;
    if target == Target::Cpu {
        check_motes::<3>(target, 18, Sky::Roomy).await;
    }
    Ok(())
}

async fn a_space_that_does_not_fit_is_refused(target: Target) -> Outcome {
    let runtime = runtime(target);
    let says = |error: Option<warpring::Error>, words: &str| {
        let text = error.unwrap().to_string();
        assert!(text.contains(words), "{text}");
    };
    let tiles = async |options| runtime.launch_rounds("a", [Tile(0); 6], options).await.err();
    says(tiles(RoundOptions::grid(2, 4)).await, "needs 8 actors, not 6");
    says(tiles(RoundOptions::grid(u32::MAX, 2)).await, "not 6");
    let towns = [Town { weight: 0.0, label: 0, neighbours: 0 }; 3];
    for edge in [(3, 0, 0), (0, 3, 0)] {
        says(
            runtime.launch_rounds("a", towns, RoundOptions::graph([edge])).await.err(),
            "vertex 3, and there are only 3",
        );
    }
    says(
        runtime.launch_rounds("a", towns, RoundOptions::graph([(u32::MAX, 0, 0)])).await.err(),
        "at most",
    );
    let motes = async |radius, corner| {
        let options = RoundOptions::nearby(radius, [0.0; 2], [corner; 2]);
        runtime
            .launch_rounds("a", [Mote { position: [0.0; 2], value: 0, trail: 0 }], options)
            .await
            .err()
    };
    for radius in [0.0, -1.0, f32::NAN, f32::INFINITY] {
        says(motes(radius, 1.0).await, "radius");
    }
    for corner in [-1.0, f32::NAN, f32::INFINITY] {
        says(motes(1.0, corner).await, "corners");
    }
    assert_eq!(motes(1e-9, 1e30).await, None);
    Ok(())
}
