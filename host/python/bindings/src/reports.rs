//! The reports of rounds, in the forms that `rounds.py` reads.

use warpring::untyped::Report;

pub(crate) type Fields = (u64, Vec<u8>, u64, u32, bool, bool, u64);

/// In the order of Python's `Report`.
pub(crate) fn fields(report: Report) -> Fields {
    let Report { rounds, total, ran, alive, is_asleep, is_finished, time, .. } = report;
    (rounds, total.to_vec(), ran, alive, is_asleep, is_finished, time)
}

/// A row for each report of each member, as `table_dtype` describes it. A total takes `size` bytes.
pub(crate) fn table(members: &[Vec<Report>], size: usize) -> Vec<u8> {
    let mut rows = Vec::new();
    for (member, reports) in (0u32..).zip(members) {
        for report in reports {
            rows.extend([member, report.alive].map(u32::to_le_bytes).as_flattened());
            rows.extend(
                [report.rounds, report.time, report.ran].map(u64::to_le_bytes).as_flattened(),
            );
            rows.extend(report.total.iter().take(size));
        }
    }
    rows
}
