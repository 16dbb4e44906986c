//! Blocking TCP for the test servers and the test client.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
};

/// Serves each connection on a thread of its own, and returns the port.
pub fn serve(session: impl Fn(TcpStream) -> Option<()> + Send + Sync + 'static) -> u16 {
    let (listener, session) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(session));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let session = session.clone();
            std::thread::spawn(move || stream.set_nodelay(true).ok().and_then(|()| session(stream)));
        }
    });
    port
}

/// Each method gives `None` once the connection has ended.
pub struct Lines(BufReader<TcpStream>);

impl Lines {
    pub fn over(stream: TcpStream) -> Lines {
        Lines(BufReader::new(stream))
    }

    /// Without its ending.
    pub fn read(&mut self) -> Option<String> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line).ok()?;
        Some(String::from_utf8_lossy(line.strip_suffix(b"\r\n")?).into_owned())
    }

    pub fn read_bytes(&mut self, count: usize) -> Option<String> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).ok().map(|()| String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn write(&mut self, line: impl AsRef<[u8]>) -> Option<()> {
        self.0.get_mut().write_all(&[line.as_ref(), b"\r\n"].concat()).ok()
    }
}
