//! An HTTP server on loopback that answers from a script, and can stall or cut a stream.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use super::reply::{Reply, Then, failure};

type Script = Arc<dyn Fn(&Value) -> Reply + Send + Sync>;

pub struct Server {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

pub struct State {
    script: Script,
    pub catalog: Reply,
    /// Replies by path, which outrank the script and the catalog.
    pub routes: HashMap<&'static str, Reply>,
    /// Every request, those for the catalog too.
    pub seen: Vec<Request>,
}

#[derive(Clone)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
    /// The body as it was sent.
    pub text: String,
    pub connection: usize,
}

impl Server {
    pub fn start() -> Self {
        Self::with_tls(None)
    }

    pub fn with_tls(tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let catalog = Reply::of(json!({ "data": [{ "id": "model" }] }));
        let state = State {
            script: Arc::new(|_| failure(400, "no reply is scripted")),
            catalog,
            routes: HashMap::new(),
            seen: Vec::new(),
        };
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            state: Arc::new(Mutex::new(state)),
        };
        let state = Arc::downgrade(&server.state);
        std::thread::spawn(move || {
            for (connection, stream) in listener.incoming().flatten().enumerate() {
                let (Some(state), tls) = (state.upgrade(), tls.clone()) else {
                    return;
                };
                let _ = stream.set_nodelay(true);
                std::thread::spawn(move || match tls {
                    Some(tls) => converse(
                        rustls::StreamOwned::new(
                            rustls::ServerConnection::new(tls).unwrap(),
                            stream,
                        ),
                        connection,
                        &state,
                    ),
                    None => converse(stream, connection, &state),
                });
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Sends `replies` in turn, and then the last one again. Earlier requests are forgotten.
    pub fn replies(&self, replies: impl IntoIterator<Item = Reply>) {
        let queue = Mutex::new(
            replies
                .into_iter()
                .collect::<std::collections::VecDeque<_>>(),
        );
        self.responds(move |_| {
            let mut queue = queue.lock().unwrap();
            if queue.len() > 1 {
                queue.pop_front().unwrap()
            } else {
                queue[0].clone()
            }
        });
    }

    pub fn responds(&self, script: impl Fn(&Value) -> Reply + Send + Sync + 'static) {
        let mut state = self.state();
        (state.script, state.seen) = (Arc::new(script), Vec::new());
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
        self.state = Arc::new(Mutex::new(State {
            script: Arc::new(|_| Reply::of("")),
            catalog: Reply::of(""),
            routes: HashMap::new(),
            seen: Vec::new(),
        }));
        let _ = std::net::TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn converse(stream: impl Read + Write, connection: usize, state: &Mutex<State>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let head: Vec<String> = stream
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else {
            return Ok(());
        };
        let fields = head.iter().filter_map(|line| line.split_once(": "));
        let headers: HashMap<_, _> = fields
            .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
            .collect();
        let mut body = vec![
            0;
            headers
                .get("content-length")
                .map_or(0, |length| length.parse().unwrap())
        ];
        stream.read_exact(&mut body)?;
        let size = body.len();
        let text = String::from_utf8_lossy(&body).into_owned();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let (script, catalog) = {
            let mut state = state.lock().unwrap();
            state.seen.push(Request {
                method: head[0].split(' ').next().unwrap().to_owned(),
                text,
                path: path.to_owned(),
                headers,
                body: body.clone(),
                connection,
            });
            (state.script.clone(), state.catalog.clone())
        };
        let routed = state.lock().unwrap().routes.get(path).cloned();
        let mut reply = if let Some(reply) = routed {
            reply
        } else if body.is_null() {
            catalog
        } else {
            script(&body)
        };
        // The usual count, given for a long request, would say that the prompt was cut.
        if size > 4000 {
            let honest = format!("\"prompt_tokens\":{},", size / 4);
            reply.body = reply.body.replace("\"prompt_tokens\":10,", &honest);
        }
        let kind = if reply.body.starts_with("data:") {
            "text/event-stream"
        } else {
            "application/json"
        };
        let headers: String = reply
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        let length = reply.body.len() + usize::from(reply.then != Then::End);
        let head = format!(
            "HTTP/1.1 {} X\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\n{headers}\r\n",
            reply.status
        );
        stream
            .get_mut()
            .write_all((head + &reply.body).as_bytes())?;
        stream.get_mut().flush()?;
        match reply.then {
            Then::End => {}
            Then::Cut => return Ok(()),
            Then::Stall => return io::copy(&mut stream, &mut io::sink()).map(drop),
        }
    }
}
