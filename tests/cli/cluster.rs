//! `node`, `cluster` and `monitor --cluster`, on a real server.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use warpring_cluster::{Cluster, async_nats};

use crate::support::{FLIGHT_COLUMNS, FLIGHTS, file, run, warpring};

struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

/// Starts a program, and returns what follows these words on its stderr.
fn start(mut command: Command, words: &str) -> (Killed, String) {
    let mut child =
        Killed(command.stderr(Stdio::piped()).spawn().expect("run `scripts/setup nats`"));
    let mut lines = BufReader::new(child.0.stderr.take().unwrap()).lines().map_while(Result::ok);
    let rest = lines.find_map(|line| Some(line.split_once(words)?.1.to_owned())).unwrap();
    std::thread::spawn(move || lines.count());
    (child, rest)
}

#[test]
fn two_nodes_give_the_same_alerts() {
    let (folder, input) = (tempfile::tempdir().unwrap(), file(FLIGHTS));
    let mut server = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.tools/bin/nats-server"));
    // This is the manual's server.
    let config = file("jetstream { store_dir: nats, sync_interval: always }");
    server.args(["--addr", "127.0.0.1", "--port", "-1", "--config"]).arg(config.path());
    server.current_dir(folder.path());
    let (server, address) = start(server, "Listening for client connections on ");
    let cluster = format!("--cluster nats://{address}");
    let monitor = |options: &str| {
        run(warpring(&format!("monitor {FLIGHT_COLUMNS} {options}")).arg(input.path()))
    };
    let status = || run(&mut warpring(&format!("cluster status {cluster}")));
    monitor(&cluster).fails_with(&["start a node first"]);

    let nodes = [(); 2]
        .map(|()| start(warpring(&format!("node --backend cpu {cluster}")), "took a partition").0);
    let expected = monitor("--backend cpu").ok();
    // A run starts from no history, whatever came before.
    for _ in 0..2 {
        let found = monitor(&cluster).ok();
        assert_eq!((&found.stdout, found.counts()), (&expected.stdout, expected.counts()));
    }
    let table = status().ok().stdout;
    assert_eq!(table.matches("cpu (").count(), 2, "{table}");
    monitor(&format!("{cluster} --state x")).fails_with(&["cannot be used with"]);

    // A batch that is not Warpring's is kept, and cannot be sent again.
    let command = |name| run(&mut warpring(&format!("cluster {name} {cluster}"))).ok().stdout;
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let jetstream = async_nats::jetstream::new(async_nats::connect(&address).await.unwrap());
        jetstream.publish("warpring.input.3", "junk".into()).await.unwrap().await.unwrap();
        Cluster::connect(&address).await.unwrap().quiescence(Duration::MAX).await.unwrap();
    });
    assert_eq!(command("resend"), "0 sent again\n");
    let table = command("status");
    assert!(table.contains("1 set aside") && table.contains("3  1 batch: it is not"), "{table}");
    assert_eq!(command("discard"), "1 deleted\n");
    assert_eq!(command("accept-loss"), "no partition has halted\n");

    for mut node in nodes {
        // SAFETY: it only sends a signal, to a child that has not been waited for.
        unsafe { libc::kill(node.0.id() as i32, libc::SIGINT) };
        assert!(node.0.wait().unwrap().success());
    }
    assert!(status().fails_with(&["no node is running"]).stdout.contains("none"));
    monitor(&cluster).fails_with(&["no node is running"]);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let jetstream = async_nats::jetstream::new(async_nats::connect(&address).await.unwrap());
        jetstream.delete_stream("warpring-log").await.unwrap();
    });
    for outcome in [status(), run(&mut warpring(&format!("node --backend cpu {cluster}")))] {
        assert!(outcome.code == Some(1) && outcome.stderr.contains("accept-loss"), "{outcome:?}");
    }
    assert_eq!(command("accept-loss"), "16 partitions go on without what was lost\n");
    drop(server);
    for outcome in [status(), monitor(&cluster), run(&mut warpring(&format!("node {cluster}")))] {
        outcome.fails_with(&["cannot connect", &address]);
    }
}
