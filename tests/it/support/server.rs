//! An HTTP server on loopback that answers from a script, and can stall or cut a stream.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use serde_json::{Value, json};

use super::reply::{Reply, Then, failure};

type Script = Arc<dyn Fn(&Value) -> Reply + Send + Sync>;

/// The server. It stops listening when it is dropped.
pub struct Server {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

/// What the server answers with, and what it has seen.
pub struct State {
    script: Script,
    /// The reply to every request that has no JSON body.
    pub catalog: Reply,
    /// Replies by path, which outrank the script and the catalog.
    pub routes: HashMap<&'static str, Reply>,
    /// The token that requests outside `routes` need, and the reply to those without it.
    pub bearer: Option<(String, Reply)>,
    /// Every request, those for the catalog too.
    pub seen: Vec<Request>,
}

/// A request as it arrived.
#[derive(Clone)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
    /// The body as it was sent.
    pub text: String,
    pub bytes: Vec<u8>,
    /// The number of its connection, from 0.
    pub connection: usize,
}

impl Server {
    /// A plain HTTP server, whose catalog has one model.
    pub fn start() -> Self {
        Self::with_tls(None)
    }

    /// The same, over TLS if there is a configuration for it.
    pub fn with_tls(tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            state: Arc::default(),
        };
        let state = Arc::downgrade(&server.state);
        std::thread::spawn(move || listen(&listener, tls, &state));
        server
    }

    /// The base URL.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }

    /// Locks the state. No request is answered meanwhile.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Sends `replies` in turn, and then the last one again. Earlier requests are forgotten.
    pub fn replies(&self, replies: impl IntoIterator<Item = Reply>) {
        let queue = Mutex::new(VecDeque::from_iter(replies));
        self.responds(move |_| {
            let mut queue = queue.lock().unwrap();
            if queue.len() > 1 {
                queue.pop_front().unwrap()
            } else {
                queue[0].clone()
            }
        });
    }

    /// Answers each request with what `script` makes of its body. Earlier ones are forgotten.
    pub fn responds(&self, script: impl Fn(&Value) -> Reply + Send + Sync + 'static) {
        let mut state = self.state();
        state.script = Arc::new(script);
        state.seen.clear();
    }

    /// The bodies of the requests for a completion.
    pub fn requests(&self) -> Vec<Value> {
        self.state()
            .seen
            .iter()
            .filter(|request| !request.body.is_null())
            .map(|request| request.body.clone())
            .collect()
    }

    /// The body of the last request for a completion.
    #[track_caller]
    pub fn last_request(&self) -> Value {
        self.requests().pop().expect("the server was never asked")
    }

    /// The tool messages of the last request.
    pub fn told(&self) -> Vec<String> {
        let request = self.last_request();
        let results = request["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|message| message["role"] == "tool");
        results
            .map(|message| message["content"].as_str().unwrap().to_owned())
            .collect()
    }
}

/// Wakes the listener, which then finds the server gone.
impl Drop for Server {
    fn drop(&mut self) {
        self.state = Arc::default();
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Default for State {
    fn default() -> Self {
        Self {
            script: Arc::new(|_| failure(400, "no reply is scripted")),
            catalog: Reply::of(json!({ "data": [{ "id": "model" }] })),
            routes: HashMap::new(),
            bearer: None,
            seen: Vec::new(),
        }
    }
}

/// Gives each connection a thread, until the server is gone.
fn listen(
    listener: &TcpListener,
    tls: Option<Arc<rustls::ServerConfig>>,
    state: &Weak<Mutex<State>>,
) {
    for (connection, stream) in listener.incoming().flatten().enumerate() {
        let Some(state) = state.upgrade() else {
            return;
        };
        let _ = stream.set_nodelay(true);
        if let Some(config) = &tls {
            let session = rustls::ServerConnection::new(config.clone()).unwrap();
            let stream = rustls::StreamOwned::new(session, stream);
            std::thread::spawn(move || converse(stream, connection, &state));
        } else {
            std::thread::spawn(move || converse(stream, connection, &state));
        }
    }
}

/// Answers the requests of one connection.
fn converse(stream: impl Read + Write, connection: usize, state: &Mutex<State>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let request = read_request(&mut stream, connection)?;
        let reply = reply_to(&request, state);
        write_reply(stream.get_mut(), &reply)?;
        match reply.then {
            Then::End => {}
            Then::Cut => return Ok(()),
            Then::Stall => {
                io::copy(&mut stream, &mut io::sink())?;
                return Ok(());
            }
        }
    }
}

/// Reads one request. It fails once the client has left.
fn read_request(stream: &mut impl BufRead, connection: usize) -> io::Result<Request> {
    let mut lines = stream.by_ref().lines().map_while(Result::ok);
    let first_line = lines.next().unwrap_or_default();
    let words: Vec<_> = first_line.split(' ').collect();
    let [method, path, _version] = words[..] else {
        return Err(io::ErrorKind::UnexpectedEof.into());
    };
    let mut headers = HashMap::new();
    for line in lines.take_while(|line| !line.is_empty()) {
        if let Some((name, value)) = line.split_once(": ") {
            headers.insert(name.to_lowercase(), value.to_owned());
        }
    }
    let mut body = vec![0; content_length(&headers)];
    stream.read_exact(&mut body)?;
    Ok(Request {
        method: method.to_owned(),
        path: path.to_owned(),
        headers,
        body: serde_json::from_slice(&body).unwrap_or_default(),
        text: String::from_utf8_lossy(&body).into_owned(),
        bytes: body,
        connection,
    })
}

fn content_length(headers: &HashMap<String, String>) -> usize {
    let length = headers.get("content-length");
    length.map_or(0, |length| length.parse().unwrap())
}

fn reply_to(request: &Request, state: &Mutex<State>) -> Reply {
    let mut state = state.lock().unwrap();
    state.seen.push(request.clone());
    if let Some(reply) = state.routes.get(request.path.as_str()) {
        return reply.clone();
    }
    if let Some((token, refusal)) = &state.bearer
        && request.headers.get("authorization") != Some(&format!("Bearer {token}"))
    {
        return refusal.clone();
    }
    if request.body.is_null() {
        return state.catalog.clone();
    }
    let script = state.script.clone();
    // A script may wait for other requests.
    drop(state);
    let mut reply = script(&request.body);
    // The usual count, given for a long request, would say that the prompt was cut.
    let size = content_length(&request.headers);
    if size > 4000 {
        let honest = format!("\"prompt_tokens\":{},", size / 4);
        reply.body = reply.body.replace("\"prompt_tokens\":10,", &honest);
    }
    reply
}

fn write_reply(stream: &mut impl Write, reply: &Reply) -> io::Result<()> {
    let kind = if reply.body.starts_with("data:") {
        "text/event-stream"
    } else {
        "application/json"
    };
    // A body that is to be cut or to stall promises one byte more than comes.
    let length = reply.body.len() + reply.binary.len() + usize::from(reply.then != Then::End);
    let mut response = format!("HTTP/1.1 {} X\r\n", reply.status);
    response += &format!("content-type: {kind}\r\ncontent-length: {length}\r\n");
    for (name, value) in &reply.headers {
        response += &format!("{name}: {value}\r\n");
    }
    response += "\r\n";
    let response = [response.as_bytes(), reply.body.as_bytes(), &reply.binary].concat();
    stream.write_all(&response)?;
    stream.flush()
}
