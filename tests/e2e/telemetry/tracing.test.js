import assert from 'node:assert/strict';
import https from 'node:https';
import test from 'node:test';
import { SHOP, compose, eventually, faults, startRouter, startSubgraph, tempPath } from '../lib/index.js';
import { decodeBatch, startCollector } from './collector.js';
import { PROMETHEUS, scrape } from './metrics.js';
import { createAuthority, createCertificate } from '../subgraph/certificates.js';

const JOIN = 'query Mine { me { name reviews { body } } }';
const ME = '{ me { name } }';
const PARENT_ID = '00f067aa0ba902b7';
const [INTERNAL, SERVER, CLIENT] = [1, 2, 3];

let traces = 0;
const newTraceId = (low = '0') => `${(++traces).toString(16).padStart(16, 'a')}${low.padEnd(16, '0')}`;
const parent = (traceId, flags = '01') => ({ traceparent: `00-${traceId}-${PARENT_ID}-${flags}` });

test('tracing, with several workers', async (suite) => {
  const [accounts, reviews] = [await startSubgraph(suite, SHOP.accounts), await startSubgraph(suite, SHOP.reviews)];
  const supergraph = compose({ accounts, reviews });
  const start = (t, tracing, more, env) =>
    startRouter(t, { supergraph, env, config: { telemetry: { exporters: { tracing, ...PROMETHEUS } }, ...more } });
  const spansThat = async (router, result) => (await scrape(router)).get('router_spans_total', { result });

  /** The context that the subgraph gets for a request with these headers. */
  async function passedOn(router, headers) {
    await router.data(ME, undefined, headers);
    const { traceparent, tracestate } = accounts.requests.at(-1).headers;
    return [traceparent, tracestate];
  }

  await suite.test('with no exporter, a valid context passes unchanged and none is made up', async (t) => {
    const router = await startRouter(t, { supergraph });
    const { traceparent } = parent(newTraceId(), '03');
    assert.deepEqual(await passedOn(router, { TraceParent: traceparent, tracestate: ['a=1 , b=2', 'c=3'] }), [traceparent, 'a=1,b=2,c=3']);
    assert.deepEqual(await passedOn(router, { traceparent: traceparent.toUpperCase(), tracestate: 'a=1' }), [undefined, undefined]);
    assert.deepEqual(await passedOn(router, {}), [undefined, undefined]);
  });

  await suite.test('that can be switched off, and a response can give the trace ID', async (t) => {
    const router = await start(t, { propagation: { trace_context: false }, experimental_response_trace_id: { enabled: true } });
    assert.deepEqual(await passedOn(router, parent(newTraceId())), [undefined, undefined]);
    const [answered, refused] = [await router.post({ query: ME }), await router.post('{')];
    for (const { headers } of [answered, refused]) assert.match(headers['apollo-trace-id'], /^[0-9a-f]{32}$/);
    assert.notEqual(answered.headers['apollo-trace-id'], refused.headers['apollo-trace-id']);
  });

  await suite.test('trace_context: true starts a trace with no exporter', async (t) => {
    const router = await start(t, { propagation: { trace_context: true }, experimental_response_trace_id: { enabled: true } });
    const id = (await router.post({ query: JOIN })).headers['apollo-trace-id'];
    for (const { requests } of [accounts, reviews]) assert.match(requests.at(-1).headers.traceparent, new RegExp(`^00-${id}-(?!0{16})[0-9a-f]{16}-01$`));
    const given = parent(newTraceId(), '00');
    assert.equal((await passedOn(router, given))[0], given.traceparent);
  });

  await suite.test('spans are exported', async (t) => {
    const collector = await startCollector(t);
    const tracing = {
      otlp: { ...collector.otlp(), http: { headers: { 'X-Api-Key': 'key' } } },
      common: { service_name: 'overridden', service_namespace: 'shop', resource: { 'service.name': 'too', région: 'é' } },
      experimental_response_trace_id: { enabled: true, header_name: 'X-Trace', format: 'uuid' },
    };
    const more = { headers: { all: { request: [{ propagate: { matching: 'trace.*' } }] } } };
    const router = await start(t, tracing, more, { OTEL_SERVICE_NAME: 'gateway' });

    await t.test('for the request, its planning and each fetch', async () => {
      const id = newTraceId();
      await router.data(JOIN, undefined, { ...parent(id), tracestate: 'a=1' });
      const [request, ...children] = await collector.waitForTrace(id);
      assert.deepEqual([request, ...children].map(({ name, kind, attributes }) => [name, kind, attributes]), [
        ['query Mine', SERVER, {
          'http.request.method': 'POST', 'url.path': '/graphql', 'http.response.status_code': 200,
          'graphql.operation.type': 'query', 'graphql.operation.name': 'Mine', 'router.result': 'ok',
        }],
        ['parse_query', INTERNAL, {}],
        ['query_planning', INTERNAL, { 'router.cache_hit': false }],
        ['subgraph', CLIENT, { 'subgraph.name': 'accounts', 'router.fetch': 1, 'http.response.status_code': 200 }],
        ['subgraph', CLIENT, {
          'subgraph.name': 'reviews', 'router.fetch': 2, 'router.needed_entities': 1, 'router.sent_entities': 1, 'http.response.status_code': 200,
        }],
      ]);
      assert.deepEqual([request.parentId, request.traceState, request.status], [PARENT_ID, 'a=1', undefined]);
      assert.ok(Math.abs(Number(request.start) / 1e6 - Date.now()) < 3_600_000);
      for (const child of children) {
        assert.equal(child.parentId, request.spanId);
        assert.ok(child.start <= child.end && child.end <= request.end);
      }
      assert.equal(new Set([request, ...children].map(({ spanId }) => spanId)).size, 5);
      const sent = [accounts, reviews].map(({ requests }) => [requests.at(-1).headers.traceparent, requests.at(-1).headers.tracestate]);
      assert.deepEqual(sent, children.slice(2).map(({ spanId }) => [`00-${id}-${spanId}-01`, 'a=1']));
    });

    await t.test('as OTLP, with the resource and the headers', () => {
      const [request] = collector.requests;
      assert.deepEqual([request.target, request.headers['content-type'], request.headers['x-api-key']], ['/v1/traces', 'application/x-protobuf', 'key']);
      const { 'service.version': version, ...resource } = decodeBatch(request).resource;
      assert.deepEqual(resource, { 'service.name': 'gateway', 'service.namespace': 'shop', région: 'é' });
      assert.match(version, /^\d+\.\d+/);
    });

    await t.test('in a new trace, if the context is not valid', async () => {
      const response = await router.post({ query: ME }, { ...parent('0'.repeat(32)), tracestate: 'a=1' });
      const id = response.headers['x-trace'].replaceAll('-', '');
      const [request] = await collector.waitForTrace(id);
      assert.deepEqual([request.name, request.parentId], ['query', undefined]);
      assert.match(accounts.requests.at(-1).headers.traceparent, new RegExp(`^00-${id}-[0-9a-f]{16}-01$`));
      assert.equal(accounts.requests.at(-1).headers.tracestate, undefined);
    });

    await t.test('with their errors, and with no value of a client or a subgraph', async () => {
      const id = newTraceId();
      accounts.behaveOnce(faults.reply('s3cret', 502));
      const target = `/graphql?query=${encodeURIComponent('query($t: String) { echo(text: $t) user(id: "s3cret") { id } }')}&variables={"t":"s3cret"}`;
      await router.get(target, { ...parent(id), 'content-type': 'application/json', authorization: 's3cret' });
      const spans = await collector.waitForTrace(id);
      assert.deepEqual(spans.map(({ status }) => status?.code), [2, undefined, undefined, 2]);
      assert.equal(spans.at(-1).attributes['error.type'], 'malformed');
      assert.ok(collector.requests.every(({ body }) => !body.includes('s3cret')));
    });

    await t.test('with the flags that W3C defines', async () => {
      for (const [given, sent] of [['03', '03'], ['02', '02'], ['ff', '03']]) {
        assert.equal((await passedOn(router, parent(newTraceId(), given)))[0].slice(-2), sent);
      }
    });

    await t.test('unless the parent is not sampled', async () => {
      const id = newTraceId();
      const [traceparent] = await passedOn(router, parent(id, '00'));
      assert.match(traceparent, new RegExp(`^00-${id}-(?!${PARENT_ID})[0-9a-f]{16}-00$`));
      await router.stop();
      assert.ok(collector.spans().every(({ traceId }) => traceId !== id));
    });
  });

  await suite.test("the lesser of the exporter's sampler and the common one holds", async (t) => {
    for (const [own, common] of [[0.5, 0.75], [0.75, 0.5]]) {
      const collector = await startCollector(t);
      const router = await start(t, { otlp: { ...collector.otlp(), sampler: own }, common: { sampler: common, parent_based_sampler: false } });
      const [below, above] = [newTraceId('007f'), newTraceId('0080')];
      for (const id of [below, above]) await passedOn(router, parent(id));
      await router.stop();
      assert.deepEqual(new Set(collector.spans().map(({ traceId }) => traceId)), new Set([below]));
    }
  });

  await suite.test('the sampler can overrule the parent; what is queued is sent at exit', async (t) => {
    const collector = await startCollector(t);
    const router = await start(t, { otlp: collector.otlp({ scheduled_delay: '1h' }), common: { sampler: 0.5, parent_based_sampler: false } });
    const [below, above] = [newTraceId('ff7f'), newTraceId('0080')];
    assert.match((await passedOn(router, parent(below, '00')))[0], /-01$/);
    assert.match((await passedOn(router, parent(above, '01')))[0], /-00$/);
    assert.equal(collector.requests.length, 0);
    await router.stop();
    assert.deepEqual(collector.spans().map(({ traceId }) => traceId), Array(4).fill(below));
    assert.equal(decodeBatch(collector.requests[0]).resource['service.name'], 'unknown_service:router');
  });

  await suite.test('traced queries still share a fetch', async (t) => {
    const collector = await startCollector(t);
    const router = await start(t, { otlp: collector.otlp() }, { traffic_shaping: { all: { deduplicate_query: true } } });
    accounts.reset();
    const release = accounts.hold();
    const answers = [parent(newTraceId()), { ...parent(newTraceId()), tracestate: 'a=1' }, {}].map((headers) => router.data(ME, undefined, headers));
    await eventually('shared fetches', async () => (await scrape(router)).get('router_subgraph_deduplicated_requests_total') === 2);
    release();
    await Promise.all(answers);
    assert.equal(accounts.requests.length, 1);
  });

  await suite.test("a request that is given another's response has the numbers and sizes of its fetches", async (t) => {
    const collector = await startCollector(t);
    const router = await start(t, { otlp: collector.otlp() }, { traffic_shaping: { all: { deduplicate_query: true } } });
    const release = accounts.hold();
    const ids = [newTraceId(), newTraceId()];
    const answers = ids.map((id) => router.data(JOIN, undefined, parent(id)));
    await eventually('a shared fetch', async () => (await scrape(router)).get('router_subgraph_deduplicated_requests_total') === 1);
    release();
    await Promise.all(answers);
    for (const id of ids) {
      const fetches = (await collector.waitForTrace(id)).filter(({ kind }) => kind === CLIENT).map(({ attributes }) => attributes);
      const described = fetches.map((each) => [each['subgraph.name'], each['router.fetch'], each['router.needed_entities'], each['router.sent_entities']]);
      assert.deepEqual(described.sort(), [['accounts', 1, undefined, undefined], ['reviews', 2, 1, 1]]);
    }
  });

  await suite.test('a full batch goes at once, and again only if OTLP allows it', async (t) => {
    const collector = await startCollector(t);
    const router = await start(t, { otlp: collector.otlp({ scheduled_delay: '1h', max_export_batch_size: 2 }) });
    collector.behaveOnce(faults.reply('', 400), faults.reply('', 503));
    await router.data(ME);
    await eventually('exported spans', async () => (await spansThat(router, 'exported')) === 2);
    assert.equal(await spansThat(router, 'failed'), 2);
    const names = collector.requests.map((request) => decodeBatch(request).spans.map(({ name }) => name));
    assert.deepEqual(names, [['parse_query', 'query_planning'], ['subgraph', 'query'], ['subgraph', 'query']]);
    await router.waitForLog(/"The collector refused spans","status":400/);
  });

  await suite.test('a collector that hangs costs only spans, and holds up no exit', async (t) => {
    const collector = await startCollector(t);
    collector.behave(faults.hang);
    const batching = { scheduled_delay: '1h', max_export_timeout: '1h', max_queue_size: 4, max_export_batch_size: 2, max_concurrent_exports: 2 };
    const router = await start(t, { otlp: collector.otlp(batching) });
    await router.data(ME);
    await collector.waitForRequests(2);
    await Promise.all([1, 2, 3, 4].map(() => router.post('{')));
    assert.equal(await spansThat(router, 'dropped'), 0);
    await Promise.all([1, 2, 3].map(() => router.post('{')));
    assert.equal(await spansThat(router, 'dropped'), 3);
    assert.equal((await scrape(router)).get('apollo_router_telemetry_batch_processor_errors_total', { error: 'channel full' }), 3);
    await router.data(JOIN);
    await router.stop();
    assert.equal(collector.requests.length, 2);
  });

  await suite.test('spans that wait for it leave the memory budget to requests', async (t) => {
    const collector = await startCollector(t);
    collector.behave(faults.hang);
    const attributes = Object.fromEntries(Array.from({ length: 40 }, (_, i) => [`a${i}`, { request_header: 'x-long' }]));
    const exporters = { tracing: { otlp: collector.otlp({ max_export_timeout: '1h', max_concurrent_exports: 4 }) }, ...PROMETHEUS };
    const telemetry = { exporters, instrumentation: { spans: { router: { attributes } } } };
    const router = await startRouter(t, { supergraph, config: { telemetry, limits: { max_memory: '24MiB' } } });
    for (let i = 0; i < 100; i++) await router.data('{ __typename }', undefined, { 'x-long': 'x'.repeat(8000) });
    assert((await scrape(router)).get('router_memory_used_bytes') < 12 << 20);
    assert((await spansThat(router, 'dropped')) > 0);
    await collector.close();
  });

  await suite.test('one that is gone costs only spans, and is used when it returns', async (t) => {
    const collector = await startCollector(t);
    const router = await start(t, { otlp: collector.otlp() });
    await collector.close();
    const id = newTraceId();
    await router.data(ME, undefined, parent(id));
    await router.waitForLog(/The collector gave no answer/);
    await collector.listen();
    assert.equal((await collector.waitForTrace(id)).length, 4);
  });

  await suite.test('a batch is given up in the end', async (t) => {
    const collector = await startCollector(t);
    collector.behave(faults.reply('', 429, { 'retry-after': '3600' }));
    const router = await start(t, { otlp: collector.otlp({ max_export_timeout: '500ms' }) });
    await router.post('{');
    await eventually('a failed span', async () => (await spansThat(router, 'failed')) === 1);
    assert.ok(collector.requests.length <= 1);
  });

  await suite.test('a collector may be on a unix socket', async (t) => {
    const collector = await startCollector(t, { address: { path: tempPath('otlp.sock') } });
    const router = await start(t, { otlp: { ...collector.otlp(), endpoint: collector.url } });
    await router.post('{');
    await router.stop();
    assert.deepEqual([collector.requests[0].target, collector.spans().map(({ name }) => name)], ['/v1/traces', ['GraphQL Operation']]);
  });

  await suite.test('one whose certificate is not trusted gets nothing', async (t) => {
    const identity = createCertificate(createAuthority('Unknown'));
    const collector = await startCollector(t, { scheme: 'https', createServer: (handler) => https.createServer(identity, handler) });
    const router = await start(t, { otlp: { ...collector.otlp(), endpoint: collector.url } });
    await router.post('{');
    await router.waitForLog(/The collector gave no answer.*certificate/);
    await router.stop();
    assert.equal(collector.requests.length, 0);
  });
});
