use warpring::compat::SpscQueue;

fn share_between_threads(_: &impl Sync) {}

fn main() {
    share_between_threads(&SpscQueue::new(4));
}
