//! From HTTP requests to messages, and from the runtime's errors to statuses.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use metrics_exporter_prometheus::PrometheusHandle;
use warpring::Error;
use warpring_service_actors::{Balance, Deposit, NO_FUNDS, Withdraw};

use crate::Bank;

/// The service's routes.
pub fn router(bank: Arc<Bank>, metrics: PrometheusHandle) -> Router {
    let format = [(header::CONTENT_TYPE, "text/plain; version=0.0.4")];
    Router::new()
        .route("/accounts/{index}", get(balance))
        .route("/accounts/{index}/deposit/{cents}", post(deposit))
        .route("/accounts/{index}/withdraw/{cents}", post(withdraw))
        .route("/metrics", get(move || async move { (format, metrics.render()) }))
        .with_state(bank)
}

async fn balance(State(bank): State<Arc<Bank>>, Path(index): Path<u32>) -> Result<String, Failure> {
    let accounts = bank.accounts().await.ok_or(Error::Stopped)?;
    Ok(format!("{}\n", accounts.actor(index)?.ask(Balance).await?))
}

/// A deposit needs no reply, so it never waits. If the mailbox is full, the client must try again.
async fn deposit(
    State(bank): State<Arc<Bank>>,
    Path((index, cents)): Path<(u32, u32)>,
) -> Result<StatusCode, Failure> {
    let accounts = bank.accounts().await.ok_or(Error::Stopped)?;
    accounts.actor(index)?.try_tell(Deposit(cents))?;
    Ok(StatusCode::ACCEPTED)
}

async fn withdraw(
    State(bank): State<Arc<Bank>>,
    Path((index, cents)): Path<(u32, u32)>,
) -> Result<String, Failure> {
    let accounts = bank.accounts().await.ok_or(Error::Stopped)?;
    Ok(format!("{}\n", accounts.actor(index)?.try_ask(Withdraw(cents)).await?))
}

struct Failure(Error);

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let text = format!("{}\n", self.0);
        let status = match self.0 {
            Error::Full => {
                let retry = [(header::RETRY_AFTER, "1")];
                return (StatusCode::TOO_MANY_REQUESTS, retry, text).into_response();
            }
            Error::Fault(NO_FUNDS) => {
                return (StatusCode::CONFLICT, "the account has too little\n").into_response();
            }
            Error::NoSuchActor => StatusCode::NOT_FOUND,
            Error::TimedOut => StatusCode::GATEWAY_TIMEOUT,
            Error::Stopped | Error::DeviceLost(_) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, text).into_response()
    }
}
