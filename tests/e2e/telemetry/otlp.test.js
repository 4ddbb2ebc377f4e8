import assert from 'node:assert/strict';
import http2 from 'node:http2';
import https from 'node:https';
import test from 'node:test';
import { gzipSync } from 'node:zlib';
import { SHOP, compose, eventually, faults, startRouter, startSubgraph, tempFile } from '../lib/index.js';
import { createAuthority, createCertificate } from '../subgraph/certificates.js';
import { SIGNALS, decodeBatch, startCollector, startGrpcCollector } from './collector.js';
import { PROMETHEUS, scrape } from './metrics.js';

const ME = '{ me { name } }';
const [DELTA, CUMULATIVE] = [1, 2];
const [INVALID_ARGUMENT, RESOURCE_EXHAUSTED, UNAVAILABLE] = [3, 8, 14];

/** A google.rpc.Status whose details have a RetryInfo of less than a second. */
function retryInfo(ms) {
  const field = (number, bytes) => Buffer.concat([Buffer.of((number << 3) | 2, bytes.length), bytes]);
  const varint = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...varint(n >> 7)]);
  const delay = field(1, Buffer.of(2 << 3, ...varint(ms * 1e6)));
  return { 'grpc-status-details-bin': field(3, Buffer.concat([field(1, Buffer.from('type.googleapis.com/google.rpc.RetryInfo')), field(2, delay)])) };
}

test('OTLP, with several workers', async (suite) => {
  const [accounts, reviews] = [await startSubgraph(suite, SHOP.accounts), await startSubgraph(suite, SHOP.reviews)];
  const supergraph = compose({ accounts, reviews });
  const start = (t, exporters, env) => startRouter(t, { supergraph, env, config: { telemetry: { exporters } } });
  const authority = createAuthority('Collectors');
  const identity = createCertificate(authority, 'DNS:collector.test,IP:127.0.0.1');
  const named = createCertificate(authority, 'DNS:collector.test');

  /** Has the router make one span, and gives what became of it. */
  async function fateOfSpan(router) {
    const fates = async () => {
      const metrics = await scrape(router);
      return ['exported', 'failed'].map((result) => metrics.get('router_spans_total', { result }));
    };
    const before = await fates();
    await router.post('{');
    return eventually('the end of an export', async () => ['exported', 'failed'][(await fates()).findIndex((count, i) => count !== before[i])]);
  }

  await suite.test('gRPC is the default, for spans and for metrics without Prometheus', async (t) => {
    const collector = await startGrpcCollector(t);
    const grpc = { metadata: { 'X-Api-Key': 'key', team: ['a', 'b'] } };
    const router = await start(t, {
      tracing: { otlp: { ...collector.otlp(), grpc }, common: { service_name: 'traced', max_attributes_per_span: 2 } },
      metrics: {
        otlp: { ...collector.otlp({ scheduled_delay: '1h' }), grpc },
        common: { service_name: 'measured', resource: { zone: 'a' }, buckets: [0.5, 1000] },
      },
    });
    const id = 'a'.repeat(32);
    await router.data(ME, undefined, { traceparent: `00-${id}-${'b'.repeat(16)}-01` });
    const spans = await collector.waitForTrace(id);
    assert.deepEqual(spans.map(({ name }) => name), ['query', 'parse_query', 'query_planning', 'subgraph']);
    assert.deepEqual([Object.keys(spans[0].attributes).length, spans[0].droppedAttributesCount], [2, 3]);
    assert.equal(decodeBatch(collector.requests[0]).resource['service.name'], 'traced');
    await router.data(ME);
    await router.stop();
    assert.doesNotMatch(router.log, /"level":"WARN"/i);
    for (const { headers } of collector.requests) assert.deepEqual([headers['x-api-key'], headers.team], ['key', 'a,b']);

    const [{ resource, scope, metrics }, ...later] = collector.readings();
    assert.deepEqual([scope, metrics.target_info], ['apollo/router', undefined]);
    assert.deepEqual([resource['service.name'], resource.zone, later.length], ['measured', 'a', 0]);
    assert.match(resource['service.instance.id'], /^[0-9a-f-]{36}$/);
    const { points: [point], ...duration } = metrics['http.server.request.duration'];
    assert.deepEqual([duration.type, duration.unit, duration.aggregationTemporality], ['histogram', 's', CUMULATIVE]);
    assert.deepEqual([point.attributes['http.request.method'], point.attributes['http.response.status_code']], ['POST', 200]);
    assert.deepEqual([point.count, point.explicitBounds, point.bucketCounts.length, point.bucketCounts[2]], ['2', [0.5, 1000], 3, '0']);
    assert.ok(point.sum > 0 && point.sum < 1000 && BigInt(point.startTimeUnixNano) < BigInt(point.timeUnixNano));
    assert.ok(Math.abs(point.timeUnixNano / 1e6 - Date.now()) < 3_600_000);
    const [requests, active] = [metrics.router_graphql_requests, metrics['http.server.active_requests']];
    assert.deepEqual([requests.type, requests.isMonotonic, requests.points[0].asInt], ['sum', true, '2']);
    assert.deepEqual([active.type, active.isMonotonic, active.points[0].asInt], ['sum', undefined, '0']);
  });

  await suite.test('deltas over HTTP add up to the totals, also after a failure', async (t) => {
    const collector = await startCollector(t);
    const router = await start(t, { metrics: { otlp: { ...collector.otlp(), temporality: 'delta', http: { headers: { key: 'k' } } } } });
    const families = (name) => collector.readings().map(({ metrics }) => metrics[name]).filter(Boolean);
    const points = (name) => families(name).flatMap((family) => family.points);
    const total = (name, of) => points(name).reduce((sum, point) => sum + Number(of(point)), 0);
    await router.data(ME);
    await eventually('the first delta', () => total('router_graphql_requests', ({ asInt }) => asInt) === 1);
    collector.behaveOnce(faults.reply('', 503));
    await router.waitForLog(/The collector refused metrics/);
    await Promise.all([router.data(ME), router.data(ME)]);
    await router.stop();
    assert.deepEqual([collector.requests[0].target, collector.requests[0].headers.key], ['/v1/metrics', 'k']);
    const DURATION = 'http.server.request.duration';
    assert.deepEqual(
      [total('router_graphql_requests', ({ asInt }) => asInt), total(DURATION, ({ count }) => count), total(DURATION, ({ bucketCounts }) => bucketCounts.reduce((a, b) => Number(a) + Number(b)))],
      [3, 3, 3],
    );
    assert.ok(BigInt(points(DURATION)[1].startTimeUnixNano) >= BigInt(points(DURATION)[0].timeUnixNano));
    assert.deepEqual([DURATION, 'http.server.active_requests'].map((name) => families(name)[0].aggregationTemporality), [DELTA, CUMULATIVE]);
  });

  await suite.test('a gRPC status says whether to try again', async (t) => {
    const collector = await startGrpcCollector(t);
    const router = await start(t, { tracing: { otlp: collector.otlp() }, ...PROMETHEUS });
    for (const [answer, fate, attempts] of [
      [{ code: INVALID_ARGUMENT, details: '100% wrong: é' }, 'failed', 1],
      [{ code: RESOURCE_EXHAUSTED }, 'failed', 1],
      [{ partialSuccess: { rejectedSpans: 1, errorMessage: 'too old' } }, 'failed', 1],
      [{ partialSuccess: { errorMessage: 'only advice' } }, 'exported', 1],
      [{ code: UNAVAILABLE }, 'exported', 2],
      [{ code: RESOURCE_EXHAUSTED, trailers: retryInfo(400) }, 'exported', 2],
    ]) {
      collector.requests = [];
      collector.answers = [answer];
      assert.deepEqual([await fateOfSpan(router), collector.requests.length], [fate, attempts], JSON.stringify(answer));
    }
    assert.ok(collector.requests[1].time - collector.requests[0].time >= 390, 'it did not wait as long as it was asked to');
    await router.waitForLog(/"The collector refused spans","grpc_status":3,"reason":"100% wrong: é"/);
    await router.waitForLog(/"The collector refused spans","rejected":1,"reason":"too old"/);
  });

  await suite.test('only a grpc-status of 0 is a success', async (t) => {
    const server = await startCollector(t, { createServer: (handler) => http2.createServer(handler) });
    const router = await start(t, { tracing: { otlp: { ...server.otlp(), protocol: 'grpc' } }, ...PROMETHEUS });
    const withTrailers = (body, trailers) => ({ response }) => {
      response.writeHead(200, { 'content-type': 'application/grpc' }).addTrailers(trailers);
      response.end(body);
    };
    const rejection = gzipSync(SIGNALS.traces.Response.encode({ partialSuccess: { rejectedSpans: 9 } }).finish());
    for (const [behaviour, fate] of [
      [faults.reply('<html>'), 'failed'],
      [withTrailers('', { 'grpc-status': '13' }), 'failed'],
      [withTrailers(Buffer.concat([Buffer.of(1, 0, 0, 0, rejection.length), rejection]), { 'grpc-status': '0' }), 'failed'],
      [withTrailers(Buffer.of(0, 0, 0, 0, 2, 10, 99), { other: 'x', 'grpc-status': '0' }), 'exported'],
    ]) {
      server.behaveOnce(behaviour);
      assert.equal(await fateOfSpan(router), fate);
    }
    await router.waitForLog(/"status":200,"reason":"the answer has no grpc-status"/);
  });

  await suite.test('gRPC over TLS checks the name, and shows a certificate', async (t) => {
    const collector = await startGrpcCollector(t, { tls: named, clientAuthority: authority.cert });
    const otlp = (more) => ({ ...collector.otlp(), endpoint: `https://127.0.0.1:${collector.port}`, grpc: { ca: authority.cert, ...identity, ...more } });
    const router = await start(t, { tracing: { otlp: otlp({ domain_name: 'collector.test' }) }, metrics: { otlp: otlp() } });
    await router.post('{');
    await router.waitForLog(/The collector gave no answer.*certificate/);
    await router.stop();
    assert.deepEqual([collector.spans().length, collector.readings().length], [1, 0]);
  });

  await suite.test('variables alone can set up both signals', async (t) => {
    const spans = await startGrpcCollector(t);
    const secure = { ...identity, ca: authority.cert, requestCert: true };
    const metrics = await startCollector(t, { scheme: 'https', createServer: (handler) => https.createServer(secure, handler) });
    const router = await start(t, {}, {
      OTEL_TRACES_EXPORTER: 'otlp',
      OTEL_METRICS_EXPORTER: 'OTLP',
      OTEL_EXPORTER_OTLP_ENDPOINT: `https://127.0.0.1:${metrics.port}/base`,
      OTEL_EXPORTER_OTLP_PROTOCOL: 'http/protobuf',
      OTEL_EXPORTER_OTLP_HEADERS: 'Authorization=Basic%20YTpi==, tenant = 1',
      OTEL_EXPORTER_OTLP_COMPRESSION: 'gzip',
      OTEL_EXPORTER_OTLP_CERTIFICATE: authority.certFile,
      OTEL_EXPORTER_OTLP_METRICS_CLIENT_CERTIFICATE: tempFile('cert.pem', `\uFEFF${identity.cert.replaceAll('\n', '\r\n')}`),
      OTEL_EXPORTER_OTLP_METRICS_CLIENT_KEY: tempFile('key.pem', identity.key),
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `127.0.0.1:${spans.port}`,
      OTEL_EXPORTER_OTLP_TRACES_INSECURE: 'True',
      OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: 'grpc',
      OTEL_EXPORTER_OTLP_TRACES_HEADERS: 'own=1',
      OTEL_RESOURCE_ATTRIBUTES: 'service.name=loses,city=Z%C3%BCrich%2C+CH,service.instance.id=pod-1',
      OTEL_SERVICE_NAME: 'gateway',
      OTEL_TRACES_SAMPLER: 'traceidratio',
      OTEL_TRACES_SAMPLER_ARG: '0.5',
      OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT: '3',
      OTEL_BSP_SCHEDULE_DELAY: '3600000',
      OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '1',
      OTEL_METRIC_EXPORT_INTERVAL: '50',
    });
    const [below, above] = ['007f', '0080'].map((low) => 'a'.repeat(16) + low.padEnd(16, '0'));
    for (const id of [above, below]) await router.post('{', { traceparent: `00-${id}-${'b'.repeat(16)}-00` });
    assert.equal((await spans.waitForTrace(below))[0].attributes['url.path'], '/gr');
    await metrics.waitForRequests(2);
    await router.stop();
    assert.equal(spans.spans().length, 1);
    assert.deepEqual([spans.requests[0].headers.own, spans.requests[0].headers.authorization], ['1', undefined]);
    const [{ target, headers }] = metrics.requests;
    assert.deepEqual([target, headers.authorization, headers.tenant, headers['content-encoding']], ['/base/v1/metrics', 'Basic YTpi==', '1', 'gzip']);
    for (const { resource } of [decodeBatch(spans.requests[0]), metrics.readings()[0]]) {
      assert.deepEqual([resource['service.name'], resource.city, resource['service.instance.id']], ['gateway', 'Zürich,+CH', 'pod-1']);
    }
  });

  await suite.test("another program's variables start nothing, and its key stays away from the config's collector", async (t) => {
    const [own, other] = [await startCollector(t), await startCollector(t)];
    const env = { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${other.port}`, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/protobuf', OTEL_EXPORTER_OTLP_HEADERS: 'key=s3cret' };
    const routers = await Promise.all([start(t, {}, env), start(t, { tracing: { otlp: own.otlp() } }, env)]);
    own.behave(faults.reply(SIGNALS.traces.Response.encode({ partialSuccess: { rejectedSpans: 1 } }).finish(), 200, { 'content-type': 'application/x-protobuf' }));
    for (const router of routers) {
      await router.post('{');
      await router.stop();
      assert.doesNotMatch(router.log, /s3cret/);
    }
    assert.match(routers[0].log, /OTEL_EXPORTER_OTLP_ENDPOINT is ignored: no exporter is on/);
    assert.match(routers[1].log, /do not apply to telemetry.exporters.tracing.otlp, which has another endpoint[^]*"rejected":1/);
    assert.deepEqual([other.connections, own.requests.map(({ headers }) => headers.key)], [0, [undefined]]);
  });
});
