// Rust's mutex waits through syscall(SYS_futex).
use std::sync::{mpsc, Mutex};
use std::time::{Duration, Instant};

static MUTEX: Mutex<u32> = Mutex::new(0);

#[inline(never)]
fn on_mutex() {
    let start = Instant::now();
    *MUTEX.lock().unwrap() += 1;
    println!("on_mutex {}", start.elapsed().as_nanos());
}

fn main() {
    let (held, is_held) = mpsc::channel();
    let holder = std::thread::spawn(move || {
        let _guard = MUTEX.lock().unwrap();
        held.send(()).unwrap();
        std::thread::sleep(Duration::from_millis(200));
    });
    is_held.recv().unwrap();
    on_mutex();
    holder.join().unwrap();
}
