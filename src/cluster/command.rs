//! `warpring cluster`: an operator's commands.

use std::io::{self, Write};

use anyhow::Result;
use warpring_cluster::Cluster;

use super::{Connection, block_on, status};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the nodes, the partitions and what is set aside. Fails if no node is running, or a partition has halted
    #[command(mut_arg("cluster", |argument| argument.required(true)))]
    Status(Connection),
    /// Send the dead letters and the other messages that are set aside again
    #[command(mut_arg("cluster", |argument| argument.required(true)))]
    Resend(Connection),
    /// Delete the dead letters and the other messages that are set aside
    #[command(mut_arg("cluster", |argument| argument.required(true)))]
    Discard(Connection),
    /// Let the partitions that have halted go on without what the server has lost
    #[command(mut_arg("cluster", |argument| argument.required(true)))]
    AcceptLoss(Connection),
}

pub fn run(command: &Command) -> Result<()> {
    use Command::{AcceptLoss, Discard, Resend, Status};

    let (Status(connection) | Resend(connection) | Discard(connection) | AcceptLoss(connection)) =
        command;
    block_on(async {
        let cluster = connection.connect(Cluster::builder()).await?;
        let outcome = match command {
            Status(_) => return status::run(&cluster).await,
            Resend(_) => format!("{} sent again", cluster.resend().await?),
            Discard(_) => format!("{} deleted", cluster.discard().await?),
            AcceptLoss(_) => match cluster.accept_loss().await?.len() {
                0 => "no partition has halted".into(),
                count => format!("{count} partitions go on without what was lost"),
            },
        };
        Ok(writeln!(io::stdout(), "{outcome}")?)
    })
}
