//! The service over real sockets on loopback, each on a free port that the test has the server take.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;
use warpring_service::{Bank, Settings, router};

#[derive(Clone, Copy)]
struct Client(SocketAddr);

impl Client {
    /// The whole response to a request such as `GET /metrics`.
    fn send(self, request: &str) -> io::Result<String> {
        let mut stream = TcpStream::connect(self.0)?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        let text = format!("{request} HTTP/1.1\r\nHost: bank\r\nConnection: close\r\n\r\n");
        stream.write_all(text.as_bytes())?;
        let mut response = String::new();
        stream.read_to_string(&mut response)?;
        Ok(response)
    }

    /// The status and the body, as in `200 70`.
    fn ask(self, request: &str) -> String {
        let response = self.send(request).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        format!("{} {body}", head.split(' ').nth(1).unwrap()).trim_end().into()
    }
}

/// The binary, which is killed if a test fails.
struct Server(Child);

impl Server {
    fn command(checkpoint: &Path) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bank-service"));
        command.args(["--port=0", "--accounts=100", "--checkpoint"]).arg(checkpoint);
        command
    }

    fn start(checkpoint: &Path) -> (Self, Client) {
        let mut server = Self(Self::command(checkpoint).stdout(Stdio::piped()).spawn().unwrap());
        let mut line = String::new();
        BufReader::new(server.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let address = line.trim_end().strip_prefix("listening on http://").unwrap();
        (server, Client(address.parse().unwrap()))
    }

    fn stop(mut self, signal: i32) {
        // SAFETY: this takes no pointers, and the child has not been waited for, so its id is its own.
        assert_eq!(unsafe { libc::kill(self.0.id() as i32, signal) }, 0);
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn requests_get_their_statuses_and_are_counted() {
    let folder = tempfile::tempdir().unwrap();
    let (server, client) = Server::start(&folder.path().join("bank"));
    assert_eq!(client.ask("POST /accounts/7/deposit/100"), "202");
    assert_eq!(client.ask("POST /accounts/7/withdraw/30"), "200 70");
    assert_eq!(client.ask("POST /accounts/7/withdraw/71"), "409 the account has too little");
    assert_eq!(client.ask("GET /accounts/7"), "200 70");
    assert_eq!(client.ask("GET /accounts/8"), "200 0");
    assert!(client.ask("GET /accounts/100").starts_with("404"));
    assert!(client.ask("POST /accounts/7/deposit/-1").starts_with("400"));

    eventually(|| {
        let metrics = client.ask("GET /metrics");
        [
            "warpring_handled_total{kernel=\"accounts\"} 4\n",
            "warpring_dead_letters_total{kernel=\"accounts\",reason=\"faulted\"} 1\n",
            "warpring_latency_seconds{kernel=\"accounts\",quantile=\"0.99\"} ",
        ]
        .iter()
        .all(|line| format!("{metrics}\n").contains(line))
    });
    server.stop(libc::SIGTERM);
}

#[test]
fn every_deposit_accepted_before_ctrl_c_is_there_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let checkpoint = folder.path().join("bank");
    let (server, client) = Server::start(&checkpoint);
    // A request that never ends, which must not stop the save.
    let mut stalled = TcpStream::connect(client.0).unwrap();
    stalled.write_all(b"GET /accounts/1 HT").unwrap();

    let depositors = [(); 3].map(|()| {
        thread::spawn(move || {
            (0..)
                .map_while(|_| client.send("POST /accounts/1/deposit/1").ok())
                .filter(|response| response.starts_with("HTTP/1.1 202"))
                .count()
        })
    });
    eventually(|| client.ask("GET /accounts/1").len() >= "200 100".len());
    server.stop(libc::SIGINT);
    let accepted: usize = depositors.into_iter().map(|thread| thread.join().unwrap()).sum();

    let (server, client) = Server::start(&checkpoint);
    assert_eq!(client.ask("GET /accounts/1"), format!("200 {accepted}"));
    server.stop(libc::SIGINT);
}

#[test]
fn a_checkpoint_that_cannot_be_used_stops_the_start_and_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let damaged = folder.path().join("bank");
    let text = "a file of some other program, long enough to have a header";
    fs::write(&damaged, text).unwrap();
    let unwritable = folder.path().join("absent/bank");
    for (path, reason) in [(&damaged, "not a Warpring checkpoint"), (&unwritable, "cannot write")] {
        let output = Server::command(path).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && log.contains(reason), "{log}");
    }
    assert_eq!(fs::read_to_string(damaged).unwrap(), text);
}

/// The server runs in this process, so that the test can pause the accounts.
#[tokio::test(flavor = "multi_thread")]
async fn a_full_mailbox_is_429_and_a_closed_bank_503() {
    let folder = tempfile::tempdir().unwrap();
    let settings =
        Settings { checkpoint: folder.path().join("bank"), accounts: 1, mailbox: Some(8) };
    let bank = Arc::new(Bank::open(settings).await.unwrap());
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let client = Client(listener.local_addr().unwrap());
    let metrics = PrometheusBuilder::new().build_recorder().handle();
    tokio::spawn(axum::serve(listener, router(Arc::clone(&bank), metrics)).into_future());

    let accounts = bank.accounts().await.unwrap().clone();
    accounts.deactivate().await.unwrap();
    for _ in 0..8 {
        assert_eq!(client.ask("POST /accounts/0/deposit/1"), "202");
    }
    let refusal = client.send("POST /accounts/0/deposit/1").unwrap();
    assert!(refusal.starts_with("HTTP/1.1 429") && refusal.contains("retry-after: 1"), "{refusal}");
    assert_eq!(client.ask("POST /accounts/0/withdraw/1"), "429 the mailbox is full");

    accounts.activate().await.unwrap();
    assert_eq!(client.ask("GET /accounts/0"), "200 8");
    bank.close().await.unwrap();
    assert!(client.ask("POST /accounts/0/deposit/1").starts_with("503"));
}
