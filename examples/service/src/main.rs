//! Serves the bank on loopback until Ctrl-C or SIGTERM, and then saves it.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use warpring_service::{Bank, Settings, router};

/// How long open connections get to finish.
const GRACE: Duration = Duration::from_secs(5);

/// Bank accounts as actors, behind HTTP.
#[derive(Parser)]
struct Options {
    /// The port on 127.0.0.1, or 0 for any free one
    #[arg(long, default_value_t = 8080)]
    port: u16,
    #[command(flatten)]
    settings: Settings,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Options { port, settings } = Options::parse();
    let listener = (TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await)
        .with_context(|| format!("cannot listen on port {port}"))?;
    // Warpring publishes to whichever recorder is installed.
    let metrics = PrometheusBuilder::new().install_recorder()?;
    let bank = Arc::new(Bank::open(settings).await?);

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    println!("listening on http://{}", listener.local_addr()?);
    eprintln!("back end: {} ({})", bank.runtime().backend(), bank.runtime().device_name());
    let (stop, stopped) = oneshot::channel::<()>();
    let server = axum::serve(listener, router(Arc::clone(&bank), metrics))
        .with_graceful_shutdown(async move { _ = stopped.await });
    let server = tokio::spawn(server.into_future());

    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    drop(stop);
    // A client that never ends its request must not keep the accounts from being saved.
    drop(tokio::time::timeout(GRACE, server).await);
    bank.close().await?;
    eprintln!("saved");
    Ok(())
}
