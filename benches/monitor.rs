//! Times `warpring monitor` beside the `csv` crate merely reading the file and parsing its two
//! columns. Each is a whole process, and they take turns, so that both meet the same conditions.
//!
//! `WARPRING_BENCH_FILE` names an unzipped file with the columns `tailnum` and `dep_delay`. Without
//! it, the rows are generated, in the shape and number of a year of flights from New York.

use std::hint::black_box;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use criterion::{Criterion, SamplingMode, Throughput};
use tempfile::NamedTempFile;

const KEY: &str = "tailnum";
const VALUE: &str = "dep_delay";
/// With this argument and a file, the benchmark's own executable is the peer.
const PEER: &str = "--csv-peer";

/// Prints how many rows have a key and a value.
fn peer(file: &Path) -> anyhow::Result<()> {
    let mut reader = csv::ReaderBuilder::new().buffer_capacity(128 << 10).from_path(file)?;
    let header = reader.byte_headers()?;
    let find = |name: &str| header.iter().position(|field| field == name.as_bytes()).expect(name);
    let (key, value) = (find(KEY), find(VALUE));
    let (mut record, mut used) = (csv::ByteRecord::new(), 0u64);
    while reader.read_byte_record(&mut record)? {
        let (key, value) = (&record[key], &record[value]);
        if !matches!(key, b"" | b"NA") && !matches!(value, b"" | b"NA") {
            black_box((key, fast_float2::parse::<f64, _>(value)?));
            used += 1;
        }
    }
    eprintln!("{used} rows used");
    Ok(())
}

fn generate() -> anyhow::Result<NamedTempFile> {
    let mut random = fastrand::Rng::with_seed(2013);
    let mut out = BufWriter::new(NamedTempFile::new()?);
    writeln!(out, "time_hour,carrier,flight,{KEY},origin,dest,{VALUE}")?;
    for _ in 0..336_776 {
        let (hour, flight, plane) = (random.u8(..24), random.u16(1..6000), random.u16(1000..5000));
        let delay = match random.u8(..100) {
            0..2 => "NA".into(),
            2..8 => random.i32(30..300).to_string(),
            _ => random.i32(-10..20).to_string(),
        };
        writeln!(out, "2013-01-01T{hour:02}:00:00Z,UA,{flight},N{plane}U,EWR,IAH,{delay}")?;
    }
    Ok(out.into_inner()?)
}

/// How long the process took, and how many rows it says that it used.
fn run(command: &mut Command) -> (Duration, u64) {
    let start = Instant::now();
    let output = command.stdout(Stdio::null()).output().expect("the process starts");
    let (elapsed, summary) = (start.elapsed(), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{summary}");
    (elapsed, summary.split(' ').next().and_then(|used| used.parse().ok()).expect("a row count"))
}

fn compare(file: &Path) -> anyhow::Result<()> {
    let mut monitor = Command::new(env!("CARGO_BIN_EXE_warpring"));
    monitor.arg("monitor").arg(file);
    monitor.args(["--key", KEY, "--value", VALUE, "--backend", "cpu", "--format", "csv"]);
    let mut csv = Command::new(env::current_exe()?);
    csv.arg(PEER).arg(file);

    let mut pairs = Vec::new();
    let mut run_pair = || {
        let ((ours, used), (theirs, used_by_peer)) = (run(&mut monitor), run(&mut csv));
        assert_eq!(used, used_by_peer, "both use the same rows");
        pairs.push([ours, theirs].map(|time| time.as_secs_f64()));
        ours
    };
    let mut criterion = Criterion::default().sample_size(30).configure_from_args();
    let mut group = criterion.benchmark_group("monitor");
    group
        .sampling_mode(SamplingMode::Flat)
        .throughput(Throughput::Bytes(fs::metadata(file)?.len()));
    group.bench_function("cpu", |b| b.iter_custom(|runs| (0..runs).map(|_| run_pair()).sum()));
    group.finish();
    if !pairs.is_empty() {
        report(&pairs);
    }
    Ok(())
}

fn report(pairs: &[[f64; 2]]) {
    let quartiles = |measure: fn(&[f64; 2]) -> f64| {
        let mut values: Vec<_> = pairs.iter().map(measure).collect();
        values.sort_by(f64::total_cmp);
        [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
    };
    let (ours, theirs) = (quartiles(|pair| pair[0])[1] * 1e3, quartiles(|pair| pair[1])[1] * 1e3);
    let [low, ratio, high] = quartiles(|[ours, theirs]| ours / theirs);
    println!("medians of {} pairs: monitor {ours:.1} ms, csv {theirs:.1} ms", pairs.len());
    println!("monitor / csv: {ratio:.2} (quartiles {low:.2} and {high:.2})");
}

fn main() -> anyhow::Result<()> {
    match (&env::args_os().collect::<Vec<_>>()[..], env::var_os("WARPRING_BENCH_FILE")) {
        ([_, flag, file], _) if flag == PEER => peer(Path::new(file)),
        (_, Some(file)) => compare(&PathBuf::from(file)),
        (_, None) => compare(generate()?.path()),
    }
}
