fn main() {
    let (mut producer, _consumer) = warpring::ring::bounded::<u8>(4);
    std::thread::spawn(move || producer.push(1));
    let _ = producer.push(2);
}
