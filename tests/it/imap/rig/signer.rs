//! Signs mail with dkimpy, which shares no code with our verifier.

use std::{
    io::{BufRead, BufReader, Write},
    process::{ChildStdin, ChildStdout, Command, Stdio},
};

use parking_lot::Mutex;
use serde_json::{Value, json};

/// Prints the key's DNS record. Then each line in is a message and options, and each line out is the signed message.
const PROGRAM: &str = r#"
import base64, dkim, json, subprocess, sys
key = subprocess.run("openssl genrsa -traditional 1024".split(), capture_output=True).stdout
public = subprocess.run("openssl rsa -pubout -outform der".split(), input=key, capture_output=True).stdout
print(json.dumps("v=DKIM1; k=rsa; p=" + base64.b64encode(public).decode()), flush=True)
for line in sys.stdin:
    raw, options = json.loads(line)
    mail = dkim.DKIM(raw.encode(), signature_algorithm=options.get("algorithm", "rsa-sha256").encode())
    headers = options.get("headers", "from to cc subject reply-to message-id in-reply-to references").encode().split()
    if b"from" not in headers:
        # dkimpy insists on From, so it is shown a list that claims to have it.
        class Headers(tuple):
            __contains__ = lambda self, name: True
        dkim.tuple = Headers
    selector, domain = options.get("selector", "key").encode(), options.get("domain", "example.com").encode()
    signature = mail.sign(selector, domain, key, include_headers=headers, length=options.get("length", False))
    print(json.dumps(signature.decode() + raw), flush=True)
"#;

pub struct Signer {
    record: String,
    /// The program ends when its input does.
    pipes: Mutex<(ChildStdin, BufReader<ChildStdout>)>,
}

fn read(output: &mut impl BufRead) -> String {
    let mut line = String::new();
    output.read_line(&mut line).unwrap();
    serde_json::from_str(&line).expect("install python3-dkim")
}

impl Signer {
    pub fn start() -> Signer {
        let mut python = Command::new("/usr/bin/python3")
            .args(["-c", PROGRAM])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (input, mut output) = (python.stdin.take().unwrap(), BufReader::new(python.stdout.take().unwrap()));
        std::thread::spawn(move || python.wait());
        Signer { record: read(&mut output), pipes: Mutex::new((input, output)) }
    }

    pub fn record(&self) -> String {
        self.record.clone()
    }

    /// The options are `domain`, `selector`, `headers`, `algorithm` and `length`.
    pub fn sign(&self, raw: &str, options: Value) -> String {
        let (input, output) = &mut *self.pipes.lock();
        writeln!(input, "{}", json!([raw, options])).unwrap();
        read(output)
    }
}
