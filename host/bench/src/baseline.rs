//! An earlier report, and the search for regressions against it.

use serde::Deserialize;

use super::report::VERSION;
use super::{Report, Row};

/// The JSON of an earlier run. Fields that the comparison does not need are ignored.
#[derive(Clone, Debug, Deserialize)]
pub struct Baseline {
    rows: Vec<OldRow>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `version` and `rows`")]
struct Versioned {
    version: f64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(expecting = "a row")]
struct OldRow {
    workload: String,
    backend: String,
    tier: String,
    scale: f64,
    timing: Option<OldTiming>,
    fingerprints: Option<OldFingerprints>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(expecting = "a timing")]
struct OldTiming {
    p50_ns: f64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(expecting = "fingerprints")]
struct OldFingerprints {
    device: Option<String>,
}

/// Why a baseline cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BaselineError {
    /// It is not a report. The text says where.
    #[error("it is not the JSON of a benchmark report: {0}")]
    Malformed(String),
    /// Its format has this version.
    #[error("it has version {0}, and this build reads version {VERSION}")]
    Version(String),
    /// A comparison would pass with nothing compared.
    #[error("it has no timed row with the workload, back end, tier and scale of one in this run")]
    NothingInCommon,
}

impl Baseline {
    /// Reads a report in the [JSON](super::Format::Json) format.
    ///
    /// # Errors
    ///
    /// If it is malformed or of another version, has a row twice, or has a time that is not positive.
    pub fn from_json(json: &str) -> Result<Self, BaselineError> {
        let malformed = |error: serde_json::Error| BaselineError::Malformed(error.to_string());
        let Versioned { version } = serde_json::from_str(json).map_err(malformed)?;
        if version != f64::from(VERSION) {
            return Err(BaselineError::Version(version.to_string()));
        }
        let baseline: Self = serde_json::from_str(json).map_err(malformed)?;
        let mut seen = std::collections::HashSet::new();
        for (number, row) in (1..).zip(&baseline.rows) {
            let fault = if !seen.insert((&row.workload, &row.backend, &row.tier, row.scale as u64))
            {
                "repeats an earlier one"
            } else if row.timing.as_ref().is_some_and(|timing| timing.p50_ns <= 0.0) {
                "has a `p50_ns` that is not positive"
            } else {
                continue;
            };
            let text = format!("row {number} ({:?}) {fault}", row.workload);
            return Err(BaselineError::Malformed(text));
        }
        Ok(baseline)
    }

    fn find(&self, row: &Row) -> Option<&OldRow> {
        let (backend, tier) = (row.backend.to_string(), row.tier.to_string());
        self.rows.iter().find(|old| {
            (&old.workload, &old.backend, &old.tier) == (&row.workload, &backend, &tier)
                && old.scale == f64::from(row.scale)
        })
    }
}

impl Report {
    /// Gives a [problem](Row::problems) to each row whose median time is more than `percent` above
    /// the baseline's, and the figure `baseline_ratio` to each that was compared. The non-claims say
    /// which rows were not, and whether the device was another.
    ///
    /// # Errors
    ///
    /// If no row could be compared.
    pub fn compare(&mut self, baseline: &Baseline, percent: f64) -> Result<(), BaselineError> {
        let (mut compared, mut left_out, mut other_device) = (0, Vec::new(), None);
        for row in &mut self.rows {
            let old = baseline.find(row).and_then(|old| Some((old, old.timing.as_ref()?)));
            let (timing, (old, old_timing)) = match (row.timing, old) {
                (Some(timing), Some(old)) => (timing, old),
                (None, None) => continue,
                _ => {
                    left_out.push(row.label());
                    continue;
                }
            };
            compared += 1;
            let device = old.fingerprints.as_ref().and_then(|old| old.device.as_ref());
            other_device = other_device.or(device.filter(|&old| {
                row.fingerprints.device.as_ref().is_none_or(|device| device != old)
            }));
            let (now, then) = (timing.p50_ns, old_timing.p50_ns);
            row.figures.insert("baseline_ratio".into(), now / then);
            let slower = 100.0 * (now / then - 1.0);
            if slower > percent {
                row.problems.push(format!(
                    "regression: p50 is {now:.1} ns, {slower:.1}% above the baseline's {then:.1} ns"
                ));
            }
        }
        if !left_out.is_empty() {
            let rows = left_out.join(", ");
            self.non_claims.push(format!("Regressions: only one of the two runs timed {rows}."));
        }
        if let Some(device) = other_device {
            self.non_claims.push(format!("Like for like: the baseline's device was {device}."));
        }
        if compared == 0 { Err(BaselineError::NothingInCommon) } else { Ok(()) }
    }
}
