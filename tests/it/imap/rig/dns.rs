//! A DNS server with TXT records only. Every domain has the same DKIM key under the selector `key`.

use std::{
    collections::HashMap,
    net::{SocketAddr, UdpSocket},
    sync::Arc,
};

use parking_lot::Mutex;

const SERVER_FAILURE: u8 = 2;
const NO_SUCH_NAME: u8 = 3;

pub struct Dns {
    pub address: SocketAddr,
    /// `None` for a name whose lookup fails.
    records: Arc<Mutex<HashMap<String, Option<String>>>>,
}

impl Dns {
    pub fn start(key: String) -> Dns {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let dns = Dns { address: socket.local_addr().unwrap(), records: Arc::default() };
        let records = dns.records.clone();
        std::thread::spawn(move || {
            let mut query = [0; 512];
            while let Ok((_, client)) = socket.recv_from(&mut query) {
                let (mut labels, mut end) = (Vec::new(), 12);
                while query[end] > 0 {
                    let next = end + 1 + usize::from(query[end]);
                    labels.push(String::from_utf8_lossy(&query[end + 1..next]).to_lowercase());
                    end = next;
                }
                let record = match records.lock().get(&labels.join(".")) {
                    Some(record) => record.clone().ok_or(SERVER_FAILURE),
                    None if labels[0] == "key" => Ok(key.clone()),
                    None => Err(NO_SUCH_NAME),
                };
                socket.send_to(&answer(&query[..end + 5], record), client).unwrap();
            }
        });
        dns
    }

    pub fn set(&self, name: &str, record: Option<&str>) {
        self.records.lock().insert(name.to_owned(), record.map(str::to_owned));
    }
}

/// `query` is the header and the question.
fn answer(query: &[u8], record: Result<String, u8>) -> Vec<u8> {
    let (code, count) = record.as_ref().map_or_else(|&code| (code, 0), |_| (0, 1));
    let mut packet = [&query[..2], &[0x85, 0x80 | code, 0, 1, 0, count, 0, 0, 0, 0], &query[12..]].concat();
    if let Ok(text) = record {
        let data: Vec<u8> = text.as_bytes().chunks(255).flat_map(|part| [&[part.len() as u8], part].concat()).collect();
        // The question's name, the type TXT, the class IN, and a life of a minute.
        packet.extend([0xc0, 12, 0, 16, 0, 1, 0, 0, 0, 60]);
        packet.extend((data.len() as u16).to_be_bytes());
        packet.extend(data);
    }
    packet
}
