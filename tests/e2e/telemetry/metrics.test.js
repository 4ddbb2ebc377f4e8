import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import test from 'node:test';
import { ROOT, SHOP, compose, eventually, faults, holdPort, httpRequest, postRequest, startRouter, startShop } from '../lib/index.js';
import { openSession, post } from '../inbound/http2.js';
import { REFUSED, hangUp, replace } from '../process/versions.js';
import { PROMETHEUS, growthOf, metricsListener, scrape } from './metrics.js';

const JOIN = '{ me { name reviews { body } } }';
const REQUESTS = 'http_server_request_duration_seconds_count';
const FETCHES = 'http_client_request_duration_seconds_count';
const RESULTS = 'router_graphql_requests_total';
const ACCOUNTS = { subgraph_name: 'accounts' };
const REVIEWS = { subgraph_name: 'reviews' };

const reaches = (router, name, labels, value) =>
  eventually(`${name} to be ${value}`, async () => (await scrape(router)).get(name, labels) === value);

test('metrics of several workers', async (t) => {
  const config = { telemetry: { exporters: PROMETHEUS }, limits: { http_max_request_bytes: 1000 } };
  const { router, subgraphs } = await startShop(t, { config, workers: 3 });
  const growth = (action) => growthOf(router, action);

  await t.test('counters start at zero', async () => {
    const metrics = await scrape(router);
    assert.equal(metrics.get('router_reloads_total', { result: 'failure' }), 0);
    assert.equal(metrics.get('router_subgraph_retries_total', REVIEWS), 0);
    assert.equal(metrics.get('apollo_router_cache_hit_time_count'), 0);
    assert.ok(Math.abs(metrics.get('process_start_time_seconds') - Date.now() / 1000) < 3600);
    assert.ok(metrics.get('process_resident_memory_bytes') > 1e6);
    assert.ok(metrics.get('router_memory_used_bytes') > 0);
    assert.ok(metrics.get('router_memory_used_bytes') < metrics.get('router_memory_budget_bytes'));
  });

  await t.test('are summed, also while they are scraped', async () => {
    const connections = [await router.connect(), await router.connect(), await router.connect()];
    await Promise.all([scrape(router), scrape(router), ...connections.map(async (connection) => {
      for (let i = 0; i < 10; i++) assert.equal((await connection.exchange(postRequest({ query: JOIN }))).status, 200);
    })]);
    const metrics = await scrape(router);
    const expected = [
      [REQUESTS, { http_request_method: 'POST', http_response_status_code: '200' }, 30],
      ['http_server_request_duration_seconds_bucket', { le: '+Inf' }, 30],
      [RESULTS, { result: 'ok', graphql_operation_type: 'query' }, 30],
      [FETCHES, { ...ACCOUNTS, http_response_status_code: '200', error_type: undefined }, 30],
      [FETCHES, REVIEWS, 30],
      ['apollo_router_open_connections', {}, 3],
      ['http_server_active_requests', {}, 0],
      ['http_client_active_requests', {}, 0],
      ['apollo_router_cache_miss_time_count', { kind: 'query planner', storage: 'memory' }, 3],
      ['apollo_router_cache_hit_time_count', { kind: 'query planner', storage: 'memory' }, 27],
      ['apollo_router_cache_size', { kind: 'query planner' }, 3],
      ['apollo_router_cache_size', { kind: 'operation' }, 3],
      ['apollo_router_query_planning_plan_duration_count', {}, 3],
      ['router_query_parsing_duration_seconds_count', {}, 3],
      ['router_subgraph_connections_opened_total', REVIEWS, subgraphs.reviews.connections],
    ];
    assert.deepEqual(expected.map(([name, labels]) => [name, labels, metrics.get(name, labels)]), expected);
    assert.ok(metrics.get('router_cache_bytes', { kind: 'operation' }) > 0);
    assert.ok(metrics.get('apollo_router_query_planning_plan_duration_sum') > 0);
    assert.ok(metrics.get('http_server_request_duration_seconds_sum') > metrics.get('http_client_request_duration_seconds_sum'));

    router.dropConnections();
    subgraphs.reviews.closeConnections();
    await reaches(router, 'apollo_router_open_connections', {}, 0);
    await reaches(router, 'router_subgraph_open_connections', REVIEWS, 0);
  });

  await t.test('streams of HTTP/2 count as requests', async (inner) => {
    const session = await openSession(inner, router);
    const grew = await growth(() => Promise.all([1, 2, 3].map(() => post(session, JSON.stringify({ query: JOIN })))));
    assert.deepEqual([grew(RESULTS, { result: 'ok' }), grew(FETCHES), grew('http_server_active_requests')], [3, 6, 0]);
  });

  const FAULTS = [
    ['graphql_errors', '200', faults.reply({ errors: [{ message: 'No' }] })],
    ['invalid_data', '200', faults.reply({ data: { reviews: 7 } })],
    ['malformed', '502', faults.reply('<html>', 502)],
    ['no_answer', undefined, faults.truncate],
  ];
  for (const [type, status, fault] of FAULTS) {
    await t.test(`a fetch with ${type} is an error of its subgraph and of the request`, async () => {
      subgraphs.reviews.behaveOnce(fault);
      const grew = await growth(() => router.query('{ me { name } reviews { body } }'));
      assert.equal(grew(FETCHES, { ...REVIEWS, error_type: type, http_response_status_code: status }), 1);
      assert.equal(grew(FETCHES, { ...ACCOUNTS, error_type: undefined }), 1);
      assert.equal(grew(RESULTS, { result: 'errors' }), 1);
    });
  }

  const REFUSALS = [
    ['POST', '200', undefined, postRequest({ query: '{ nothing }' })],
    ['POST', '400', undefined, postRequest('{')],
    ['POST', '415', undefined, postRequest('{}', { 'content-type': 'application/xml' })],
    ['GET', '405', 'mutation', httpRequest('GET', '/?query=mutation%7BaddReview(body:%22%22)%7Bid%7D%7D', { 'content-type': 'application/json' })],
    ['_OTHER', '405', undefined, httpRequest('BREW', '/graphql')],
  ];
  for (const [method, status, type, bytes] of REFUSALS) {
    await t.test(`a refusal of ${method} with ${status} is counted`, async () => {
      const grew = await growth(() => router.exchange(bytes));
      assert.equal(grew(REQUESTS, { http_request_method: method, http_response_status_code: status }), 1);
      assert.equal(grew(RESULTS, { result: 'refused', graphql_operation_type: type }), 1);
    });
  }

  await t.test('so is what the server itself refuses, but no probe', async () => {
    const grew = await growth(() => Promise.all([router.post(' '.repeat(1001)), router.get('/health'), router.get('/elsewhere')]));
    assert.equal(grew('router_http_refusals_total', { http_response_status_code: '413' }), 1);
    assert.equal(grew(REQUESTS), 0);
  });

  await t.test('a request is active until its client leaves', async () => {
    subgraphs.accounts.reset();
    subgraphs.accounts.behaveOnce(faults.hang);
    const connection = await router.connect();
    connection.write(postRequest({ query: JOIN }));
    await subgraphs.accounts.waitForRequests(1);
    const during = await scrape(router);
    assert.deepEqual([during.get('http_server_active_requests'), during.get('http_client_active_requests', ACCOUNTS)], [1, 1]);
    assert.ok(during.get('router_subgraph_open_connections', ACCOUNTS) >= 1);

    connection.reset();
    await reaches(router, RESULTS, { result: 'cancelled' }, 1);
    const after = await scrape(router);
    assert.equal(after.get(REQUESTS, { http_response_status_code: '499' }), 1);
    assert.equal(after.get(FETCHES, { ...ACCOUNTS, error_type: 'cancelled' }), 1);
    assert.deepEqual([after.get('http_server_active_requests'), after.get('http_client_active_requests')], [0, 0]);
  });

  await t.test('no text of a client makes a series', async () => {
    const { length } = (await scrape(router)).samples;
    for (const name of ['Unique1', 'Unique2']) {
      await router.post({ query: `query ${name} { me { name } }`, operationName: name }, { 'apollographql-client-name': name });
      await router.exchange(httpRequest(name, `/graphql?${name}`));
    }
    assert.equal((await scrape(router)).samples.length, length);
  });

  await t.test('counters survive a reload, which is counted', async () => {
    const grew = await growth(async () => {
      replace(router.files.supergraph, 'broken');
      await hangUp(router, REFUSED);
      // A subgraph that sorts first moves the others' indexes.
      const abacus = { sdl: 'type Query { sum: Int }', url: subgraphs.accounts.url };
      replace(router.files.supergraph, compose({ abacus, ...subgraphs }));
      await hangUp(router);
      await router.data('{ reviews { id } }');
      await reaches(router, 'router_reloads_total', {}, 2);
    });
    assert.deepEqual([grew(REQUESTS), grew(FETCHES, REVIEWS), grew(FETCHES, ACCOUNTS)], [1, 1, 0]);
    assert.deepEqual(['success', 'failure'].map((result) => grew('router_reloads_total', { result })), [1, 1]);
    assert.equal(grew('http_client_active_requests', { subgraph_name: 'abacus' }), 0);
  });

  await t.test('promtool accepts them, and the manual lists each', async () => {
    // A series that has a type is there only once it has counted.
    const rules = { Query: { ttl: '1h' } };
    replace(router.files.config, JSON.stringify({ ...config, response_cache: { enabled: true, subgraph: { all: { rules } } } }));
    await hangUp(router);
    for (const query of ['{ me { name } }', 'mutation { rename(id: 1, name: "Ada") { id } }', '{ me { name } }']) await router.data(query);
    replace(router.files.config, JSON.stringify(config));
    await hangUp(router);

    const metrics = await scrape(router);
    metrics.check();
    const served = [...metrics.text.matchAll(/^# TYPE (\w+) (\w+)$/gm)].map(([, name, type]) => `${name} ${type}`);
    const manual = readFileSync(`${ROOT}/docs/metrics.md`, 'utf8');
    const listed = [...manual.matchAll(/^\| `(\w+)` \| (counter|gauge|histogram) \|/gm)].map(([, name, type]) => `${name} ${type}`);
    // These have counted only in the tests of their features, which read them.
    const elsewhere = ['apollo_router_operations_coprocessor_total', 'router_merge_entities_total', 'router_response_cache_redis_reads_total',
      'apollo_router_operations_subscriptions_total', 'apollo_router_operations_subscriptions_terminated_client_total',
      'apollo_router_operations_authentication_aws_sigv4_total', 'apollo_router_operations_override_query_total',
      'apollo_router_operations_authorization_total', 'apollo_router_operations_file_uploads_total'];
    assert.deepEqual([...served, ...elsewhere.map((name) => `${name} counter`)].sort(), listed.sort());
  });

  await t.test('their listener serves nothing else, and no other serves them', async () => {
    const listener = await metricsListener(router);
    const responses = [listener.get('/health'), listener.post({ query: JOIN }), listener.post('', {}, '/metrics'), router.get('/metrics')];
    assert.deepEqual((await Promise.all(responses)).map(({ status }) => status), [404, 404, 405, 404]);
  });
});

test('metrics of traffic shaping, in buckets of choice', async (t) => {
  const config = {
    telemetry: { exporters: { metrics: { ...PROMETHEUS.metrics, common: { buckets: [0.000001, 0.04, 3600] } } } },
    traffic_shaping: {
      subgraphs: {
        accounts: { max_connections: 1, deduplicate_query: true, retry: { max_attempts: 2, backoff: '1ms' } },
        reviews: { timeout: '50ms', circuit_breaker: { failures: 1, open_for: '1h' } },
      },
    },
  };
  const { router, subgraphs } = await startShop(t, { config });

  const release = subgraphs.accounts.hold();
  const answers = Promise.all(['{ me { name } }', '{ me { name } }', '{ users { id } }'].map((query) => router.data(query)));
  await reaches(router, 'router_subgraph_deduplicated_requests_total', ACCOUNTS, 1);
  await reaches(router, 'router_subgraph_queued_requests', ACCOUNTS, 1);
  release();
  await answers;

  subgraphs.accounts.behaveOnce(faults.reply('', 503));
  await router.data('{ me { name } }');
  subgraphs.reviews.behave(faults.hang);
  await router.query('{ reviews { id } }');

  const metrics = await scrape(router);
  assert.equal(metrics.get('router_subgraph_queued_requests', ACCOUNTS), 0);
  assert.equal(metrics.get('router_subgraph_retries_total', ACCOUNTS), 1);
  assert.equal(metrics.get('router_subgraph_circuit_breaker_opened_total', REVIEWS), 1);
  assert.equal(metrics.get(FETCHES, { ...REVIEWS, error_type: 'timeout' }), 1);
  const buckets = metrics.select('http_client_request_duration_seconds_bucket', REVIEWS);
  assert.deepEqual(buckets.map(({ labels }) => labels.le), ['1e-06', '0.04', '3600', '+Inf']);
  assert.deepEqual([0, 2, 3].map((index) => buckets[index].value), [0, 1, 1]);
});

test('metrics share a listener that has their address', async (t) => {
  const name = 'a "quoted\\" näme';
  const supergraph = compose({ accounts: { ...SHOP.accounts, url: 'http://127.0.0.1:1/' } }).replace('name: "accounts"', `name: ${JSON.stringify(name)}`);
  for (const key of ['supergraph', 'health_check']) {
    await t.test(key, async (inner) => {
      const { port, release } = await holdPort(inner);
      const listen = `127.0.0.1:${port}`;
      const prometheus = { enabled: true, listen, path: '/stats' };
      const config = { supergraph: { listen: '127.0.0.1:0' }, [key]: { listen }, telemetry: { exporters: { metrics: { prometheus } } } };
      await release();
      const router = await startRouter(inner, { supergraph, config, listen: null });
      const listener = await metricsListener(router);
      assert.deepEqual([listener.port, listener.path], [port, '/stats']);
      assert.equal((await listener.get('/health')).status, 200);
      assert.equal((await router.get('/stats')).status, key === 'supergraph' ? 200 : 404);
      assert.equal((await scrape(router)).get('http_client_active_requests', { subgraph_name: name }), 0);
    });
  }
});

test('label sets past cardinality_limit are added up in one, by every worker', async (t) => {
  const metrics = { ...PROMETHEUS.metrics, common: { cardinality_limit: 2 } };
  const { router } = await startShop(t, { config: { telemetry: { exporters: { metrics } } }, workers: 2 });
  const requests = [postRequest({ query: JOIN }), postRequest('{'), httpRequest('PUT', '/graphql'), httpRequest('GET', '/graphql')];
  for (const connection of [await router.connect(), await router.connect()]) {
    for (const request of requests) await connection.exchange(request);
    requests.reverse();
  }
  const scraped = await scrape(router);
  const labels = [{ http_response_status_code: '200' }, { http_response_status_code: '400' }, { otel_metric_overflow: 'true' }, {}];
  assert.deepEqual(labels.map((some) => scraped.get(REQUESTS, some)), [2, 2, 4, 8]);
});
