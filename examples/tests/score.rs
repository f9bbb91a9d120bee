//! `warpring-examples score`, and its benchmark at a small size.

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Output};
use std::{env, fs};

use safetensors::Dtype;
use safetensors::tensor::TensorView;

const FLIGHTS: &str = include_str!("../../data/flights-sample.csv");

struct Tensor {
    name: String,
    dtype: Dtype,
    shape: Vec<usize>,
    values: Vec<f32>,
}

/// The tensors of a `Sequential` with these widths, from its inputs on.
fn model(widths: &[usize]) -> Vec<Tensor> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut tensors = Vec::new();
    for (number, pair) in widths.windows(2).enumerate() {
        for (part, shape) in [("weight", vec![pair[1], pair[0]]), ("bias", vec![pair[1]])] {
            let draw = |_| (2.0 * random.f32() - 1.0) * (3.0 / pair[0] as f32).sqrt();
            let values = (0..shape.iter().product()).map(draw).collect();
            tensors.push(Tensor {
                name: format!("{}.{part}", 2 * number),
                dtype: Dtype::F32,
                shape,
                values,
            });
        }
    }
    tensors
}

fn save(tensors: &[Tensor]) -> Vec<u8> {
    let bytes = |it: &Tensor| Vec::from_iter(it.values.iter().flat_map(|it| it.to_le_bytes()));
    let bytes = Vec::from_iter(tensors.iter().map(bytes));
    let views = (tensors.iter().zip(&bytes))
        .map(|(it, bytes)| (&it.name, TensorView::new(it.dtype, it.shape.clone(), bytes).unwrap()));
    safetensors::serialize(views, None).unwrap()
}

/// With the simulator's folder, it runs there.
fn score(csv: &str, model: &[u8], simulator: Option<&Path>) -> Output {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("rows.csv"), csv).unwrap();
    fs::write(folder.path().join("model"), model).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpring-examples"));
    command.args("score rows.csv --model model --key tailnum --value dep_delay".split(' '));
    command.args(["--backend", if simulator.is_some() { "cuda" } else { "cpu" }]);
    command.envs(simulator.map(|folder| ("LD_LIBRARY_PATH", folder)));
    command.current_dir(&folder).output().unwrap()
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

/// The scores of the sample's rows, in `f64`.
fn expected(tensors: &[Tensor]) -> Vec<f64> {
    let mut rows = FLIGHTS.lines().map(|line| Vec::from_iter(line.split(',')));
    let header = rows.next().unwrap();
    let [key, value] =
        ["tailnum", "dep_delay"].map(|name| header.iter().position(|it| *it == name).unwrap());
    let mut histories = HashMap::new();
    let score = |row: Vec<&'static str>| {
        let history = histories.entry(row[key]).or_insert(vec![0.0; 8]);
        history.insert(0, row[value].parse().unwrap());
        let mut values: Vec<f64> = history[..8].to_vec();
        for (number, [weight, bias]) in tensors.as_chunks().0.iter().enumerate() {
            values.iter_mut().filter(|_| number != 0).for_each(|value| *value = value.max(0.0));
            let sum = |(row, &bias): (&[f32], &f32)| {
                row.iter()
                    .zip(&values)
                    .map(|(&weight, value)| f64::from(weight) * value)
                    .sum::<f64>()
                    + f64::from(bias)
            };
            values = weight.values.chunks(values.len()).zip(&bias.values).map(sum).collect();
        }
        values[0]
    };
    rows.filter(|row| row[key] != "NA" && row[value] != "NA").map(score).collect()
}

#[test]
fn the_scores_are_the_models_and_have_the_same_bits_on_the_simulator() {
    let simulator = env::var_os("WARPRING_SIM_DIR").filter(|_| cfg!(feature = "cuda"));
    // The last has a layer 10, whose name sorts before that of layer 2.
    for widths in [&[8, 1][..], &[8, 128, 128, 1], &[8, 12, 9, 5, 7, 6, 1]] {
        let tensors = model(widths);
        let (output, expected) = (score(FLIGHTS, &save(&tensors), None), expected(&tensors));
        assert!(
            text(&output.stderr).starts_with("1823 rows scored, 9 skipped, 12 keys"),
            "{output:?}"
        );
        assert_eq!(text(&output.stdout).lines().count(), expected.len());
        for (line, expected) in text(&output.stdout).lines().zip(expected) {
            assert!(
                (line.parse::<f64>().unwrap() - expected).abs() < 1e-4,
                "{line} for {expected}"
            );
        }
        if let Some(folder) = &simulator {
            let start = String::from_iter(FLIGHTS.split_inclusive('\n').take(100));
            let simulated = score(&start, &save(&tensors), Some(folder.as_ref()));
            assert!(text(&simulated.stderr).contains("simulator"), "{simulated:?}");
            assert!(
                text(&simulated.stdout).lines().count() > 90
                    && output.stdout.starts_with(&simulated.stdout)
            );
        }
    }
}

#[test]
fn a_layer_may_have_no_bias() {
    let mut tensors = model(&[8, 4, 1]);
    tensors[1].values.fill(0.0);
    let with_zeros = score(FLIGHTS, &save(&tensors), None);
    tensors.remove(1);
    assert!(with_zeros.status.success() && score(FLIGHTS, &save(&tensors), None) == with_zeros);
}

#[test]
fn a_model_of_another_shape_or_type_is_refused_by_the_tensors_name() {
    let changed = |change: fn(&mut Vec<Tensor>)| {
        let mut tensors = model(&[8, 4, 6, 1]);
        change(&mut tensors);
        save(&tensors)
    };
    for (bytes, words) in [
        (save(&model(&[7, 4, 1])), "\"0.weight\" has the shape [4, 7]"),
        (save(&model(&[8, 4, 2])), "\"2.weight\" has the shape [2, 4]"),
        (save(&model(&[8, 129, 1])), "\"0.weight\" does not fit"),
        (save(&[]), "no tensor \"0.weight\""),
        (changed(|all| all[2].shape = vec![4, 6]), "\"2.weight\" has the shape [4, 6]"),
        (changed(|all| all[2].shape = vec![24]), "\"2.weight\" has the shape [24]"),
        (changed(|all| all[3].shape = vec![2, 3]), "\"2.bias\" has the shape [2, 3]"),
        (changed(|all| all[3].dtype = Dtype::I32), "\"2.bias\" has the type I32"),
        (changed(|all| all[4].values[0] = f32::NAN), "\"4.weight\" holds"),
        (
            changed(|all| all[3].name = "1.running_mean".into()),
            "\"1.running_mean\" is out of place",
        ),
        (changed(|all| drop(all.remove(2))), "the next would be \"2.weight\""),
        (b"PK\x03\x04 as `torch.save` writes".into(), "not a safetensors file"),
    ] {
        let output = score(FLIGHTS, &bytes, None);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0), "{words}");
        assert!(text(&output.stderr).contains(words), "{}", text(&output.stderr));
    }
}

#[test]
fn a_bad_value_is_named_after_the_scores_before_it() {
    for value in ["12 kg", "1e300"] {
        let output = score(
            &format!("tailnum,dep_delay\na,1\nb,NA\na,{value}\na,2\n"),
            &save(&model(&[8, 1])),
            None,
        );
        assert_eq!((output.status.code(), text(&output.stdout).lines().count()), (Some(1), 1));
        assert!(text(&output.stderr).contains("row 3"), "{output:?}");
    }
}

#[test]
fn the_benchmarks_sides_agree() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_score-speed"));
    let output = command.args(["--keys", "50", "--events", "60"]).output().unwrap();
    assert!(output.status.success() && text(&output.stdout).contains("Zipf: "), "{output:?}");
}
