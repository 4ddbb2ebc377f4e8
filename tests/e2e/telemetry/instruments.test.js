// telemetry.instrumentation.instruments, and views.
import assert from 'node:assert/strict';
import test from 'node:test';
import { eventually, faults, postRequest, runRouter, startShop, tempFile } from '../lib/index.js';
import { hangUp, replace } from '../process/versions.js';
import { PROMETHEUS, growthOf, scrape } from './metrics.js';

const JOIN = 'query Join { me { name reviews { body } } }';
const REQUESTS = 'http_server_request_duration_seconds_count';
const FETCHES = 'http_client_request_duration_seconds_count';
const counter = (more) => ({ type: 'counter', value: 'unit', ...more });
const configWith = (instruments, common, more) => ({
  telemetry: { exporters: { metrics: { ...PROMETHEUS.metrics, common } }, instrumentation: { instruments } },
  ...more,
});
const labelsOf = (metrics, name) => metrics.select(name).map(({ labels }) => labels);

test('instruments, over several workers and reloads', async (t) => {
  const kept = { 'acme.kept': counter() };
  const { router, subgraphs } = await startShop(t, { config: configWith({ router: kept }), workers: 2 });
  const growth = (action) => growthOf(router, action);
  async function use(instruments, more) {
    const from = router.log.length;
    replace(router.files.config, JSON.stringify(configWith(instruments, undefined, more)));
    await hangUp(router);
    assert.doesNotMatch(router.log.slice(from), /ignored|has no value/);
  }

  await t.test('a reload keeps the counts of one that stays, and takes away one that goes', async () => {
    assert.equal((await scrape(router)).get('acme_kept_total'), 0);
    await router.data(JOIN);
    await use({ router: { ...kept, 'acme.new': counter() } });
    await router.data(JOIN);
    let metrics = await scrape(router);
    assert.deepEqual([metrics.get('acme_kept_total'), metrics.get('acme_new_total')], [2, 1]);
    await use({ router: { 'acme.kept': { type: 'histogram', value: 'unit' } } });
    metrics = await scrape(router);
    assert.deepEqual([metrics.get('acme_kept_total'), metrics.get('acme_new_total'), metrics.get('acme_kept_count')], [undefined, undefined, 0]);
  });

  await t.test('standard ones take attributes, and are switched off', async () => {
    await use({
      router: {
        'http.server.request.duration': {
          attributes: {
            'http.request.method': false,
            'http.response.status_code': { alias: 'status' },
            'graphql.operation.name': { operation_name: 'string' },
            'graphql.errors': { on_graphql_error: true },
          },
        },
        'http.server.request.body.size': false,
        'http.server.response.body.size': { attributes: { 'client.name': true } },
        'http.server.active_requests': { attributes: { 'http.request.method': true } },
        'apollo.router.overhead': { attributes: { zone: 'eu' } },
      },
      subgraph: {
        'http.client.request.duration': { attributes: { operation: { supergraph_operation_name: 'string' } } },
        'http.client.request.body.size': { attributes: { 'subgraph.name': true } },
      },
    });
    subgraphs.reviews.reset();
    const release = subgraphs.reviews.hold();
    const pending = router.post({ query: JOIN }, { 'apollographql-client-name': 'ios' });
    await subgraphs.reviews.waitForRequests(1);
    assert.equal((await scrape(router)).get('http_server_active_requests', { http_request_method: 'POST' }), 1);
    release();
    const { text } = await pending;
    subgraphs.accounts.behaveOnce(faults.reply('<html>', 502));
    await router.query('query Broken { me { id } }');

    const metrics = await scrape(router);
    assert.deepEqual(labelsOf(metrics, REQUESTS), [
      { graphql_errors: 'false', graphql_operation_name: 'Join', status: '200' },
      { graphql_errors: 'true', graphql_operation_name: 'Broken', status: '200' },
    ]);
    assert.deepEqual(labelsOf(metrics, FETCHES), [
      { error_type: 'malformed', http_response_status_code: '502', operation: 'Broken', subgraph_name: 'accounts' },
      { http_response_status_code: '200', operation: 'Join', subgraph_name: 'accounts' },
      { http_response_status_code: '200', operation: 'Join', subgraph_name: 'reviews' },
    ]);
    assert.deepEqual(labelsOf(metrics, 'apollo_router_overhead_seconds_count'), [{ subgraph_active_requests: 'false', zone: 'eu' }]);
    assert.equal(metrics.get('http_server_response_body_size_bytes_sum', { client_name: 'ios', http_request_method: 'POST' }), text.length);
    const sent = Number(subgraphs.reviews.requests[0].headers['content-length']);
    assert.equal(metrics.get('http_client_request_body_size_bytes_sum', { subgraph_name: 'reviews' }), sent);
    assert.deepEqual([metrics.get('http_server_active_requests'), metrics.get('http_server_request_body_size_bytes_count')], [0, undefined]);
    assert.equal(metrics.get('apollo_router_operations_total'), 4);
    metrics.check();
  });

  await t.test('the level decides what they have by default, but never a document', async () => {
    await use({ default_requirement_level: 'recommended' });
    await router.data('{ echo(text: "secret") }');
    let metrics = await scrape(router);
    assert.deepEqual(labelsOf(metrics, REQUESTS), [{ http_request_method: 'POST', http_response_status_code: '200', network_protocol_version: '1.1' }]);
    assert.equal(metrics.get(FETCHES, { subgraph_name: 'accounts', subgraph_graphql_operation_type: 'query' }), 1);
    assert.doesNotMatch(metrics.text, /secret|echo/);

    await use({ default_requirement_level: 'none', router: { 'http.server.request.duration': true } });
    await router.data(JOIN);
    metrics = await scrape(router);
    assert.deepEqual([labelsOf(metrics, REQUESTS), metrics.get(REQUESTS), metrics.get(FETCHES)], [[{}], 1, undefined]);
  });

  await t.test('custom ones have values, units and conditions', async () => {
    await use({
      router: {
        'acme.weight': counter({ value: { request_header: 'x-weight' }, unit: 'By', description: 'A \\ and\na line.' }),
        'acme.flow': counter({ unit: 'By/s' }),
        'acme.rate': counter({ unit: '{request}/h' }),
        'acme.time': { type: 'histogram', value: 'duration', unit: 'ms' },
        'acme.refused': counter({ condition: { eq: [400, { response_status: 'code' }] } }),
        'acme.callers': counter({ attributes: { token: { request_header: 'authorization' }, team: { request_header: 'x-team', default: 'none' } } }),
      },
      supergraph: { 'acme.depth': { type: 'histogram', value: { query: 'depth' }, attributes: { 'graphql.operation.type': true } } },
      subgraph: { 'acme.failed': counter({ condition: { eq: [true, { subgraph_on_graphql_error: true }] }, attributes: { 'subgraph.name': true, status: { subgraph_response_status: 'code' } } }) },
    });
    const grew = await growth(async () => {
      subgraphs.accounts.behaveOnce(faults.reset);
      await router.query('mutation { rename(id: 1, name: "a") { id } }');
      for (const weight of ['2.5', '4', '-1', 'nan', '1e999', '0x10', '7 kg']) await router.post({ query: JOIN }, { 'x-weight': weight });
      subgraphs.reviews.behaveOnce(faults.reply({ errors: [{ message: 'No' }] }));
      await router.post({ query: JOIN }, { authorization: 'Bearer secret', 'x-team': 'a"b\\' });
      await router.exchange(Buffer.from(postRequest('{', { 'x-team': 'ab' }).toString().replace('x-team: ab', 'x-team: a\xff'), 'latin1'));
    });
    assert.deepEqual([grew('acme_weight_bytes_total'), grew('acme_refused_total')], [6.5, 1]);
    assert.deepEqual([grew('acme_flow_bytes_per_second_total'), grew('acme_rate_per_hour_total')], [10, 10]);
    assert.ok(Math.abs(grew('acme_time_milliseconds_sum') - 1000 * grew('http_server_request_duration_seconds_sum')) < 1e-3);
    assert.equal(grew('acme_depth_sum', { graphql_operation_type: 'query' }), 3 * 8);
    const metrics = await scrape(router);
    assert.deepEqual(labelsOf(metrics, 'acme_failed_total'), [{ status: '200', subgraph_name: 'reviews' }, { status: '500', subgraph_name: 'accounts' }]);
    assert.deepEqual(labelsOf(metrics, 'acme_callers_total'), [{ team: 'a"b\\', token: '***MASKED***' }, { team: 'a\ufffd' }, { team: 'none' }]);
    assert.match(metrics.text, /^# HELP acme_weight_bytes_total A \\\\ and\\na line\.$/m);
  });

  await t.test("those of graphql see each of a response's fields", async () => {
    await use({
      graphql: {
        'field.execution': true,
        'list.length': true,
        'acme.names': counter({ condition: { eq: [{ field_name: 'string' }, 'name'] }, attributes: { kind: { field_type: 'type' }, 'graphql.operation.name': true } }),
      },
    });
    await router.data('query All { people: users { ...Named name reviews { id } } } fragment Named on User { name ... { reviews { body } } }');
    const metrics = await scrape(router);
    const table = (name) => metrics.select(name).map(({ labels, value }) => `${labels.graphql_type_name}.${labels.graphql_field_name}: ${labels.graphql_field_type} ${value}`);
    assert.deepEqual(table('graphql_field_execution_total'),
      ['Review.body: String 3', 'Review.id: ID 3', 'User.name: String 3', 'User.reviews: Review 3', 'Query.users: User 1']);
    assert.deepEqual(table('graphql_field_list_length_sum'), ['User.reviews: Review 3', 'Query.users: User 3']);
    assert.deepEqual(metrics.select('acme_names_total').map(({ labels, value }) => [labels, value]), [[{ graphql_operation_name: 'All', kind: 'scalar' }, 3]]);
  });

  await t.test('those of cost and of the cache are switched on', async () => {
    await use({
      supergraph: { 'cost.estimated': { attributes: { 'cost.result': true } }, 'cost.actual': false, 'cost.delta': true },
      cache: { 'apollo.router.response.cache': { attributes: { 'graphql.type.name': true } } },
    }, {
      demand_control: { enabled: true, mode: 'measure', strategy: { static_estimated: { list_size: 10, max: 1000 } } },
      response_cache: { enabled: true, subgraph: { all: { rules: { Query: { ttl: '1h' } } } } },
    });
    for (let i = 0; i < 3; i++) await router.data('{ users { id } }');
    const metrics = await scrape(router);
    assert.deepEqual([metrics.get('cost_estimated_sum', { cost_result: 'COST_OK' }), metrics.get('cost_delta_sum'), metrics.get('cost_actual_sum')], [30, 27, undefined]); // only the first reached the subgraph, and cost 3
    const lookups = (hit) => metrics.get('apollo_router_response_cache_total', { subgraph_name: 'accounts', graphql_type_name: 'Query', cache_hit: hit });
    assert.deepEqual([lookups('false'), lookups('true'), metrics.get('apollo_router_operations_entity_cache_total')], [1, 2, undefined]);
  });
});

test('views, and a flood of label values', async (t) => {
  const header = (name) => ({ [name]: { request_header: name } });
  const instruments = {
    router: {
      'acme.one': counter({ attributes: { ...header('a'), 'http.response.status_code': true } }),
      'acme.two': { type: 'histogram', value: 'unit', attributes: { ...header('b'), ...header('c') } },
    },
  };
  const views = [
    { name: 'http.server.request.duration', rename: 'acme.latency', description: 'Renamed.', aggregation: { histogram: { buckets: [0, 1000] } } },
    { name: 'http.client.request.duration', allowed_attribute_keys: ['http.response.status_code'] },
    { name: 'acme.two', aggregation: { histogram: { buckets: [1] } } },
    { name: 'apollo.router.cache.*', aggregation: 'drop' },
    { name: 'router_reloads_total', aggregation: 'drop' },
  ];
  const config = configWith(instruments, { views, cardinality_limit: 200 });
  const { router } = await startShop(t, { config });

  await t.test('views rename, rebucket, merge and drop', async () => {
    await router.data(JOIN);
    const metrics = await scrape(router);
    assert.deepEqual(metrics.select('acme_latency_seconds_bucket').map(({ labels, value }) => [labels.le, value]), [['0', 0], ['1000', 1], ['+Inf', 1]]);
    assert.match(metrics.text, /^# HELP acme_latency_seconds Renamed\.$/m);
    assert.deepEqual([labelsOf(metrics, FETCHES), metrics.get(FETCHES)], [[{ http_response_status_code: '200' }], 2]);
    assert.doesNotMatch(metrics.text, /http_server_request_duration|apollo_router_cache_|router_reloads/);
    assert.equal(metrics.get('apollo_router_operations_total'), 1);
  });

  await t.test('past their bounds, values and series become one, and nothing is lost', async () => {
    const connections = [await router.connect(), await router.connect()];
    const flood = (from, count) => Promise.all(connections.map(async (connection, half) => {
      for (let i = from + half; i < from + count; i += 2) {
        const headers = { a: `${i}`.padEnd(300, 'x'), b: `b${i % 29}`, c: `c${i % 31}` };
        await connection.exchange(postRequest({ query: '{ __typename }' }, headers));
      }
    }));
    await flood(0, 300);
    const before = await scrape(router);
    await flood(300, 300);
    await router.post('{', { a: 'late' });
    const metrics = await scrape(router);
    assert.deepEqual([metrics.select('acme_two_count').length, before.select('acme_two_count').length], [201, 201]);
    assert.equal(metrics.select('acme_one_total').length, 1 + 100 + 2);
    assert.ok(labelsOf(metrics, 'acme_one_total').every(({ a = '' }) => a.length <= 128));
    // The flood of one label leaves the other its meaning.
    assert.deepEqual(['200', '400'].map((status) => metrics.get('acme_one_total', { a: '_OTHER', http_response_status_code: status })), [500, 1]);
    assert.deepEqual([metrics.get('acme_one_total'), metrics.get('acme_two_count')], [602, 602]);
    const overflowed = metrics.get('acme_two_count', { otel_metric_overflow: 'true' });
    assert.ok(overflowed >= 400);
    assert.equal(metrics.get('apollo_router_telemetry_metrics_cardinality_overflow_total', { metric_name: 'acme.two' }), overflowed);
    metrics.check();
  });

  await t.test('a change of views says that it needs a restart', async () => {
    await hangUp(router);
    assert.doesNotMatch(router.log, /needs a restart/);
    replace(router.files.config, JSON.stringify(configWith(instruments, { views: views.slice(1), cardinality_limit: 200 })));
    await hangUp(router);
    await eventually('the warning', () => /metrics.* has changed, which needs a restart/.test(router.log));
    assert.ok((await scrape(router)).get('acme_latency_seconds_count') > 0);
  });
});

test('what is left out or is wrong warns by name', async () => {
  const validate = (...parts) => runRouter(['config', 'validate', tempFile('router.yaml', JSON.stringify(configWith(...parts), null, 1))]);
  const [lenient, ...wrong] = await Promise.all([
    validate({
      connector: { 'http.client.request.duration': true },
      router: {
        'http.server.unheard_of': true,
        'http.server.active_requests': { attributes: { who: { request_header: 'x' } } },
        'apollo.router.operations': counter(),
        'acme.labels': counter({ colour: 'red', attributes: { 'a.b': 1, a_b: 2, le: 3, name: { field_name: 'string' } } }),
        'acme.events': counter({ value: 'event_unit' }),
      },
      cache: { 'apollo.router.response.cache': { attributes: { who: { request_header: 'x' } } } },
    }, { views: [{ name: 'apollo.router.uplink.*', aggregation: 'drop' }] }),
    validate({
      router: { a: { type: 'gauge', value: 'unit' }, b: { type: 'counter' }, c: counter({ value: 'size' }), 'http.server.request.duration': 'often' },
    }, { views: [{ name: 'a', aggregation: { histogram: { buckets: [2, 1] } } }] }),
    validate({ subgraph: ['x'] }, { views: [{ name: '*', rename: 'b' }] }),
    validate({}, { views: [{ name: 'c', aggregation: 'sum' }] }),
  ]);
  const warnings = [
    /instruments\.connector is not supported/,
    /router\.http\.server\.unheard_of is not supported/,
    /active_requests\.attributes\.who is not supported.*takes only/,
    /router\.apollo\.router\.operations is ignored: another metric has that name/,
    /acme\.labels\.colour is not supported/,
    /acme\.labels\.attributes\.a_b is not supported/,
    /acme\.labels\.attributes\.le is not supported/,
    /"field_name" has no value here/,
    /acme\.events is counted once for each response/,
    /response\.cache\.attributes\.who is not supported/,
    /the view of "apollo\.router\.uplink\.\*" is ignored/,
  ];
  const mistakes = [
    /router\.a\.type must be counter or histogram/,
    /router\.b needs a value/,
    /router\.c\.value must be unit, duration/,
    /request\.duration"? must be true, false/,
    /instruments\.subgraph must be a mapping/,
    /buckets must be a list of at most 64 numbers, each larger/,
    /rename takes a name, and is for a view without wildcards/,
    /aggregation must be drop, or/,
  ];
  for (const pattern of warnings) assert.match(lenient.stdout + lenient.stderr, pattern);
  for (const pattern of mistakes) assert.match(wrong.map(({ stdout, stderr }) => stdout + stderr).join(''), pattern);
  assert.deepEqual([lenient, ...wrong].map(({ status }) => status), [0, 0, 0, 0]);
});
