fn main() {
    let (producer, consumer) = warpring::ring::bounded::<u8>(4);
    let _ = producer.clone();
    let _ = consumer.clone();
}
