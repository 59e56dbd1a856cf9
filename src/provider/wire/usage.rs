//! Reads the `usage` object of any wire.

use serde_json::Value;

use crate::types::message::Usage;

/// The keys that lead to a count.
type Path = &'static [&'static str];

const INPUT: &[Path] = &[&["prompt_tokens"], &["input_tokens"]];
const OUTPUT: &[Path] = &[&["completion_tokens"], &["output_tokens"]];
const CACHED: &[Path] = &[
    &["prompt_tokens_details", "cached_tokens"],
    &["input_tokens_details", "cached_tokens"],
    &["prompt_cache_hit_tokens"],
    &["cache_read_input_tokens"],
];
const CACHE_WRITE: &[Path] = &[
    &["prompt_tokens_details", "cache_write_tokens"],
    &["input_tokens_details", "cache_write_tokens"],
    &["cache_creation_input_tokens"],
];
const REASONING: &[Path] = &[
    &["output_tokens_details", "thinking_tokens"],
    &["completion_tokens_details", "reasoning_tokens"],
    &["output_tokens_details", "reasoning_tokens"],
];
const TICKS_IN_A_DOLLAR: f64 = 1e10;

/// Returns `None` if `usage` has no count.
pub fn read(usage: &Value) -> Option<Usage> {
    read_counts(usage, false)
}

/// Reads the usage of a wire whose input count leaves out cache reads and writes.
pub fn read_with_cache_apart(usage: &Value) -> Option<Usage> {
    read_counts(usage, true)
}

fn read_counts(usage: &Value, is_cache_apart: bool) -> Option<Usage> {
    let count_at = |path: &Path| whole_count(path.iter().fold(usage, |value, key| &value[key]));
    let count = |paths: &[Path]| paths.iter().filter_map(count_at).max();
    if count(INPUT).is_none() && count(OUTPUT).is_none() {
        return None;
    }
    let mut input_tokens = count(INPUT).unwrap_or(0);
    let cached_tokens = count(CACHED).unwrap_or(0);
    let cache_write_tokens = count(CACHE_WRITE).unwrap_or(0);
    // More cached tokens than input can only mean that they are counted apart.
    if is_cache_apart || cached_tokens.max(cache_write_tokens) > input_tokens {
        input_tokens = input_tokens
            .saturating_add(cached_tokens)
            .saturating_add(cache_write_tokens);
    }
    // Some servers leave reasoning out of the output, but not out of the total.
    let stated_output = count(OUTPUT).unwrap_or(0);
    let total = whole_count(&usage["total_tokens"]).unwrap_or(0);
    let output_tokens = stated_output.max(total.saturating_sub(input_tokens));
    let reasoning_tokens = count(REASONING)
        .unwrap_or(0)
        .max(output_tokens - stated_output);
    Some(Usage {
        input_tokens,
        output_tokens: output_tokens.max(reasoning_tokens),
        cached_tokens,
        cache_write_tokens,
        reasoning_tokens,
        cost: reported_cost(usage),
    })
}

/// Reads a count, which some servers write with a fraction.
fn whole_count(count: &Value) -> Option<u64> {
    let count = count.as_f64().filter(|&count| count >= 0.0)?;
    Some(count.round() as u64)
}

fn reported_cost(usage: &Value) -> Option<f64> {
    let amount = |value: &Value| value.as_f64().filter(|&amount| amount >= 0.0);
    let in_ticks = || Some(amount(&usage["cost_in_usd_ticks"])? / TICKS_IN_A_DOLLAR);
    let mut cost = amount(&usage["cost"]).or_else(in_ticks)?;
    // With the user's own upstream key, OpenRouter's `cost` is only its fee.
    if usage["is_byok"] == true {
        cost += amount(&usage["cost_details"]["upstream_inference_cost"]).unwrap_or(0.0);
    }
    Some(cost)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Returns the input, output, cached and reasoning tokens.
    fn counts(usage: Value) -> [u64; 4] {
        let usage = read(&usage).unwrap();
        [
            usage.input_tokens,
            usage.output_tokens,
            usage.cached_tokens,
            usage.reasoning_tokens,
        ]
    }

    #[test]
    fn cached_and_reasoning_tokens_are_parts_of_the_input_and_the_output() {
        let responses = json!({
            "input_tokens": 90,
            "output_tokens": 30,
            "input_tokens_details": { "cached_tokens": 64 },
            "output_tokens_details": { "reasoning_tokens": 20 },
        });
        assert_eq!(counts(responses), [90, 30, 64, 20]);
        let hidden = json!({ "prompt_tokens": 40, "completion_tokens": 10, "total_tokens": 100 });
        assert_eq!(counts(hidden), [40, 60, 0, 50]);
        let hits = json!({ "prompt_tokens": 40, "prompt_cache_hit_tokens": 32 });
        assert_eq!(counts(hits), [40, 0, 32, 0]);
        let apart =
            json!({ "prompt_tokens": 4, "cache_read_input_tokens": 96, "total_tokens": 100 });
        assert_eq!(counts(apart), [100, 0, 96, 0]);
        let fractions = json!({ "prompt_tokens": 40.0, "completion_tokens": 9.6 });
        assert_eq!(counts(fractions), [40, 10, 0, 0]);
        assert_eq!(read(&json!({ "prompt_tokens": null })), None);
    }

    #[test]
    fn a_cost_comes_in_dollars_or_in_ticks() {
        let cost = |key: &str, value: f64| read(&json!({ "prompt_tokens": 1, key: value }))?.cost;
        assert_eq!(cost("cost", 0.25), Some(0.25));
        assert_eq!(cost("cost_in_usd_ticks", 25e8), Some(0.25));
        assert_eq!(cost("cost", -1.0), None);
    }

    #[test]
    fn the_upstream_cost_is_added_only_for_the_users_own_key() {
        for (is_byok, expected) in [(true, 1.25), (false, 0.25)] {
            let usage = json!({
                "prompt_tokens": 1,
                "cost": 0.25,
                "is_byok": is_byok,
                "cost_details": { "upstream_inference_cost": 1.0 },
            });
            assert_eq!(read(&usage).unwrap().cost, Some(expected));
        }
    }
}
