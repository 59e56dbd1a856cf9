//! Which provider is chosen, and which key goes with it.

use super::{Api, Catalog, Provider, Selection, Settings};
use crate::config::environment::Environment;
use crate::types::error::{ErrorKind, Result};
use crate::types::message::Usage;

const ATLAS: &str = "ATLAS_BASE_URL=https://atlas.test ATLAS_API_KEY=k";
const WORK: &str =
    "[providers.work]\nbase_url = 'https://work.test/v1'\napi_key_env = 'WORK_KEY'\n";

/// `variables` is written as `NAME=value …`, and `config` is the text of a `config.toml`.
fn load(variables: &str, config: &str) -> Result<(Settings, Environment)> {
    let mut environment = Environment::current()?;
    let pairs = variables
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='));
    environment.variables = pairs
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    let settings = Settings::load_from(Some(file.path().into()), &environment)?;
    Ok((settings, environment))
}

fn resolve(selection: &Selection, variables: &str, config: &str) -> Result<Provider> {
    let (settings, environment) = load(variables, config)?;
    selection.resolve(&settings, &environment)
}

/// Returns the address, and the variable whose key goes there.
fn route(selection: &Selection, variables: &str, config: &str) -> String {
    let provider = resolve(selection, variables, config).unwrap();
    let key = provider.key_variable.as_deref().unwrap_or("no key");
    format!("{} {key}", provider.address)
}

fn at(url: &str) -> Selection {
    Selection {
        base_url: Some(url.into()),
        ..Selection::default()
    }
}

fn named(name: &str) -> Selection {
    Selection {
        provider: Some(name.into()),
        ..Selection::default()
    }
}

#[test]
fn the_first_setting_that_applies_wins() {
    let unset = Selection::default();
    let config = format!("provider = 'work'\n{WORK}");
    let openai = "OPENAI_API_KEY=k";
    let both = format!("{ATLAS} {openai}");
    assert_eq!(
        route(&named("work"), &both, WORK),
        "https://work.test/v1 WORK_KEY"
    );
    assert_eq!(
        route(&unset, &both, &config),
        "https://atlas.test/v1 ATLAS_API_KEY"
    );
    assert_eq!(
        route(&unset, openai, &config),
        "https://work.test/v1 WORK_KEY"
    );
    assert_eq!(
        route(&unset, openai, WORK),
        "https://api.openai.com/v1 OPENAI_API_KEY"
    );
    assert_eq!(
        route(&unset, "OPENAI_API_KEY=", ""),
        "http://127.0.0.1:11434/v1 no key"
    );
    assert!(resolve(&unset, "", "").unwrap().is_guess);
    assert_eq!(
        resolve(&unset, "ATLAS_API_KEY=k", "").unwrap_err().kind,
        ErrorKind::NoAddress
    );
    assert_eq!(
        resolve(&named("wrok"), "", WORK).unwrap_err().hints,
        ["did you mean `work`?"]
    );
}

#[test]
fn a_key_goes_only_to_the_origin_that_it_was_set_for() {
    let other = at("other.test");
    assert_eq!(
        route(&at("work.test/v2"), ATLAS, WORK),
        "https://work.test/v2 WORK_KEY"
    );
    assert_eq!(route(&other, ATLAS, WORK), "https://other.test/v1 no key");
    assert_eq!(
        route(&other, "ATLAS_API_KEY=k", ""),
        "https://other.test/v1 ATLAS_API_KEY"
    );
    let moved = Selection {
        provider: Some("work".into()),
        ..other
    };
    assert_eq!(route(&moved, "", WORK), "https://other.test/v1 no key");
}

#[test]
fn a_preset_that_has_moved_may_be_any_kind_of_server() {
    let kind = |variables: &str| {
        let provider = resolve(&named("openai"), variables, "").unwrap();
        (provider.api, provider.catalog)
    };
    assert_eq!(kind(""), (Api::Responses, Catalog::Models));
    assert_eq!(
        kind("OPENAI_BASE_URL=box.test"),
        (Api::Chat, Catalog::Unknown)
    );
}

#[test]
fn the_anthropic_preset_uses_messages_only_at_its_own_address() {
    let api = |selection: &Selection| resolve(selection, "", "").unwrap().api;
    let moved = Selection {
        provider: Some("anthropic".into()),
        ..at("box.test")
    };
    assert_eq!(api(&named("anthropic")), Api::Messages);
    assert_eq!(api(&at("api.anthropic.com/v1/messages")), Api::Messages);
    assert_eq!(api(&moved), Api::Chat);
}

#[test]
fn a_log_from_elsewhere_cannot_direct_a_key() {
    let (settings, environment) = load(ATLAS, WORK).unwrap();
    let earlier = Selection {
        api_key_env: Some("WORK_KEY".into()),
        ..at("https://other.test/v1")
    };
    let continued = |own| Selection::default().continuing(&earlier, own, &settings, &environment);
    assert_eq!(
        route(&continued(true), ATLAS, WORK),
        "https://other.test/v1 WORK_KEY"
    );
    assert_eq!(
        route(&continued(false), ATLAS, WORK),
        "https://atlas.test/v1 ATLAS_API_KEY"
    );
}

#[test]
fn a_models_own_window_and_price_outrank_its_providers() {
    let config = "[providers.atlas]
        context_window = 1000
        price = { input = 2, output = 8 }
        models.big = { context_window = 9000, price = { input = 4, cached = 1, cache_write = 8, output = 16 } }";
    let provider = resolve(&Selection::default(), ATLAS, config).unwrap();
    let usage = Usage {
        input_tokens: 1_000_000,
        cached_tokens: 500_000,
        cache_write_tokens: 250_000,
        output_tokens: 250_000,
        ..Usage::default()
    };
    let facts = |model| {
        (
            provider.context_window(model),
            provider.price(model).unwrap().cost_of(&usage),
        )
    };
    assert_eq!(facts("small"), (Some(1000), 4.0));
    assert_eq!(facts("big"), (Some(9000), 7.5));
}

#[test]
fn a_price_or_a_window_that_cannot_be_right_is_refused() {
    for (line, words) in [
        ("price = { input = -1, output = 1 }", "from 0 up"),
        ("price = { input = nan, output = 1 }", "from 0 up"),
        ("price = { input = 1 }", "output"),
        ("context_window = 0", "zero"),
    ] {
        let error = load("", &format!("{WORK}{line}")).unwrap_err();
        assert!(error.in_full().contains(words), "{}", error.in_full());
    }
}
