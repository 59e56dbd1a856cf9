//! The wire that each value of `--api` stands for.

use super::chat::Chat;
use super::protocol::Wire;
use super::responses::Responses;
use crate::config::Api;

/// The wire that speaks `api`.
pub fn for_api(api: Api) -> &'static dyn Wire {
    match api {
        Api::Chat => &Chat,
        Api::Responses => &Responses,
    }
}
