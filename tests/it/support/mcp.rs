//! A plain MCP client that shares no code with the product's own.

use std::{
    io::{BufRead, BufReader, ErrorKind, Write},
    os::unix::net::UnixStream,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use super::{PATIENCE, Process};

pub struct Mcp {
    input: Box<dyn Write + Send>,
    output: Box<dyn BufRead + Send>,
    last_id: u64,
    _process: Option<Process>,
}

impl Mcp {
    pub fn socket(path: &Path) -> Mcp {
        Mcp::ungreeted(path).greeted()
    }

    pub fn ungreeted(path: &Path) -> Mcp {
        let stream = UnixStream::connect(path).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Mcp {
            input: Box::new(stream.try_clone().unwrap()),
            output: Box::new(BufReader::new(stream)),
            last_id: 0,
            _process: None,
        }
    }

    pub fn stdio(command: Command) -> Mcp {
        Mcp::stdio_ungreeted(command).greeted()
    }

    pub fn stdio_ungreeted(mut command: Command) -> Mcp {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        Mcp { input: Box::new(input), output: Box::new(output), last_id: 0, _process: Some(Process(child)) }
    }

    fn greeted(mut self) -> Mcp {
        assert_eq!(self.initialize("2025-06-18")["serverInfo"]["name"], "restante");
        self
    }

    pub fn initialize(&mut self, version: &str) -> Value {
        let hello =
            json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "0"}});
        let answer = self.request("initialize", hello);
        self.write_line(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string());
        answer["result"].clone()
    }

    pub fn write_line(&mut self, line: &str) {
        self.try_write_line(line).unwrap();
    }

    pub fn try_write_line(&mut self, line: &str) -> std::io::Result<()> {
        self.input.write_all(format!("{line}\n").as_bytes())
    }

    /// `None` once the server has hung up. Fails if a socket stays open and silent.
    pub fn read_message(&mut self) -> Option<Value> {
        let mut line = String::new();
        let read = self.output.read_line(&mut line);
        assert!(!read.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock), "the server is silent");
        (read.ok()? > 0).then(|| serde_json::from_str(&line).unwrap())
    }

    /// Sends a request without waiting for its answer.
    pub fn begin(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        self.write_line(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}).to_string());
    }

    /// The whole answer to the last request.
    pub fn finish(&mut self) -> Value {
        let id = self.last_id;
        std::iter::from_fn(|| self.read_message()).find(|message| message["id"] == id).expect("an answer")
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.begin(method, params);
        self.finish()
    }

    pub fn tools(&mut self) -> Value {
        self.request("tools/list", json!({}))["result"]["tools"].take()
    }

    /// The structured result, or the structured error.
    pub fn try_call(&mut self, tool: &str, arguments: Value) -> Result<Value, Value> {
        let mut answer = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        match answer["result"]["structuredContent"].take() {
            Value::Null => Err(answer["error"]["data"].take()),
            error if answer["result"]["isError"] == true => Err(error),
            result => Ok(result),
        }
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.try_call(tool, arguments).unwrap_or_else(|error| panic!("{tool} failed: {error}"))
    }

    /// The error of a call that must fail.
    #[track_caller]
    pub fn refused(&mut self, tool: &str, arguments: Value) -> Value {
        self.try_call(tool, arguments).expect_err(tool)
    }
}
