//! A request as every wire sees it: with the user's fields and the server's adaptations applied.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::provider::adapt::{Adaptation, Adaptations};
use crate::provider::model::Request;
use crate::provider::schema;
use crate::types::message::{Assistant, Definition, Image, RequestParams, ToolChoice, ToolOutput};

/// The fields that hold `effort` on the Responses and Messages wires.
const EFFORT_PARENTS: [&str; 2] = ["reasoning", "output_config"];
const SHORT_ID_LENGTH: usize = 9;
const ID_ALPHABET: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// All that goes into the body of one request.
pub struct WireRequest<'a> {
    pub request: Request<'a>,
    pub model: &'a str,
    /// The longest reply that the model can give, if the catalog says.
    pub max_output_tokens: Option<u64>,
    pub params: &'a RequestParams,
    pub options: EncodeOptions<'a>,
}

/// How messages are written for one server.
#[derive(Clone, Copy, Default)]
pub struct EncodeOptions<'a> {
    /// The server's origin. Only reasoning that came from there is sent.
    pub origin: Option<&'a str>,
    pub adaptations: Adaptations,
}

impl EncodeOptions<'_> {
    pub fn has(self, adaptation: Adaptation) -> bool {
        self.adaptations.has(adaptation)
    }

    /// Returns whether `assistant` is sent with its reasoning and other provider state.
    pub fn sends_reasoning(self, assistant: &Assistant) -> bool {
        !self.has(Adaptation::NoReasoning) && self.origin == Some(&assistant.state.origin)
    }

    pub fn images_of(self, output: &ToolOutput) -> &[Image] {
        if self.has(Adaptation::NoResultImages) {
            &[]
        } else {
            &output.images
        }
    }

    /// Returns the id to send for a call. It is deterministic, so a result still matches its call.
    pub fn call_id(self, id: &str) -> Cow<'_, str> {
        let is_short = id.len() == SHORT_ID_LENGTH && id.chars().all(|c| c.is_ascii_alphanumeric());
        if is_short || !self.has(Adaptation::ShortCallIds) {
            return id.into();
        }
        let letter = |byte: &u8| char::from(ID_ALPHABET[usize::from(*byte) % ID_ALPHABET.len()]);
        Sha256::digest(id)
            .iter()
            .take(SHORT_ID_LENGTH)
            .map(letter)
            .collect()
    }
}

/// A request body. It borrows the history, which is too large to copy into a `Value`.
#[derive(Serialize)]
struct Body<'a, M, T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(flatten)]
    history: Option<BTreeMap<&'a str, &'a [M]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<&'a [T]>,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl<'a> WireRequest<'a> {
    /// Serializes a body from a wire's parts. The user's own fields override any of them.
    pub fn to_json(
        &self,
        history_field: &str,
        history: &[impl Serialize],
        tools: &[impl Serialize],
        mut fields: Map<String, Value>,
    ) -> Vec<u8> {
        merge(&mut fields, &self.params.fields);
        let is_unset = |name: &str| !self.params.fields.contains_key(name);
        let body = Body {
            model: is_unset("model").then_some(self.model),
            history: is_unset(history_field).then(|| [(history_field, history)].into()),
            tools: (is_unset("tools") && !tools.is_empty()).then_some(tools),
            fields,
        };
        serde_json::to_vec(&body).expect("every key is a string")
    }

    /// Returns the system prompt, with the answer's schema if that can go nowhere else.
    pub fn system(&self) -> Option<Cow<'a, str>> {
        let system = self.request.system;
        match self.request.schema {
            Some(schema) if self.options.has(Adaptation::SchemaInPrompt) => {
                let demand =
                    format!("Give your answer as only JSON that meets this schema: {schema}");
                Some(match system {
                    Some(system) => format!("{system}\n\n{demand}").into(),
                    None => demand.into(),
                })
            }
            _ => system.map(Cow::from),
        }
    }

    /// Returns the schema that the server should enforce on the answer.
    pub fn answer_schema(&self) -> Option<Value> {
        let written = self.request.schema?;
        if self.options.has(Adaptation::SchemaInPrompt) {
            None
        } else if self.options.has(Adaptation::SimplifySchemas) {
            Some(schema::simplified(written))
        } else {
            Some(written.clone())
        }
    }

    pub fn tools(&self) -> impl Iterator<Item = &'a Definition> {
        let tools = self.request.tools.iter().copied();
        tools.filter(|tool| !self.leaves_out(tool))
    }

    /// Returns whether the server refuses the name of one of the tool's inputs.
    pub fn leaves_out(&self, tool: &'a Definition) -> bool {
        if !self.options.has(Adaptation::NoUnusualInputNames) {
            return false;
        }
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        let parameters = self.parameters(tool);
        let inputs = parameters["properties"].as_object().into_iter().flatten();
        let mut names = inputs.map(|(name, _)| name);
        names.any(|name| !(1..=64).contains(&name.len()) || !name.chars().all(is_plain))
    }

    pub fn parameters(&self, tool: &'a Definition) -> Cow<'a, Value> {
        if self.options.has(Adaptation::SimplifySchemas) {
            Cow::Owned(schema::inlined(&schema::simplified_parameters(tool)))
        } else if self.options.has(Adaptation::InlineReferences) {
            Cow::Owned(schema::inlined(&schema::parameters(tool)))
        } else {
            schema::parameters(tool)
        }
    }

    /// Returns the `tool_choice` to send, if any. `named` writes the choice of one tool.
    pub fn tool_choice(&self, named: impl Fn(&str) -> Value) -> Option<Value> {
        // Servers refuse a choice when there are no tools.
        self.tools().next()?;
        let may_force = !self.options.has(Adaptation::NoForcedChoice);
        Some(match self.request.choice {
            ToolChoice::None => "none".into(),
            ToolChoice::Required if may_force => "required".into(),
            ToolChoice::Named(name) if may_force => named(name),
            _ => "auto".into(),
        })
    }

    /// Returns the reasoning effort that is sent, wherever the user has set it.
    pub fn reasoning_effort(&self) -> Option<&str> {
        let fields = &self.params.fields;
        let nested = || {
            EFFORT_PARENTS
                .iter()
                .find_map(|&name| fields.get(name)?.get("effort"))
        };
        let in_fields = fields.get("reasoning_effort").or_else(nested);
        in_fields.map_or(self.params.reasoning_effort.as_deref(), Value::as_str)
    }
}

/// Adds a provider's `body` to the user's fields, except for fields that an option sets.
pub fn merge_provider_fields(
    mut params: RequestParams,
    body: &Map<String, Value>,
) -> RequestParams {
    let mut fields = body.clone();
    if params.temperature.is_some() {
        fields.shift_remove("temperature");
    }
    if params.max_tokens.is_some() {
        for name in ["max_tokens", "max_completion_tokens", "max_output_tokens"] {
            fields.shift_remove(name);
        }
    }
    if params.reasoning_effort.is_some() {
        fields.shift_remove("reasoning_effort");
        for name in EFFORT_PARENTS {
            if let Some(Value::Object(parent)) = fields.get_mut(name) {
                parent.shift_remove("effort");
                if parent.is_empty() {
                    fields.shift_remove(name);
                }
            }
        }
    }
    fields.append(&mut params.fields);
    RequestParams { fields, ..params }
}

/// Adds a field to `fields` if it has a value.
pub fn set(fields: &mut Map<String, Value>, name: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        fields.insert(name.to_owned(), value.into());
    }
}

/// Merges the user's fields into ours. A null removes a field, and an object extends ours.
fn merge(ours: &mut Map<String, Value>, theirs: &Map<String, Value>) {
    for (name, value) in theirs {
        match (ours.get_mut(name), value) {
            (_, Value::Null) => {
                ours.shift_remove(name);
            }
            (Some(Value::Object(existing)), Value::Object(more)) if name != "tool_choice" => {
                existing.extend(more.clone());
            }
            _ => {
                ours.insert(name.clone(), value.clone());
            }
        }
    }
}
