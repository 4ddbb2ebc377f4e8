// Mock OTLP collectors. They decode by OpenTelemetry's own definitions, and the one for gRPC is gRPC's own server.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { promisify } from 'node:util';
import { gunzipSync } from 'node:zlib';
import { defer, eventually, faults, startSubgraph } from '../lib/index.js';

const require = createRequire(import.meta.url);
const { trace, metrics } = require('@opentelemetry/otlp-transformer/build/src/generated/root.js').opentelemetry.proto.collector;

/** The messages of each signal's service, and the path of its gRPC method. */
export const SIGNALS = {
  traces: {
    Request: trace.v1.ExportTraceServiceRequest,
    Response: trace.v1.ExportTraceServiceResponse,
    path: '/opentelemetry.proto.collector.trace.v1.TraceService/Export',
  },
  metrics: {
    Request: metrics.v1.ExportMetricsServiceRequest,
    Response: metrics.v1.ExportMetricsServiceResponse,
    path: '/opentelemetry.proto.collector.metrics.v1.MetricsService/Export',
  },
};

function decode({ Request }, { body, headers }) {
  const bytes = headers['content-encoding'] === 'gzip' ? gunzipSync(body) : body;
  const message = Request.decode(bytes);
  // The decoder passes over unknown fields and mends text, and either would change the length.
  assert.equal(Request.encode(message).finish().length, bytes.length, 'the message is not as its definition has it');
  return Request.toObject(message, { longs: String });
}

const hex = (bytes) => bytes && Buffer.from(bytes).toString('hex');

function byKey(attributes = []) {
  const plain = ({ stringValue, boolValue, intValue, doubleValue }) => stringValue ?? boolValue ?? doubleValue ?? Number(intValue);
  const object = Object.fromEntries(attributes.map(({ key, value }) => [key, plain(value)]));
  assert.equal(Object.keys(object).length, attributes.length, 'a key comes twice');
  return object;
}

/** `{ resource, spans }` of one request to the collector. */
export function decodeBatch(request) {
  const [{ resource, scopeSpans }] = decode(SIGNALS.traces, request).resourceSpans;
  const spans = scopeSpans[0].spans.map(({ parentSpanId, startTimeUnixNano, endTimeUnixNano, ...span }) => ({
    ...span,
    traceId: hex(span.traceId),
    spanId: hex(span.spanId),
    parentId: hex(parentSpanId),
    start: BigInt(startTimeUnixNano),
    end: BigInt(endTimeUnixNano),
    attributes: byKey(span.attributes),
    events: (span.events ?? []).map((event) => ({ ...event, time: BigInt(event.timeUnixNano), attributes: byKey(event.attributes) })),
  }));
  return { resource: byKey(resource.attributes), spans };
}

/** `{ resource, scope, metrics }`, the last by name. Each has its `type`, its `points` and its type's other fields. */
export function decodeMetrics(request) {
  const [{ resource, scopeMetrics }] = decode(SIGNALS.metrics, request).resourceMetrics;
  const entries = scopeMetrics[0].metrics.map(({ name, description, unit, ...data }) => {
    const [[type, { dataPoints, ...rest }]] = Object.entries(data);
    return [name, { description, unit, type, ...rest, points: dataPoints.map((point) => ({ ...point, attributes: byKey(point.attributes) })) }];
  });
  return { resource: byKey(resource.attributes), scope: scopeMetrics[0].scope.name, metrics: Object.fromEntries(entries) };
}

const isOfMetrics = ({ target }) => /metrics/.test(target);

function withReaders(collector, protocol) {
  const spans = () => collector.requests.filter((request) => !isOfMetrics(request)).flatMap((request) => decodeBatch(request).spans);
  return Object.assign(collector, {
    spans,
    /** What `decodeMetrics` gives, for each export so far. */
    readings: () => collector.requests.filter(isOfMetrics).map(decodeMetrics),
    /** The trace's spans in the order of their start, once the request's own, which ends last, is there. */
    async waitForTrace(id) {
      const own = () => spans().filter(({ traceId }) => traceId === id);
      await eventually(`the spans of ${id}`, () => own().some(({ kind }) => kind === 2));
      return own().sort((a, b) => Number(a.start - b.start));
    },
    /** For a config. */
    otlp: (batchProcessor) => ({
      enabled: true,
      protocol,
      endpoint: `127.0.0.1:${collector.port}`,
      batch_processor: { scheduled_delay: '10ms', ...batchProcessor },
    }),
  });
}

export const accept = faults.reply('', 200, { 'content-type': 'application/x-protobuf' });

/** A mock subgraph that accepts OTLP over HTTP, with the readers above. */
export async function startCollector(t, options) {
  const collector = await startSubgraph(t, { sdl: 'type Query { unused: ID }', ...options });
  collector.behave(accept);
  return withReaders(collector, 'http');
}

/**
 * The same for gRPC. `tls` is `{ key, cert }`, and with `clientAuthority` it wants a client's certificate.
 * `answers` holds those for the next requests: `{ partialSuccess }`, or `{ code, details, trailers }`.
 */
export async function startGrpcCollector(t, { tls, clientAuthority } = {}) {
  const grpc = require('@grpc/grpc-js');
  const server = new grpc.Server();
  const collector = { requests: [], answers: [] };
  for (const { path, Response } of Object.values(SIGNALS)) {
    const handle = ({ request: body, metadata }, respond) => {
      collector.requests.push({ target: path, body, headers: metadata.getMap(), time: performance.now() });
      const { code, details, trailers = {}, ...response } = collector.answers.shift() ?? {};
      const sent = new grpc.Metadata();
      for (const [name, value] of Object.entries(trailers)) sent.set(name, value);
      respond(code ? { code, details, metadata: sent } : null, response);
    };
    server.register(path, handle, (response) => Response.encode(response).finish(), (bytes) => bytes, 'unary');
  }
  const credentials = tls
    ? grpc.ServerCredentials.createSsl(
      clientAuthority ? Buffer.from(clientAuthority) : null,
      [{ private_key: Buffer.from(tls.key), cert_chain: Buffer.from(tls.cert) }],
      Boolean(clientAuthority),
    )
    : grpc.ServerCredentials.createInsecure();
  collector.port = await promisify(server.bindAsync).call(server, '127.0.0.1:0', credentials);
  defer(t, () => server.forceShutdown());
  return withReaders(collector);
}
