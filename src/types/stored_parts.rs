//! A message's `content` as logs store it: a string if it is one text, and otherwise an array.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::message::{Image, Part};

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
enum StoredPart<'a> {
    Text {
        text: Cow<'a, str>,
    },
    ImageUrl {
        image_url: Image,
    },
    #[serde(untagged)]
    Other(Cow<'a, Value>),
}

pub fn serialize<S: Serializer>(parts: &[Part], serializer: S) -> Result<S::Ok, S::Error> {
    if let [Part::Text(text)] = parts {
        return serializer.serialize_str(text);
    }
    serializer.collect_seq(parts.iter().map(|part| match part {
        Part::Text(text) => StoredPart::Text { text: text.into() },
        Part::Image(image) => StoredPart::ImageUrl {
            image_url: image.clone(),
        },
        Part::Other(part) => StoredPart::Other(Cow::Borrowed(part)),
    }))
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Part>, D::Error> {
    let read_part = |part| match StoredPart::deserialize(part).map_err(serde::de::Error::custom)? {
        StoredPart::Text { text } => Ok(Part::Text(text.into_owned())),
        StoredPart::ImageUrl { image_url } => Ok(Part::Image(image_url)),
        StoredPart::Other(part) => Ok(Part::Other(part.into_owned())),
    };
    match Value::deserialize(deserializer)? {
        Value::String(text) => Ok(vec![Part::Text(text)]),
        Value::Array(parts) => parts.into_iter().map(read_part).collect(),
        // `--messages` once let any value through.
        Value::Null => Ok(Vec::new()),
        other => Ok(vec![Part::Text(other.to_string())]),
    }
}
