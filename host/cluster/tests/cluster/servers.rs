//! Servers that are set up in other ways than the default.

use warpring_cluster::Cluster;

use crate::actors::{Account, Credit, Transfer};
use crate::calls::{LONG, cents, serve};
use crate::processes::{Servers, free_port};

/// Fills the input of a new cluster while no node runs, and then sends transfers through it.
async fn works(url: &str, credits: u64) {
    let cluster = Cluster::builder().partitions(2).connect(url).await.unwrap();
    serve(&cluster).await.stop().await.unwrap();
    let accounts = cluster.keyed_kernel::<Account, u64>("accounts").await.unwrap();
    let tell = accounts.tell_all((0..credits).map(|number| (number % 10, Credit(1))));
    let serve_late = async {
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        serve(&cluster).await
    };
    let (told, _node) = tokio::join!(tell, serve_late);
    told.unwrap();
    let transfer = |to| Transfer { to, cents: 1, is_announced: true };
    accounts
        .tell_all((0..credits).map(|number| (number % 10, transfer(10 + number % 2))))
        .await
        .unwrap();
    cluster.quiescence(LONG).await.unwrap();
    assert_eq!([cents(&accounts, 1).await, cents(&accounts, 10).await], [0, credits as i64 / 2]);
}

pub async fn an_account_that_demands_limits_works() {
    // With the first of these, the credits and the transfers are more than their streams have room for.
    for (limits, credits) in
        [("max_file: 40MB", 300_000), ("disk_max_stream_bytes: 8MB", 10), ("", 10)]
    {
        let account = format!("jetstream {{ max_bytes_required: true\n{limits}\n}}");
        let config = format!(
            "jetstream {{ max_file_store: 2GB, sync_interval: always }}\n\
             accounts {{ shop {{ {account}, users: [{{ user: ann, password: word }}] }} }}"
        );
        let servers = Servers::with_config(1, &config).await;
        works(&servers.urls().replace("//", "//ann:word@"), credits).await;
    }
}

pub async fn a_lone_leaf_node_works() {
    let address = format!("127.0.0.1:{}", free_port());
    let _hub = Servers::with_config(1, &format!("leafnodes {{ listen: \"{address}\" }}")).await;
    let remote = format!("leafnodes {{ remotes: [{{ url: \"nats://{address}\" }}] }}");
    let leaf = Servers::with_config(1, &format!("jetstream {{ domain: shop }}\n{remote}")).await;
    works(&leaf.urls(), 10).await;
}
