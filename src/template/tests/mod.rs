mod commands;
mod findings;
mod http;
mod prompts;
mod properties;
mod refusals;
mod support;
mod values;
