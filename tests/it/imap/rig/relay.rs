//! A TCP relay that can cut its connections, and delay all bytes as a distant link does.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::net;

#[derive(Default)]
struct Shared {
    streams: Vec<TcpStream>,
    is_down: bool,
    /// When the server last said that it has more messages.
    announced_at: Option<Instant>,
}

pub struct Relay {
    pub port: u16,
    shared: Arc<Mutex<Shared>>,
}

impl Relay {
    pub fn to(port: u16, round_trip: Duration) -> Relay {
        let shared = Arc::<Mutex<Shared>>::default();
        let state = shared.clone();
        let session = move |client: TcpStream| {
            let server = TcpStream::connect(("127.0.0.1", port)).ok().filter(|_| !state.lock().is_down)?;
            server.set_nodelay(true).ok()?;
            state.lock().streams.extend([client.try_clone().ok()?, server.try_clone().ok()?]);
            let (from, to, its_state) = (client.try_clone().ok()?, server.try_clone().ok()?, state.clone());
            thread::spawn(move || pass(from, to, round_trip / 2, its_state));
            pass(server, client, round_trip / 2, state.clone())
        };
        Relay { port: net::serve(session), shared }
    }

    pub fn cut(&self) {
        for stream in self.shared.lock().streams.drain(..) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    pub fn set_down(&self, is_down: bool) {
        self.shared.lock().is_down = is_down;
        self.cut();
    }

    /// When the client was last passed an unsolicited `EXISTS`, if it was since the last call.
    #[allow(dead_code, reason = "only the benchmark uses it")]
    pub fn take_announcement(&self) -> Option<Instant> {
        self.shared.lock().announced_at.take()
    }
}

fn pass(mut from: TcpStream, mut to: TcpStream, delay: Duration, shared: Arc<Mutex<Shared>>) -> Option<()> {
    let (sender, chunks) = mpsc::sync_channel::<(Instant, Vec<u8>)>(256);
    thread::spawn(move || {
        for (due, chunk) in chunks {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if chunk.len() < 60 && chunk.starts_with(b"* ") && String::from_utf8_lossy(&chunk).contains(" EXISTS") {
                shared.lock().announced_at = Some(Instant::now());
            }
            if to.write_all(&chunk).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both)
    });
    let mut buffer = vec![0; 256 << 10];
    loop {
        let count = from.read(&mut buffer).ok().filter(|&count| count > 0)?;
        sender.send((Instant::now() + delay, buffer[..count].to_vec())).ok()?;
    }
}
