//! The outputs that a model got only the ends of.

use std::collections::HashMap;
use std::io::Read;

use crate::tool::output::{KeptOutput, OutputCache};
use crate::types::call::Call;

/// The whole outputs of the calls whose results were cut.
#[derive(Clone, Default)]
pub struct KeptOutputs {
    /// Where outputs outlive the process. None if the conversation is not saved.
    pub cache: Option<OutputCache>,
    by_id: HashMap<String, Entry>,
}

#[derive(Clone)]
struct Entry {
    /// The call's key, under which the cache has its output.
    key: Option<String>,
    in_process: Option<KeptOutput>,
}

impl KeptOutputs {
    /// Notes a call whose result was cut, with its whole output if this process ran it.
    pub(super) fn insert(&mut self, call: &Call, in_process: Option<KeptOutput>) {
        if let (Some(cache), Some(key)) = (&self.cache, &call.key)
            && let Some(text) = in_process.as_ref().and_then(KeptOutput::open)
        {
            // If this fails, a later run is told that the output is gone.
            let _ = cache.save(key, text);
        }
        let key = call.key.clone();
        self.by_id
            .insert(call.id.clone(), Entry { key, in_process });
    }

    /// Changes to another cache, and copies to it what the one before still has.
    pub fn move_to(&mut self, cache: Option<OutputCache>) {
        if let (Some(from), Some(to)) = (&self.cache, &cache) {
            for key in self.by_id.values().filter_map(|entry| entry.key.as_ref()) {
                // If this fails, the model is told that the output is gone.
                let _ = from.open(key).and_then(|text| to.save(key, text));
            }
        }
        self.cache = cache;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub(super) fn contains(&self, id: &str) -> bool {
        self.by_id.contains_key(id)
    }

    pub(super) fn open(&self, id: &str) -> Option<Box<dyn Read>> {
        let entry = self.by_id.get(id)?;
        if let Some(text) = entry.in_process.as_ref().and_then(KeptOutput::open) {
            return Some(text);
        }
        Some(Box::new(
            self.cache.as_ref()?.open(entry.key.as_ref()?).ok()?,
        ))
    }
}
