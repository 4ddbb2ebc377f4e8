// A fault in a part of the config that the router can serve without is a warning, and switches that part off.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { runRouter, startRouter, startShop, tempFile } from '../lib/index.js';
import { REFUSED, hangUp, replace, served, startVersions, tagged } from '../process/versions.js';

const UNSET = '${env.NO_SUCH_VARIABLE}';
const NOWHERE = 'http://127.0.0.1:1';

function configOf(entries) {
  const config = {};
  for (const [path, value] of entries) {
    const keys = path.split('.');
    keys.slice(0, -1).reduce((map, key) => (map[key] ??= {}), config)[keys.at(-1)] = value;
  }
  return config;
}

async function validate(config, env) {
  const { status, stderr } = await runRouter(['config', 'validate', '-'], { input: JSON.stringify(config, null, 1), env });
  return { status, stderr, ignored: [...new Set(stderr.match(/(?<=warning: )\S+(?= is ignored, so )/g))] };
}

const under = (block, keys) => keys.split(' ').map((key) => `${block}.${key}`);
const IGNORED_BY_FIRST_RELEASE = [
  'preview_entity_cache', 'preview_file_uploads', 'supergraph.enable_result_coercion_errors',
  'subscription.deduplication.subgraphs.a.ignore_auth_context',
  ...under('traffic_shaping.all', 'experimental_http2_keep_alive_interval experimental_http2_keep_alive_timeout'),
  ...under('telemetry.apollo', 'client_name_header client_version_header'),
  ...under('telemetry.exporters.logging', 'common stdout.rate_limit stdout.format.json.display_level'),
  ...under('telemetry.exporters.metrics', 'otlp common.views common.resource common.service_name common.service_namespace'),
  ...under('telemetry.exporters.tracing.common', 'max_attributes_per_event max_attributes_per_span max_events_per_span'),
  ...under('telemetry.exporters.tracing.otlp', 'grpc temporality'),
  ...under('telemetry.exporters.tracing.propagation', 'aws_xray baggage datadog jaeger request zipkin'),
  ...under('telemetry.instrumentation', 'spans events instruments'),
];

test("a mistake in one of the cache's own keys is an error", async () => {
  for (const block of [{ rules: { 'Product.price': { ttl: 'soon' } } }, { rules: { Product: { scop: 'public' } } }, { stale_if_error: 'long' }, { private_id: { claim: [] } }]) {
    for (const subgraph of [{ all: block }, { subgraphs: { a: block } }]) {
      const { status, stderr, ignored } = await validate({ response_cache: { enabled: true, subgraph } });
      assert.deepEqual([status, ignored], [1, []], stderr);
    }
  }
  assert.equal((await validate({ response_cache: { memory: { max_size: 'much' } } })).status, 1);
});

test('each key that 0.1.0 ignored may hold anything', async () => {
  for (const value of [UNSET, '${file./no/such/file}', [{ a: 1 }]]) {
    const { status, stderr, ignored } = await validate(configOf(IGNORED_BY_FIRST_RELEASE.map((path) => [path, value])));
    assert.deepEqual([status, ignored.sort()], [0, [...IGNORED_BY_FIRST_RELEASE].sort()], stderr);
  }
  const manyFaults = Object.fromEntries(Array.from({ length: 150 }, (_, i) => [`key${i}`, 1]));
  const { status, stderr, ignored } = await validate({
    homepage: 'on demand', telemetry: { apollo: true, instrumentation: true }, coprocessor: [], plugins: [], preview_file_uploads: manyFaults,
    response_cache: { enabled: true, subgraph: { subgraphs: { a: { redis: { urls: ['memcached://a'] } } } } },
  });
  assert.deepEqual([status, ignored], [0, ['homepage', 'telemetry.apollo', 'telemetry.instrumentation', 'preview_file_uploads', 'response_cache']], stderr);
});

test('the warning has the place and the cause, and other faults still stop the start', async () => {
  const telemetry = { exporters: { metrics: { otlp: { enabled: true, endpont: NOWHERE } } } };
  assert.match((await validate({ telemetry })).stderr,
    /^<stdin>:7:6: warning: telemetry.exporters.metrics.otlp is ignored, so no metrics are exported by OTLP. Unknown key "endpont" .*Did you mean "endpoint"/);
  const { status, stderr } = await validate({ telemetry, limits: { router: { max_depth: 'deep' } } });
  assert.equal(status, 1);
  assert.match(stderr, /max_depth must be a whole number/);
});

test('an exporter with a fault is off, even if a variable asks for it', async (t) => {
  const { version } = await startVersions(t);
  const both = { OTEL_TRACES_EXPORTER: 'otlp', OTEL_METRICS_EXPORTER: 'otlp', OTEL_EXPORTER_OTLP_ENDPOINT: 'https://127.0.0.1:1' };
  const exporters = { metrics: { otlp: { endpoint: UNSET } }, tracing: { otlp: { grpc: { ca: '${file./no/such/file}' } } } };
  for (const [config, env, cause] of [
    [{ telemetry: { exporters } }, {}, /otlp.grpc is ignored, so no spans are exported over gRPC.*no\/such\/file/],
    [{}, { OTEL_EXPORTER_OTLP_CERTIFICATE: '/no/such/file' }, /is off, so nothing is exported. OTEL_EXPORTER_OTLP_CERTIFICATE names the file/],
    [{}, { OTEL_EXPORTER_OTLP_ENDPOINT: 'ftp://127.0.0.1:1', HIVE_USAGE_REPORTING_ENABLED: 'maybe' }, /is off, so nothing is exported. OTEL_EXPORTER_OTLP_ENDPOINT: /],
  ]) {
    const router = await startRouter(t, { supergraph: version(1), config, env: { ...both, ...env } });
    assert.match(router.log, cause);
    assert.doesNotMatch(router.log, /Exporting by OTLP/);
  }
});

test('nothing of a faulty part applies, and the parts beside it do', async (t) => {
  const event = (message) => ({ message, on: 'request', level: 'info' });
  const { router, subgraphs } = await startShop(t, {
    config: {
      response_cache: { enabled: true, subgraph: { all: { rules: { 'Query.users': { ttl: '1h', scope: 'public' } }, private_ids: 'sub' } } },
      telemetry: { instrumentation: { events: { router: { a: { ...event('Guarded'), conditon: false }, b: event('Sound') } } } },
    },
  });
  for (let i = 0; i < 2; i++) await router.data('{ users { id } }');
  await router.stop();
  assert.equal(subgraphs.accounts.requests.length, 2);
  assert.deepEqual(router.log.match(/Guarded|Sound/g), ['Sound', 'Sound']);
});

test('a reload may keep a faulty part, but may not add one', async (t) => {
  const { version } = await startVersions(t);
  const file = tempFile('router.yaml', tagged('a', { homepage: UNSET }));
  const router = await startRouter(t, { supergraph: version(1), args: ['--config', file] });
  replace(file, tagged('b', { homepage: UNSET }));
  await hangUp(router);
  replace(file, tagged('c', { homepage: UNSET, response_cache: { enable: true } }));
  assert.match((await hangUp(router, REFUSED)).reason, /response_cache is ignored, so nothing is cached. Unknown key "enable"/);
  assert.equal(await served(router), 'v1 b');
});
