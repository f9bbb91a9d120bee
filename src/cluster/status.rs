//! `warpring cluster status`: the nodes, the partitions, their lag, and what is set aside.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use warpring_cluster::{AsideKind, Cluster, NodeStatus, Problem, SetAside, Status};

/// How many entries of what is set aside are listed, and how many keys of each.
const ENTRIES: usize = 20;
const KEYS: usize = 3;

pub fn require_node(status: &Status) -> Result<()> {
    ensure!(!status.nodes.is_empty(), "no node is running: start one with `warpring node`");
    Ok(())
}

pub async fn run(cluster: &Cluster) -> Result<()> {
    let (status, entries) = (cluster.status().await?, cluster.set_aside(ENTRIES).await?);
    let Status {
        kernels, nodes, partitions, problems, set_aside, dead_letters, stored_bytes, ..
    } = &status;
    let mut out = io::stdout().lock();
    writeln!(
        out,
        "kernels: {}\n{stored_bytes} bytes stored, {set_aside} set aside, {dead_letters} dead letters kept\n",
        kernels.join(", ")
    )?;
    writeln!(
        out,
        "{:16}  partitions  {:>12}  {:>10}  dead letters  devices",
        "node", "messages", "commits"
    )?;
    for NodeStatus { id, devices, is_leaving, messages, commits, dead_letters, .. } in nodes {
        let share = partitions.iter().filter(|partition| partition.node == Some(*id)).count();
        let (devices, note) = (devices.join(", "), if *is_leaving { ", leaving" } else { "" });
        writeln!(
            out,
            "{id:016x}  {share:10}  {messages:12}  {commits:10}  {dead_letters:12}  {devices}{note}"
        )?;
    }
    writeln!(out, "\npartition  {:16}  lag in batches", "node")?;
    for (number, partition) in partitions.iter().enumerate() {
        let node = partition.node.map_or("none".into(), |id| format!("{id:016x}"));
        writeln!(out, "{number:9}  {node:16}  {:14}", partition.lag)?;
    }
    if !entries.is_empty() {
        writeln!(out, "\npartition  kept")?;
        for entry in &entries {
            writeln!(out, "{:9}  {}", entry.partition, describe(entry))?;
        }
        let listed: u64 = entries.iter().map(|entry| entry.count).sum();
        if let more @ 1.. = (set_aside + dead_letters).saturating_sub(listed) {
            writeln!(out, "{:9}  and {more} more", "")?;
        }
    }
    for Problem { partition, reason, .. } in problems.iter().filter(|it| !it.is_halted) {
        writeln!(out, "\nno node serves partition {partition}: {reason}")?;
    }
    let halts = Vec::from_iter(problems.iter().filter(|it| it.is_halted).map(|it| &*it.reason));
    ensure!(halts.is_empty(), "{}", halts.join("\n"));
    require_node(&status)
}

fn describe(SetAside { kind, kernel, count, reason, key_bytes, .. }: &SetAside) -> String {
    let what = match kind {
        AsideKind::DeadLetters => "dead letters",
        AsideKind::States => "states",
        AsideKind::Batch => "batch",
        _ => "messages",
    };
    let mut text = format!("{count} {what}");
    text.extend(kernel.iter().map(|name| format!(" of {name:?}")));
    let hex = |key: &Vec<u8>| String::from_iter(key.iter().map(|byte| format!("{byte:02x}")));
    if !key_bytes.is_empty() {
        let keys = Vec::from_iter(key_bytes.iter().take(KEYS).map(hex)).join(" ");
        text += &format!(" (key bytes {keys}{})", if *count > KEYS as u64 { " …" } else { "" });
    }
    format!("{text}: {reason}")
}
