//! Turns `rmcp` errors into messages for users.

use reqwest::StatusCode;
use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::auth::AuthError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use crate::net::http::is_about_certificate;
use crate::types::error::with_causes;

const NOT_MCP: &str = "its answer is not one of MCP as we know it";
const CHECK_URL: &str = "check its `url`; most end in /mcp";

/// Why a request, or a try at connecting, failed.
#[derive(Default)]
pub struct Failure {
    pub cause: String,
    pub hint: Option<&'static str>,
    /// The server answered, but may speak only the revision that has no `initialize`.
    pub may_be_modern: bool,
    /// Set if we lack the right to make the request, in which case it had no effect.
    pub refusal: Option<Refusal>,
    /// The `WWW-Authenticate` header of the refusal.
    pub challenge: Option<String>,
}

#[derive(PartialEq)]
pub enum Refusal {
    Unauthorized,
    Forbidden,
    /// The authorization server gave us no token.
    NoToken,
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::TransportSend(failure) => Self::of_transport(&*failure.error),
            ServiceError::UnexpectedResponse => NOT_MCP.to_owned().into(),
            // The crate's own words tell a programmer how to raise the limit.
            _ if error.to_string().contains("max_line_length") => {
                "it is over the limit of 16 MiB".to_owned().into()
            }
            _ => error.to_string().into(),
        }
    }
}

impl From<AuthError> for Failure {
    fn from(error: AuthError) -> Self {
        Self {
            refusal: Some(Refusal::NoToken),
            ..with_causes(&error).into()
        }
    }
}

impl Failure {
    /// Returns whether only a sign-in can help. A bare 403 may concern just the one request.
    pub fn asks_for_sign_in(&self) -> bool {
        match self.refusal {
            Some(Refusal::Forbidden) => self.challenge.is_some(),
            Some(Refusal::Unauthorized | Refusal::NoToken) => true,
            None => false,
        }
    }

    /// Returns whether the server answered as one with only the HTTP+SSE transport might.
    pub fn may_be_older_transport(&self) -> bool {
        self.may_be_modern || self.hint == Some(CHECK_URL)
    }

    pub fn older_transport() -> Self {
        let cause = "it speaks only the older SSE transport, which is not supported";
        Self {
            hint: Some("put its streamable HTTP address in `url`; most end in /mcp, not /sse"),
            ..cause.to_owned().into()
        }
    }

    fn of_transport(error: &(dyn std::error::Error + 'static)) -> Self {
        let http_error = error.downcast_ref::<StreamableHttpError<reqwest::Error>>();
        let status = match http_error {
            // After a 401, the transport tries a refresh, which we have not set it up for.
            Some(StreamableHttpError::Auth(_)) => Some(StatusCode::UNAUTHORIZED),
            Some(StreamableHttpError::AuthRequired(_)) => Some(StatusCode::UNAUTHORIZED),
            Some(StreamableHttpError::InsufficientScope(_)) => Some(StatusCode::FORBIDDEN),
            Some(StreamableHttpError::HttpStatus(failure)) => {
                StatusCode::from_u16(failure.status).ok()
            }
            Some(StreamableHttpError::UnexpectedServerResponse(words))
                if words.starts_with("HTTP ") =>
            {
                words
                    .split(' ')
                    .nth(1)
                    .and_then(|rest| rest.get(..3))
                    .and_then(|code| code.parse().ok())
            }
            Some(
                StreamableHttpError::UnexpectedServerResponse(_)
                | StreamableHttpError::UnexpectedContentType(_)
                | StreamableHttpError::Deserialize(_),
            ) => {
                return Self {
                    hint: Some(CHECK_URL),
                    ..NOT_MCP.to_owned().into()
                };
            }
            Some(StreamableHttpError::Client(cause)) if cause.status().is_none() => {
                // The crate's own message holds the address, and with it any key.
                let cause = std::error::Error::source(cause)
                    .map(with_causes)
                    .unwrap_or_default();
                let hint = if is_about_certificate(&cause) {
                    "install the CA certificates that it needs, or name their file in SSL_CERT_FILE"
                } else {
                    "check its `url`, and that the server is running"
                };
                return Self {
                    hint: Some(hint),
                    ..format!("the connection failed: {cause}").into()
                };
            }
            Some(StreamableHttpError::Client(cause)) => cause.status(),
            _ => None,
        };
        let Some(status) = status else {
            return with_causes(error).into();
        };
        let refusal = match status {
            StatusCode::UNAUTHORIZED => Some(Refusal::Unauthorized),
            StatusCode::FORBIDDEN => Some(Refusal::Forbidden),
            _ => None,
        };
        let hint = match status.as_u16() {
            300..=399 => Some(
                "only a 307 or 308 within the origin is followed; if you trust the new address, put it in `url`",
            ),
            404 | 405 => Some(CHECK_URL),
            _ => None,
        };
        Self {
            cause: format!("it answered {status}"),
            hint,
            may_be_modern: status.is_client_error() && refusal.is_none(),
            refusal,
            challenge: http_error
                .and_then(|it| it.auth_challenge())
                .map(str::to_owned),
        }
    }
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self {
            cause,
            ..Self::default()
        }
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::TransportError { error, .. } => {
                Self::of_transport(&*error.error)
            }
            ClientInitializeError::ConnectionClosed(_) => {
                "it closed the connection".to_owned().into()
            }
            ClientInitializeError::JsonRpcError(refusal) => Self {
                may_be_modern: true,
                ..format!("it refused to begin: {}", refusal.message).into()
            },
            _ => Self {
                may_be_modern: true,
                ..Self::from(NOT_MCP.to_owned())
            },
        }
    }
}
