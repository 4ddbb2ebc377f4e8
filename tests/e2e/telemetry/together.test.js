// All of telemetry, usage and Hive at once, on several workers, with reloads and scrapes under load.
import assert from 'node:assert/strict';
import test from 'node:test';
import { KEY, TARGET, TOKEN, startRegistry } from '../hive/registry.js';
import { Socket } from '../inbound/socket.js';
import { eventually, startRouter } from '../lib/index.js';
import { hangUp, replace } from '../process/versions.js';
import { subscribe } from '../subscriptions/client.js';
import { POSTED, post, posted, startPosts } from '../subscriptions/graph.js';
import { from, reportOf } from '../usage/desk.js';
import { startCollector, startGrpcCollector } from './collector.js';
import { linesOf } from './lines.js';
import { scrape } from './metrics.js';

const RELOADS = 4;
const latest = (name) => `query ${name} { latest { title author { name(suffix: "s3cret") } } }`;

test('everything that observes, together', async (t) => {
  const { posts, supergraph } = await startPosts(t, { resolvers: { Query: { latest: () => post(1) } } });
  const registry = await startRegistry(t, { documents: { 'web~1~abc': latest('Stored') } });
  const [traces, metrics] = [await startGrpcCollector(t), await startCollector(t)];
  const client = { client: { request_header: 'apollographql-client-name' } };
  const events = { request: 'info', error: 'error', own: { message: 'Own', on: 'response', level: 'info', attributes: client } };
  const counter = (name) => ({ [name]: { type: 'counter', value: 'unit', unit: '{request}', description: 'Counted', attributes: client } });
  /** Each version has another instrument, and another sender of Hive's reports. */
  const configFor = (version) => ({
    telemetry: {
      access_log: true,
      slow_operations: { over: '0ms' },
      usage: { enabled: true },
      exporters: {
        tracing: { otlp: { ...traces.otlp(), protocol: 'grpc' }, propagation: { baggage: true, datadog: true } },
        metrics: { otlp: metrics.otlp({ scheduled_delay: '100ms' }), prometheus: { enabled: true, listen: '127.0.0.1:0' } },
      },
      instrumentation: {
        spans: { default_attribute_requirement_level: 'recommended', router: { attributes: client }, subgraph: { attributes: { id: { request_id: true } } } },
        events: { router: events, supergraph: { ...events, part: { message: 'Part', on: 'event_response', level: 'info' } }, subgraph: { request: 'info' } },
        instruments: { router: { ...counter('kept'), ...counter(`version${version}`) }, graphql: { 'field.execution': true } },
      },
    },
    plugins: {
      'hive.usage': { registry_usage_endpoint: `${registry.origin}/usage`, registry_token: TOKEN, target: TARGET, flush_interval: `${20 + version}ms` },
      'hive.persisted_documents': { endpoint: registry.endpoint, key: KEY, allow_arbitrary_documents: true },
    },
    batching: { enabled: true },
    subscription: { enabled: true },
    traffic_shaping: { all: { deduplicate_query: true } },
  });
  const router = await startRouter(t, { supergraph, workers: 3, config: configFor(0) });

  const stream = await subscribe(t, router, POSTED, { headers: from('stream') });
  const socket = await Socket.ready(t, router, { headers: from('socket') });
  socket.subscribe('1', POSTED);
  await eventually('both subscriptions', async () => (await reportOf(router)).requests === 2);
  await posts.waitForSubscriptions(2);

  let [isLoaded, rounds] = [true, 0];
  async function load() {
    while (isLoaded) {
      const headers = { ...from(`app${rounds % 7}`), baggage: 'tenant=1' };
      const bodies = [{ query: latest(`Named${rounds++}`) }, { documentId: 'web~1~abc' }, [{ query: latest('Member') }, { query: '{ unknown }' }]];
      for (const { status } of await Promise.all(bodies.map((body) => router.post(body, headers)))) assert.equal(status, 200);
    }
  }
  async function reload() {
    for (let version = 1; version <= RELOADS; version++) {
      replace(router.files.config, JSON.stringify(configFor(version)));
      await Promise.all([hangUp(router), scrape(router), reportOf(router)]);
      posts.publish({ posted: post(version) });
      assert.deepEqual([await stream.next(), (await socket.next()).payload], [posted(version), posted(version)]);
    }
  }
  await Promise.all([load(), load(), load(), reload().finally(() => (isLoaded = false))]);

  // Headers that ask for an upgrade mean nothing on a POST, so they must not hide it.
  await router.data('{ __typename }', undefined, { ...from('hidden'), connection: 'upgrade', upgrade: 'websocket' });
  stream.close();

  const [report, scraped] = [await reportOf(router), await scrape(router)];
  assert.deepEqual([report.complete, report.of('Post.title').requests, report.of('Subscription.posted').requests], [true, 3 * rounds, 2]);
  assert.deepEqual([scraped.get('kept_total'), scraped.get('kept_total', { client: 'hidden' }), scraped.get('version0_total')], [3 * rounds + 3, 1, undefined]);
  await router.stop();

  assert.equal(registry.items.length, 3 * rounds + 3);
  assert(traces.spans().some(({ name }) => name === 'query Stored') && metrics.readings().at(-1).metrics.kept);
  const clients = linesOf(router).filter((line) => line.message === 'Request' && line.operation_type === 'subscription').map((line) => line.client_name);
  assert.deepEqual(clients.sort(), ['socket', 'stream']);
  assert.doesNotMatch(router.log + report.text + scraped.text + JSON.stringify(registry.items), new RegExp(`s3cret|${KEY}|${TOKEN}`));
});
