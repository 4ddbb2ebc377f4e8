// What `/usage` and the metrics by operation count, over two workers.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import test from 'node:test';
import { officeConfig, startOffice } from '../auth/office.js';
import { Socket } from '../inbound/socket.js';
import { ROOT, compose, eventually, faults, postRequest, runRouter, startEventSubgraph, startGraph, startRouter, tempFile } from '../lib/index.js';
import { apolloManifest, byId } from '../lib/persisted.js';
import { hangUp, replace } from '../process/versions.js';
import { metricsListener, scrape } from '../telemetry/metrics.js';
import { CONFIG, DESK, SDL, from, reportOf } from './desk.js';

test('usage', async (t) => {
  const config = {
    ...CONFIG,
    batching: { enabled: true, mode: 'batch_http_link' },
    persisted_queries: { enabled: true, local_manifests: [tempFile('m.json', apolloManifest({ listed: 'query Listed { search(in: [CLOSED]) { id } }' }))] },
    traffic_shaping: { all: { deduplicate_query: true } },
    refuse: [{ when: { exists: { request_header: 'x-down' } }, status: 503, code: 'DOWN', message: 'Later.' }],
    supergraph: { query_planning: { cache: { in_memory: { max_size: '2mb' } } } },
  };
  const desk = await startEventSubgraph(t, DESK);
  const started = Date.now();
  const { router } = await startGraph(t, { desk }, { config });

  /** The members of the schema whose counts `action` raises, and by how much. */
  async function gains(action) {
    const before = await reportOf(router);
    await action();
    const gain = ({ coordinate, requests }) => [coordinate, requests - (before.of(coordinate)?.requests ?? 0)];
    return Object.fromEntries((await reportOf(router)).coordinates.filter(({ inSchemas }) => inSchemas).map(gain).filter(([, count]) => count));
  }

  await t.test('a report has requests by coordinate, operation and client, and when each was last seen', async () => {
    const query = 'query Show($id: ID) { first: ticket(id: $id) { ...Old } } fragment Old on Ticket { subject }';
    for (const client of [from('web', '2'), from('web', '2'), from('ios')]) await router.data(query, { id: 1 }, client);
    const last = Date.now();
    await router.data('{ ticket { subject } }');
    const report = await reportOf(router);
    const timeless = (rows) => rows.map(({ lastSeen, ...rest }) => (assert(Date.parse(lastSeen) >= started), rest));

    assert.deepEqual([report.requests, report.overflowed, report.complete], [4, false, true]);
    const { lastSeen, usedBy, ...subject } = report.of('Ticket.subject');
    const times = [started, Date.parse(report.window.start), last, Date.parse(lastSeen), Date.parse(report.window.end), Date.now()];
    assert.deepEqual(times, [...times].sort((a, b) => a - b));
    assert.deepEqual(subject, { coordinate: 'Ticket.subject', requests: 4, inSchemas: 1, deprecated: 'Use title.' });
    assert.deepEqual(timeless(usedBy), [
      { operation: 'Show', client: 'web', version: '2', requests: 2 },
      { operation: 'Show', client: 'ios', version: null, requests: 1 },
      { operation: '{ticket{subject}}', client: null, version: null, requests: 1 },
    ]);
    assert.deepEqual(report.of('Ticket.title'), { coordinate: 'Ticket.title', requests: 0, lastSeen: null, inSchemas: 1, usedBy: [] });
    assert.deepEqual(timeless(report.operations).map(({ name, signature, requests }) => [name, signature, requests]), [
      ['Show', 'fragment Old on Ticket{subject}query Show($id:ID){ticket(id:$id){...Old}}', 3],
      [null, '{ticket{subject}}', 1],
    ]);
    assert.deepEqual(timeless(report.clients)[0], { name: 'web', version: '2', requests: 2 });
    assert.equal((await router.get('/usage')).status, 404);
    assert.equal((await (await metricsListener(router)).post({}, {}, '/usage')).status, 405);
  });

  await t.test('texts that share a program count what their own literals name', async () => {
    const search = (filter, state) => router.data(`query Find { search(filter: { ${filter} }, in: [${state}]) { id } }`);
    const always = { 'Query.search': 3, 'Query.search.filter': 3, 'Query.search.in': 3, 'Ticket.id': 3 };
    for (const [filter, state, named] of [
      ['text: "owner: secret-1"', 'OPEN', ['Filter.text', 'State.OPEN']],
      ['text: """secret-2 \\""" page""" # owner\n', 'WAITING', ['Filter.text', 'State.WAITING']],
      ['owner: 31337', 'OPEN', ['Filter.owner', 'State.OPEN']],
    ]) {
      const counted = await gains(async () => {
        for (let i = 0; i < 3; i++) await search(filter, state);
      });
      assert.deepEqual(counted, { ...always, ...Object.fromEntries(named.map((name) => [name, 3])) });
    }
    await router.data('query ($id: ID = "secret-3", $f: Filter) { ticket(id: $id) { id } search(filter: $f) { id } }', { f: { text: 'secret-4' } }, { authorization: 'secret-5' });
    const report = await reportOf(router);
    assert.deepEqual(report.operations.filter(({ name }) => name === 'Find').map(({ requests }) => requests), [9]);
    assert.equal(report.of('Filter.page').requests, 1, 'a variable counts as all of its type');
    assert.doesNotMatch(report.text + (await scrape(router)).text, /secret|:31337/);
  });

  await t.test('a field of an interface counts for its types, and a skipped one counts', async () => {
    assert.deepEqual(await gains(() => router.data('{ node { id ... on Queue { size @skip(if: true) } } }')),
      { 'Node.id': 1, 'Query.node': 1, 'Queue.id': 1, 'Queue.size': 1, 'Ticket.id': 1 });
  });

  await t.test('every way of asking counts', async (context) => {
    assert.deepEqual(await gains(() => router.post(byId('listed'))), { 'Query.search': 1, 'Query.search.in': 1, 'State.CLOSED': 1, 'Ticket.id': 1 });
    assert.deepEqual(await gains(() => router.post([{ query: '{ count }' }, { query: '{ count }' }])), { 'Query.count': 2 });

    const socket = await Socket.ready(context, router, { headers: from('socket') });
    assert.deepEqual(await gains(async () => {
      socket.subscribe('1', 'subscription Watch { opened }');
      await desk.waitForSubscriptions(1);
      await hangUp(router);
      desk.publish({ opened: 1 });
      await socket.next();
      socket.subscribe('2', '{ count }');
      await socket.next();
    }), { 'Query.count': 1, 'Subscription.opened': 1 });
    const metrics = await scrape(router);
    assert.deepEqual(['requests', 'errors'].map((name) => metrics.get(`router_operation_${name}_total`, { client_name: 'socket' })), [2, undefined]);

    desk.reset();
    const release = desk.hold();
    const connection = await router.connect();
    assert.deepEqual(await gains(() => {
      const answers = connection.exchange(postRequest(Array(3).fill({ query: 'query Shared { count }' })));
      return desk.waitForRequests(1).then(release).then(() => answers);
    }), { 'Query.count': 3 });
    assert.equal(desk.requests.length, 1);
    desk.reset();
  });

  await t.test('metrics have requests, errors and durations by operation and client', async () => {
    const shop = from('shop "1"');
    await router.data('query Count { count }', {}, shop);
    desk.behaveOnce(faults.reply('<html>', 502));
    await router.query('query Count { count }', {}, shop);
    await router.post({ query: 'query Wrong { nothing }', operationName: 'Wrong' }, shop);
    desk.hold();
    const connection = await router.connect();
    connection.exchange(postRequest({ query: 'query Count { count }' }, shop)).catch(() => {});
    await desk.waitForRequests(3);
    connection.close();
    const errors = await eventually('the cancellation', async () => {
      const samples = (await scrape(router)).select('router_operation_errors_total', { client_name: 'shop "1"' });
      return samples.length === 3 && samples;
    });
    desk.reset();
    assert.deepEqual(errors.map(({ labels, value }) => [labels.result, labels.graphql_operation_name, value]).sort(),
      [['cancelled', 'Count', 1], ['errors', 'Count', 1], ['refused', undefined, 1]]);
    const metrics = await scrape(router);
    const labels = { graphql_operation_name: 'Count', client_name: 'shop "1"' };
    assert.deepEqual([metrics.get('router_operation_requests_total', labels), metrics.get('router_operation_duration_seconds_count', labels)], [3, 3]);
    assert(metrics.get('router_operation_duration_seconds_sum', labels) > 0);
  });

  await t.test('counts survive a reload, after which a new field says how old it is', async () => {
    const before = await reportOf(router);
    replace(router.files.supergraph, compose({ desk: { sdl: SDL.replace('node: Node,', 'fresh: Int,'), url: desk.url } }));
    await hangUp(router);
    await router.data('{ count }');
    const report = await reportOf(router);
    assert.deepEqual([report.window.start, report.requests], [before.window.start, before.requests + 1]);
    assert.deepEqual(report.of('Query.node'), { ...before.of('Query.node'), inSchemas: 0 });
    assert(report.of('Query.fresh').added >= before.window.end);
    assert.notEqual(report.sources[0].schema, before.sources[0].schema);
  });

  await t.test('a flood of names loses no count of a coordinate, and none of the busiest', async () => {
    const NAMES = 2100;
    const before = await reportOf(router);
    const connection = await router.connect();
    const junk = (_, i) => postRequest({ query: `query Junk${i} { idle @skip(if: true) }` }, from(`junk-${i}`.padEnd(200, '.')));
    connection.write(Array.from({ length: NAMES }, junk).join(''));
    for (let i = 0; i < NAMES; i++) await connection.readResponse();
    const report = await reportOf(router);
    assert.deepEqual([report.overflowed, report.complete, report.of('Query.idle').requests], [true, true, NAMES]);
    assert(report.clients.length <= 2000 && report.of('Query.idle').usedBy.length === 10);
    for (const list of ['operations', 'clients']) {
      const busy = before[list].filter(({ requests }) => requests > 1);
      assert.deepEqual(report[list].slice(0, busy.length), busy);
    }
    assert.deepEqual(report.of('Ticket.subject'), before.of('Ticket.subject'));
    const series = (await scrape(router)).select('router_operation_requests_total');
    assert(series.length <= 2001);
    assert.equal(series.reduce((sum, { value }) => sum + value, 0), report.requests + 1, 'one did not validate');
  });

  await t.test('an operation with a status of 5xx has failed, as in the access log', async () => {
    await router.post({ query: '{ count }' }, { 'x-down': '1' });
    assert.equal((await scrape(router)).get('router_operation_errors_total', { result: 'failed' }), 1);
  });
});

test('saved programs of version 1 count, and so do hits in the response cache, with no Prometheus', async (t) => {
  const { router: plain, people } = await startOffice(t);
  const config = {
    ...officeConfig(),
    telemetry: { usage: { enabled: true }, exporters: { metrics: { prometheus: { listen: '127.0.0.1:0' } } } },
    response_cache: { enabled: true, subgraph: { all: { rules: { 'Query.open': { ttl: '60s', scope: 'public' } } } } },
  };
  const supergraph = readFileSync(plain.files.supergraph, 'utf8');
  const router = await startRouter(t, { supergraph, config, args: ['--programs', `${ROOT}/tests/e2e/persisted/programs-v1.json`] });
  for (let i = 0; i < 3; i++) assert.deepEqual((await router.post(byId('v1'), from('ios'))).json, { data: { open: 'open' } });
  assert.deepEqual([(await reportOf(router)).of('Query.open').requests, people.requests.length], [3, 1]);
});

test('the report cannot share its path', async () => {
  const exporters = { metrics: { prometheus: { enabled: true, path: '/usage' } } };
  const { status, stderr } = await runRouter(['config', 'validate', tempFile('router.yaml', JSON.stringify({ telemetry: { ...CONFIG.telemetry, exporters } }))]);
  assert.equal(status, 1);
  assert.match(stderr, /cannot be served at \/usage/);
});

test('a client that uses all that is deprecated, under many names, cannot grow the report', async (t) => {
  const values = Array.from({ length: 250 }, (_, i) => `V${i} @deprecated`);
  const { router } = await startGraph(t, { old: { sdl: `type Query { kind: Kind } enum Kind { NEW ${values.join(' ')} }` } }, { config: CONFIG });
  for (const name of ['busy', 'busy', ...Array(120).keys()]) await router.data('{ kind @skip(if: true) }', undefined, from(name));
  const deprecated = (await reportOf(router)).coordinates.filter((each) => 'deprecated' in each);
  assert.equal(deprecated.flatMap(({ usedBy }) => usedBy).length, 250 * 10 + 20000);
  assert(deprecated.every(({ requests, usedBy }) => requests === 122 && usedBy[0].client === 'busy'));
});
