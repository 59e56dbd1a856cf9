//! Sets up the exporter of this process, and reports what it could not deliver.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanBuilder, Tracer, TracerProvider};
use opentelemetry::{Context, InstrumentationScope};
use opentelemetry_otlp::{Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, SdkTracer, SdkTracerProvider, Span, SpanData,
    SpanExporter,
};
use url::Url;

use crate::config::{Address, Environment};
use crate::net::http;
use crate::text::count;

const NAME: &str = env!("CARGO_PKG_NAME");
/// With the rest of the exit, a collector delays it by under two seconds.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(1800);
const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// A batch can end thousands of spans while one export is on its way.
const QUEUE_SPANS: usize = 8192;
const EXPORT_SPANS: usize = 1024;

static TRACING: OnceLock<Tracing> = OnceLock::new();

/// What all the runs of a process share.
pub(super) struct Tracing {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    /// The span that `TRACEPARENT` names, if any.
    pub caller: Context,
    pub captures_content: bool,
    counts: Arc<Counts>,
    origin: String,
}

#[derive(Debug, Default)]
struct Counts {
    sampled: AtomicU64,
    exported: AtomicU64,
    last_error: Mutex<Option<String>>,
}

/// Counts what an exporter delivers, since the SDK drops spans without telling its caller.
#[derive(Debug)]
struct CountingExporter {
    exporter: opentelemetry_otlp::SpanExporter,
    counts: Arc<Counts>,
}

/// Starts tracing if an endpoint is set. It must be called outside the async runtime.
///
/// An error is only a warning, since tracing never fails a run.
pub fn start(environment: &Environment) -> Result<(), String> {
    let is = |name, word: &str| {
        environment
            .get(name)
            .is_some_and(|value| value.trim().eq_ignore_ascii_case(word))
    };
    if is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
        return Ok(());
    }
    let Some(address) = endpoint(environment)? else {
        return Ok(());
    };
    let counts = Arc::<Counts>::default();
    let exporter = CountingExporter {
        exporter: exporter(&address)?,
        counts: counts.clone(),
    };
    let mut batches = BatchConfigBuilder::default();
    if environment.get("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
        batches = batches.with_max_queue_size(QUEUE_SPANS);
    }
    if environment.get("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").is_none() {
        batches = batches.with_max_export_batch_size(EXPORT_SPANS);
    }
    let processor = BatchSpanProcessor::builder(exporter).with_batch_config(batches.build());
    let provider = SdkTracerProvider::builder()
        .with_span_processor(processor.build())
        .with_resource(resource(environment))
        .build();
    let scope = InstrumentationScope::builder(NAME).with_version(env!("CARGO_PKG_VERSION"));
    let _ = TRACING.set(Tracing {
        tracer: provider.tracer_with_scope(scope.build()),
        provider,
        caller: caller(environment),
        captures_content: is("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true"),
        counts,
        origin: address.origin(),
    });
    Ok(())
}

/// Exports the spans that are left. An error is a warning that some were lost.
pub fn finish() -> Result<(), String> {
    let Some(Tracing {
        provider,
        counts,
        origin,
        ..
    }) = TRACING.get()
    else {
        return Ok(());
    };
    let _ = provider.shutdown_with_timeout(FLUSH_TIMEOUT);
    let exported = counts.exported.load(Ordering::Relaxed);
    let lost = counts
        .sampled
        .load(Ordering::Relaxed)
        .saturating_sub(exported);
    if lost == 0 {
        return Ok(());
    }
    let last_error = counts
        .last_error
        .lock()
        .ok()
        .and_then(|mut error| error.take());
    Err(format!(
        "{} may not have reached {origin} ({}); check that a collector takes OTLP over HTTP there",
        count(lost as usize, "span"),
        last_error.as_deref().unwrap_or("it was too slow")
    ))
}

impl Tracing {
    pub fn get() -> Option<&'static Self> {
        TRACING.get()
    }

    pub fn begin(&self, span: SpanBuilder, parent: &Context) -> Span {
        let span = self.tracer.build_with_context(span, parent);
        if span.span_context().is_sampled() {
            self.counts.sampled.fetch_add(1, Ordering::Relaxed);
        }
        span
    }
}

impl SpanExporter for CountingExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = batch.len() as u64;
        let result = self.exporter.export(batch).await;
        if result.is_ok() {
            self.counts.exported.fetch_add(spans, Ordering::Relaxed);
        }
        if let Err(OTelSdkError::InternalFailure(cause)) = &result
            && let Ok(mut last_error) = self.counts.last_error.lock()
        {
            *last_error = Some(cause.clone());
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

fn endpoint(environment: &Environment) -> Result<Option<Address>, String> {
    let variables = [
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", None),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", Some("v1/traces")),
    ];
    for (name, path) in variables {
        let Some(text) = environment.get(name) else {
            continue;
        };
        let url = Url::parse(text.trim()).ok();
        let Some(url) = url.filter(|url| matches!(url.scheme(), "http" | "https")) else {
            return Err(format!(
                "nothing is traced, as {name} is not an address such as http://localhost:4318"
            ));
        };
        let mut address = Address::exactly(url);
        if let Some(path) = path {
            address = Address::exactly(address.endpoint(path));
        }
        return Ok(Some(address));
    }
    Ok(None)
}

/// The exporter reads the variables for headers and compression itself.
fn exporter(address: &Address) -> Result<opentelemetry_otlp::SpanExporter, String> {
    let untraced = |cause: String| format!("nothing is traced: {cause}");
    let builder = http::builder(address, []).map_err(|error| untraced(error.message))?;
    let client = reqwest::blocking::ClientBuilder::from(builder)
        .timeout(EXPORT_TIMEOUT)
        .build();
    opentelemetry_otlp::SpanExporter::builder()
        .with_http()
        .with_protocol(Protocol::HttpBinary)
        .with_endpoint(address.url().as_str())
        .with_http_client(client.map_err(|cause| untraced(cause.to_string()))?)
        .build()
        .map_err(|cause| untraced(cause.to_string()))
}

fn resource(environment: &Environment) -> Resource {
    let attributes = environment
        .get("OTEL_RESOURCE_ATTRIBUTES")
        .unwrap_or_default();
    let is_named = environment.get("OTEL_SERVICE_NAME").is_some()
        || attributes
            .split(',')
            .any(|pair| pair.split('=').next().map(str::trim) == Some("service.name"));
    if is_named {
        Resource::builder().build()
    } else {
        Resource::builder().with_service_name(NAME).build()
    }
}

fn caller(environment: &Environment) -> Context {
    let mut carrier = HashMap::new();
    for name in ["TRACEPARENT", "TRACESTATE"] {
        if let Some(value) = environment.get(name) {
            carrier.insert(name.to_ascii_lowercase(), value.to_owned());
        }
    }
    TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier)
}
