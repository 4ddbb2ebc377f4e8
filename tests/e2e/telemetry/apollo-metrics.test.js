// The families that Apollo Router's dashboards and alerts read, with no instrument configured.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import test from 'node:test';
import { authentication, bearer, createKey, keySetFile } from '../auth/tokens.js';
import { SHOP, eventually, faults, freePort, startGraph, startRouter, tempFile } from '../lib/index.js';
import { apolloManifest, byHash, byId, sha256, withHash } from '../lib/persisted.js';
import { hangUp, replace } from '../process/versions.js';
import { subscribe } from '../subscriptions/client.js';
import { post, POSTED, startPosts } from '../subscriptions/graph.js';
import { PROMETHEUS, growthOf, scrape } from './metrics.js';

const JOIN = '{ me { name reviews { body } } }';
const ERRORS = 'apollo_router_graphql_error_total';
const ENDED = 'apollo_router_operations_subscriptions_terminated_subgraph_total';
const POSTS = { subgraph_name: 'posts' };
const REQUESTS = 'http_server_request_duration_seconds_count';
const telemetry = { exporters: PROMETHEUS };
const moved = (label) => `String @override(from: "old", label: "${label}")`;
const MOVING = {
  old: { sdl: 'type Query { a: String, b: String, c: String, other: Other } type Other { a: String }' },
  next: { sdl: `type Query { a: ${moved('percent(50)')}, b: ${moved('percent(50)')}, c: ${moved('beta')} }` },
};

test("Apollo Router's families", async (t) => {
  const key = createKey('HS256');
  const config = {
    telemetry: { exporters: { metrics: { ...PROMETHEUS.metrics, common: { service_name: 'shop', resource: { 'a.b': 'x"', a_b: 'y', __name__: 'z' } } } } },
    limits: { http_max_request_bytes: 1000, subgraph: { all: { http_max_response_size: 1000 } } },
    authentication: authentication({ url: keySetFile(key) }),
    batching: { enabled: true, mode: 'batch_http_link' },
    demand_control: { enabled: true, mode: 'measure', strategy: { static_estimated: { list_size: 10, max: 1000 } } },
    apq: { router: { cache: { in_memory: { limit: 2 } } } },
  };
  const { router, subgraphs } = await startGraph(t, { ...SHOP, ...MOVING }, { config });
  const growth = (action) => growthOf(router, action);
  const reload = (more) => (replace(router.files.config, JSON.stringify({ ...config, ...more })), hangUp(router));

  await t.test('a request has its count, its sizes and its overhead', async () => {
    const body = JSON.stringify({ query: JOIN });
    let response;
    const release = subgraphs.reviews.hold();
    const grew = await growth(async () => {
      const pending = router.post(body);
      await subgraphs.reviews.waitForRequests(1);
      assert.equal((await scrape(router)).get('apollo_router_session_count_active'), 1);
      release();
      response = await pending;
    });
    const labels = { http_request_method: 'POST', http_response_status_code: '200', error_type: undefined };
    assert.equal(grew('apollo_router_operations_total', { http_response_status_code: '200' }), 1);
    assert.equal(grew('http_server_request_body_size_bytes_sum', labels), body.length);
    assert.equal(grew('http_server_request_body_size_bytes_bucket', { le: '256' }), 1);
    assert.equal(grew('http_server_response_body_size_bytes_sum', labels), response.text.length);
    const [{ headers }] = subgraphs.reviews.requests;
    assert.equal(grew('http_client_request_body_size_bytes_sum', { subgraph_name: 'reviews' }), Number(headers['content-length']));
    assert.equal(grew('http_client_response_body_size_bytes_sum', { subgraph_name: 'accounts' }), '{"data":{"me":{"name":"Ada","id":"1"}}}'.length);
    assert.equal(grew('apollo_router_overhead_seconds_count', { subgraph_active_requests: 'false' }), 1);
    // The fetches came one after the other, so they and the overhead make up the whole.
    const parts = grew('apollo_router_overhead_seconds_sum') + grew('http_client_request_duration_seconds_sum');
    assert.ok(Math.abs(grew('http_server_request_duration_seconds_sum') - parts) < 1e-6);
    assert.equal(grew('apollo_router_session_count_active'), 0);
    for (const type of ['query_parsing', 'query_planning']) {
      assert.equal(grew('apollo_router_compute_jobs_duration_seconds_count', { job_type: type, job_outcome: 'executed_ok' }), 1);
      assert.equal(grew('apollo_router_compute_jobs_execution_duration_seconds_count', { job_type: type }), 1);
    }
    assert.equal(grew('apollo_router_query_planning_total_duration_count'), 1);
    assert.equal(grew('apollo_router_query_planning_plan_duration_count', { outcome: 'success', planner: 'rust' }), 1);
    assert.equal(grew('apollo_router_cache_storage_estimated_size', { type: 'memory' }), grew('router_cache_bytes', { kind: 'query planner' }));
    assert.equal(grew('apollo_router_operations_demand_control_total', { demand_control_result: 'COST_OK' }), 1);
  });

  await t.test("errors count by code, and so do a subgraph's, although the client does not see them", async () => {
    const coded = (code) => ({ message: 'No', extensions: { code } });
    subgraphs.accounts.behaveOnce(faults.reply({ data: null, errors: [coded('NOT_FOUND'), coded('NOT_FOUND'), coded('a "b"\n\\ é\u001b')] }));
    const grew = await growth(async () => {
      assert.doesNotMatch((await router.post({ query: JOIN })).text, /NOT_FOUND/);
      await router.query('{ nothing }');
      await router.post('{');
    });
    const codes = ['NOT_FOUND', 'a "b"\n\\ é\ufffd', 'GRAPHQL_VALIDATION_FAILED', 'INVALID_GRAPHQL_REQUEST'];
    assert.deepEqual([...codes.map((code) => grew(ERRORS, { code })), grew(ERRORS)], [2, 1, 1, 1, 5]);
    assert.equal(grew(REQUESTS, { http_response_status_code: '400', error_type: 'Bad Request' }), 1);
    // A client's mistake must not raise an alert about failed jobs.
    assert.deepEqual((await scrape(router)).select('apollo_router_compute_jobs_duration_seconds_count', { job_outcome: 'executed_error' }), []);
  });

  await t.test('dashboards can select on the scope, and join the resource', async () => {
    const metrics = await scrape(router);
    for (const { name, scope } of metrics.samples) assert.equal(scope, /^(router|process|target)_/.test(name) ? undefined : 'apollo/router', name);
    const [{ labels: { service_version: version, ...resource } }] = metrics.select('target_info');
    assert.deepEqual(resource, { service_name: 'shop', a_b: 'x"' });
    assert.equal(metrics.get('router_build_info', { version }), 1);
    assert.equal(metrics.get('apollo_router_open_connections', { http_connection_state: 'active' }), metrics.get('apollo_router_open_connections'));
  });

  await t.test('a request or an answer that is too large is counted', async () => {
    subgraphs.accounts.behaveOnce(faults.reply({ data: { echo: 'x'.repeat(1000) } }));
    const grew = await growth(() => Promise.all([router.post(' '.repeat(1001)), router.query('{ echo }')]));
    assert.equal(grew('apollo_router_operations_total', { http_response_status_code: '413' }), 1);
    assert.equal(grew(ERRORS, { code: 'INVALID_GRAPHQL_REQUEST' }), 1);
    assert.equal(grew('apollo_router_limits_subgraph_response_size_exceeded_total', { subgraph_name: 'accounts' }), 1);
  });

  await t.test('operations are counted by the labels of @override that their fields have', async () => {
    const grew = await growth(async () => {
      for (const query of ['{ a b }', '{ a b }', '{ x: c }', '{ a ...F } fragment F on Query { c }', '{ other { a } b: echo(text: "c") }']) await router.data(query);
    });
    assert.deepEqual([{ query_label_count: '1' }, { query_label_count: '2' }, {}].map((labels) => grew('apollo_router_operations_override_query_total', labels)), [3, 1, 4]);
  });

  await t.test('the APQ cache has its size, its hits and its misses', async () => {
    const APQ = { kind: 'APQ' };
    const size = async () => (await scrape(router)).get('apollo_router_cache_size', { ...APQ, type: 'memory' });
    const grew = await growth(async () => {
      for (const request of [byHash(JOIN), withHash(JOIN), byHash(JOIN), byHash(JOIN)]) await router.post(request);
    });
    assert.deepEqual([await size(), grew('apollo_router_cache_hit_time_count', APQ), grew('apollo_router_cache_miss_time_count', APQ)], [1, 2, 1]);
    for (const query of ['{ me { id } }', '{ me { name } }']) await router.post(withHash(query));
    assert.equal(await size(), 2);
  });

  await t.test('tokens, batches and deferred responses are counted', async () => {
    const grew = await growth(async () => {
      await router.post({ query: JOIN }, bearer(key.sign({})));
      await router.post({ query: JOIN }, { authorization: 'Bearer junk' });
      await router.post(JSON.stringify([{ query: JOIN }, { query: JOIN }, { query: JOIN }]));
      await router.post({ query: '{ me { name ... @defer { reviews { id } } } }' }, { accept: 'multipart/mixed;deferSpec=20220824' });
    });
    const tokens = ['false', 'true'].map((failed) => grew('apollo_router_operations_authentication_jwt_total', { authentication_jwt_failed: failed }));
    const batches = ['total', 'size_sum'].map((name) => grew(`apollo_router_operations_batching_${name}`, { mode: 'batch_http_link' }));
    assert.deepEqual([tokens, batches, grew('apollo_router_operations_defer_total')], [[1, 1], [1, 3], 1]);
    assert.equal(grew('apollo_router_operations_jwt_total'), 1);
  });

  await t.test('so are a reload, and what manifests decide', async () => {
    const manifests = { enabled: true, local_manifests: [tempFile('manifest.json', apolloManifest({ known: JOIN }))], safelist: { enabled: true } };
    const grew = await growth(async () => {
      await reload({ apq: { enabled: false }, persisted_queries: manifests });
      for (const request of [byId('known'), byId('unknown'), { query: '{ me { id } }' }]) await router.post(request);
    });
    const counts = [{}, { persisted_queries_not_found: 'true' }, { persisted_queries_safelist_rejected_unknown: 'true' }];
    assert.deepEqual(counts.map((labels) => grew('apollo_router_operations_persisted_queries_total', labels)), [3, 1, 1]);
    assert.deepEqual([grew('apollo_router_schema_load_duration_count'), grew('apollo_router_query_planning_warmup_duration_count')], [1, 1]);
    await eventually('one pipeline', async () => (await scrape(router)).get('apollo_router_pipelines') === 1);
    const [schema_id, config_hash] = [router.files.supergraph, router.files.config].map((path) => sha256(readFileSync(path)));
    assert.equal((await scrape(router)).get('apollo_router_pipelines', { schema_id, config_hash }), 1);
  });

  await t.test('a request that times out with no data is a 504', async () => {
    const response_cache = { enabled: true, subgraph: { all: { rules: { Query: { ttl: '1h' } } } } };
    await reload({ response_cache });
    await router.data(JOIN);
    await reload({ response_cache, traffic_shaping: { router: { timeout: '100ms' } } });
    for (const subgraph of Object.values(subgraphs)) subgraph.behave(faults.hang);
    const cached = await eventually('the cache to be in time', async () => {
      const response = await router.post({ query: JOIN });
      return response.status === 200 && response;
    });
    assert.deepEqual(cached.json.data, { me: { name: 'Ada', reviews: null } });
    const grew = await growth(async () => {
      const { status, json } = await router.post({ query: '{ users { id } reviews { id } }' });
      assert.deepEqual([status, json], [504, { errors: [{ message: 'The request timed out.', extensions: { code: 'GATEWAY_TIMEOUT' } }] }]);
    });
    assert.equal(grew(REQUESTS, { http_response_status_code: '504', error_type: 'Gateway Timeout' }), 1);
    assert.equal(grew('apollo_router_operations_total', { http_response_status_code: '504' }), 1);
    assert.deepEqual([grew(ERRORS, { code: 'GATEWAY_TIMEOUT' }), grew('router_graphql_requests_total', { result: 'failed' })], [1, 1]);
    await router.waitForLog(/"level":"ERROR","message":"A request timed out"/);
    (await scrape(router)).check();
  });
});

test('those of subscriptions, and instruments of their events', async (t) => {
  const { posts, users, supergraph } = await startPosts(t);
  const instruments = {
    supergraph: {
      'acme.events': { type: 'counter', value: 'event_unit', attributes: { first: { is_primary_response: true } } },
      'acme.gap': { type: 'histogram', value: 'event_duration', unit: 's' },
      'acme.ids': { type: 'counter', value: { event_custom: { response_data: '$.posted.id' } } },
    },
  };
  const config = { telemetry: { ...telemetry, instrumentation: { instruments } }, subscription: { max_opened_subscriptions: 1 } };
  const router = await startRouter(t, { supergraph, config });
  const ended = (reason) => eventually(reason, async () =>
    (await scrape(router)).get('apollo_router_operations_subscriptions_terminated_client_total', { subgraph_name: 'posts', reason }) === 1);

  const stream = await subscribe(t, router, POSTED);
  await posts.waitForSubscriptions(1);
  await subscribe(t, router, POSTED);
  for (const id of [3, 4]) {
    posts.publish({ posted: post(id) });
    await stream.next();
  }
  for (const source of [...posts.subscriptions]) source.complete();
  await ended('server_close');
  await posts.waitForSubscriptions(0);
  const second = await subscribe(t, router, 'subscription Feed { text }');
  await posts.waitForSubscriptions(1);
  assert.equal((await scrape(router)).get('apollo_router_opened_subscriptions', { graphql_operation_name: 'Feed' }), 1);
  second.close();
  await ended('client_disconnect');

  const metrics = await scrape(router);
  assert.equal(metrics.get('apollo_router_operations_subscriptions_total', { subgraph_service_name: 'posts', subscriptions_mode: 'passthrough' }), 2);
  assert.equal(metrics.get('apollo_router_operations_subscriptions_rejected_total', { reason: 'max_opened_subscriptions_limit_reached' }), 1);
  assert.equal(metrics.get('apollo_router_operations_subscriptions_events_total', { subscriptions_mode: 'passthrough' }), 2);
  assert.deepEqual([metrics.get(ENDED, POSTS), metrics.get('apollo_router_opened_subscriptions')], [1, 0]);
  // The refusal is a payload too.
  assert.deepEqual([metrics.get('acme_events_total', { first: 'false' }), metrics.get('acme_gap_seconds_count'), metrics.get('acme_ids_total')], [2, 3, 7]);

  const reload = (more) => (replace(router.files.config, JSON.stringify({ ...config, ...more })), hangUp(router));
  const exporters = { ...PROMETHEUS, tracing: { propagation: { trace_context: true, baggage: true } } };
  const traceparent = (digit) => `00-${digit.repeat(32)}-${digit.repeat(16)}-01`;
  await t.test("one that is not shared has its client's trace and baggage", async () => {
    await reload({ telemetry: { exporters } });
    await posts.waitForSubscriptions(0);
    const { close } = await subscribe(t, router, POSTED, { headers: { traceparent: traceparent('1'), baggage: 'user=1' } });
    const [{ headers }] = await posts.waitForSubscriptions(1);
    assert.deepEqual([headers.traceparent, headers.baggage], [traceparent('1'), 'user=1']);
    close();
  });

  const MODES = [
    ['WebSocket', {}, { subgraph_service_name: 'posts', subscriptions_mode: 'passthrough' }],
    ['SSE', { mode: { passthrough: { all: { protocol: 'sse' } } } }, { subgraph_service_name: 'posts', subscriptions_mode: 'passthrough' }],
    ['callbacks', { mode: { callback: { public_url: router.url.replace('graphql', 'callback') } } }, { ...POSTS, subscriptions_mode: 'callback' }],
  ];
  for (const [name, subscription, labels] of MODES) {
    await t.test(`by ${name}, a shared one has the trace of its first client and no baggage, and ends once`, async () => {
      await reload({ subscription: { ...subscription, deduplication: { all: { enabled: true } } }, telemetry: { exporters } });
      await posts.waitForSubscriptions(0);
      const count = async () => (await scrape(router)).get('apollo_router_operations_subscriptions_total');
      const expected = (await count()) + 4;
      const grew = await growthOf(router, async () => {
        const streams = [];
        for (const digit of '1234') {
          streams.push(await subscribe(t, router, POSTED, { headers: { traceparent: traceparent(digit), baggage: `user=${digit}` } }));
          await posts.waitForSubscriptions(1);
        }
        await eventually('all to join', async () => (await count()) === expected);
        const [source] = posts.subscriptions;
        assert.deepEqual([source.headers.traceparent, source.headers.baggage], [traceparent('1'), undefined]);
        source.push(post(1));
        source.complete();
        for (const stream of streams) assert.equal((await stream.rest()).length, 1);
      });
      const { headers } = users.requests.at(-1);
      assert.deepEqual([headers.traceparent, headers.baggage], [undefined, undefined]);
      const begun = ['false', 'true'].map((shared) => grew('apollo_router_operations_subscriptions_total', { ...labels, subscriptions_deduplicated: shared }));
      assert.deepEqual([begun, grew(ENDED, POSTS)], [[1, 3], 1]);
    });

    await t.test(`by ${name}, one that cannot be opened is rejected, and has not ended`, async () => {
      await reload({ subscription, override_subgraph_url: { posts: `http://127.0.0.1:${await freePort(t)}/` }, traffic_shaping: { all: { timeout: '50ms' } } });
      const grew = await growthOf(router, async () => (await subscribe(t, router, POSTED)).rest());
      assert.deepEqual([grew('apollo_router_operations_subscriptions_rejected_total', { ...POSTS, reason: 'subgraph' }), grew(ENDED, POSTS)], [1, 0]);
    });
  }
});
