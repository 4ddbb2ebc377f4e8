import assert from 'node:assert/strict';
import test from 'node:test';
import { SHOP, compose, eventually, faults, startRouter, startSubgraph } from '../lib/index.js';
import { startCollector } from './collector.js';
import { PROMETHEUS, scrape } from './metrics.js';

const ME = '{ me { name } }';
const JOIN = '{ me { reviews { body } } }';
const PARENT = '00f067aa0ba902b7';
const ALL = { zipkin: true, datadog: true, aws_xray: true, jaeger: true, request: { header_name: 'X-Trace', format: 'uuid' } };

const decimal = (hex) => BigInt(`0x${hex}`).toString();
let traces = 0;
const newTraceId = () => `${(++traces).toString(16).padStart(16, 'a')}f3ce929d0e0e4736`;

/** The headers of each format, for a trace and a span. */
const FORMATS = {
  b3: (id, span, flag) => ({ 'x-b3-traceid': id, 'x-b3-spanid': span, 'x-b3-sampled': flag }),
  datadog: (id, span, flag) => ({
    'x-datadog-trace-id': decimal(id.slice(16)), 'x-datadog-parent-id': decimal(span),
    'x-datadog-sampling-priority': flag, 'x-datadog-tags': `_dd.p.tid=${id.slice(0, 16)}`,
  }),
  xray: (id, span, flag) => ({ 'x-amzn-trace-id': `Root=1-${id.slice(0, 8)}-${id.slice(8)};Parent=${span};Sampled=${flag}` }),
  jaeger: (id, span, flag) => ({ 'uber-trace-id': `${id}:${span}:0:${flag}` }),
};
const w3c = (id, span, flag) => ({ traceparent: `00-${id}-${span}-0${flag}` });
const b3Single = (id, span, flag) => ({ b3: `${id}-${span}-${flag}` });
const inAll = (id, ...rest) => Object.assign(
  { 'x-trace': id.replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-') },
  ...Object.values(FORMATS).map((format) => format(id, ...rest)),
);

test('propagation, with several workers', async (suite) => {
  const [accounts, reviews] = [await startSubgraph(suite, SHOP.accounts), await startSubgraph(suite, SHOP.reviews)];
  const supergraph = compose({ accounts, reviews });
  const start = (t, tracing, more, env) =>
    startRouter(t, { supergraph, env, config: { telemetry: { exporters: { tracing, ...PROMETHEUS } }, ...more } });
  const contextOf = ({ headers }) => Object.fromEntries(Object.entries(headers).filter(([name]) => /^(x-|b3|trace|uber|baggage)/.test(name)));

  async function passedOn(router, headers, query = ME) {
    await router.data(query, undefined, headers);
    return contextOf(accounts.requests.at(-1));
  }

  /** Sends the queries together, and gives the subgraph's requests once `shared` of them have joined another. */
  async function together(router, callers, shared) {
    const joined = async () => (await scrape(router)).get('router_subgraph_deduplicated_requests_total') ?? 0;
    const before = await joined();
    accounts.reset();
    const release = accounts.hold();
    const answers = callers.map((headers) => router.data(ME, undefined, headers));
    await eventually('shared fetches', async () => (await joined()) - before === shared && accounts.requests.length === callers.length - shared);
    release();
    await Promise.all(answers);
    return accounts.requests;
  }

  await suite.test('with an exporter', async (t) => {
    const collector = await startCollector(t);
    const router = await start(t, { otlp: collector.otlp(), propagation: { ...ALL, baggage: true } }, {
      headers: { all: { request: [{ propagate: { matching: '^(x-b3|b3|x-amzn).*' } }] } },
      traffic_shaping: { all: { deduplicate_query: true }, subgraphs: { reviews: { ignored_headers: ['baggage'] } } },
    });

    await t.test("a trace goes on from any format, and each names the fetch's span", async () => {
      for (const format of [w3c, b3Single, ...Object.values(FORMATS)]) {
        const id = newTraceId();
        const sent = await passedOn(router, format(id, PARENT, '1'));
        const spans = await collector.waitForTrace(id);
        const { spanId } = spans.find(({ name }) => name === 'subgraph');
        assert.equal(spans[0].parentId, PARENT);
        assert.deepEqual(sent, { ...inAll(id, spanId, '1'), ...w3c(id, spanId, '1') });
        assert.match((await passedOn(router, format(newTraceId(), PARENT, '0'))).traceparent, /-00$/);
      }
    });

    await t.test('an ID without a parent starts at the router', async () => {
      for (const format of [(id) => ({ 'x-trace': id, ...w3c(newTraceId(), PARENT, '0') }), (id) => ({ 'x-amzn-trace-id': `Root=1-${id.slice(0, 8)}-${id.slice(8)}` })]) {
        const id = newTraceId();
        await passedOn(router, format(id));
        assert.equal((await collector.waitForTrace(id))[0].parentId, undefined);
      }
    });

    await t.test("the request's span names the client", async () => {
      const id = newTraceId();
      await passedOn(router, { ...w3c(id, PARENT, '1'), 'apollographql-client-name': 'ios', 'apollographql-client-version': '3.1' });
      const [{ attributes }] = await collector.waitForTrace(id);
      assert.deepEqual([attributes['client.name'], attributes['client.version']], ['ios', '3.1']);
    });

    await t.test('fetches of different traces are shared', async () => {
      await together(router, [{}, b3Single(newTraceId(), PARENT, '1'), inAll(newTraceId(), PARENT, '0')], 2);
    });

    await t.test('those with different baggage are not', async () => {
      const requests = await together(router, [{}, { baggage: 'user=ada' }, { baggage: 'user=ada' }, { baggage: 'user=bob' }], 1);
      assert.deepEqual(requests.map(({ headers }) => headers.baggage).sort(), ['user=ada', 'user=bob', undefined]);
    });

    await t.test('a subgraph that leaves baggage out of that comparison gets it only with mutations', async () => {
      assert.equal((await passedOn(router, { baggage: ['a=1;p, b c=2', 'd=%C3%A9'] }, JOIN)).baggage, 'a=1;p,d=%C3%A9');
      assert.equal(reviews.requests.at(-1).headers.baggage, undefined);
      await router.data('mutation { addReview(body: "x") { id } }', undefined, { baggage: 'a=1' });
      assert.equal(reviews.requests.at(-1).headers.baggage, 'a=1');
    });

    await t.test('a span counts the entities that a fetch needed and sent', async () => {
      const id = newTraceId();
      await router.data('{ reviews { author { name } } }', undefined, w3c(id, PARENT, '1'));
      const { attributes } = (await collector.waitForTrace(id)).at(-1);
      assert.deepEqual(['fetch', 'needed_entities', 'sent_entities'].map((name) => attributes[`router.${name}`]), [2, 3, 2]);
    });
  });

  await suite.test('a public rule merges fetches of any callers, so those get no baggage', async (t) => {
    const router = await start(t, { propagation: { baggage: true } }, {
      traffic_shaping: { all: { merge_entity_fetches: true } },
      response_cache: { subgraph: { subgraphs: { reviews: { rules: { User: { scope: 'public' } } } } } },
    });
    assert.deepEqual([await passedOn(router, { baggage: 'a=1' }, JOIN), contextOf(reviews.requests.at(-1))], [{ baggage: 'a=1' }, {}]);
    await router.waitForLog(/Queries to \\"reviews\\" get no baggage/);
  });

  await suite.test('with none, a context passes on in each format, or a trace starts', async (t) => {
    const router = await start(t, { propagation: ALL, experimental_response_trace_id: { enabled: true } });
    const id = newTraceId();
    assert.deepEqual(await passedOn(router, { ...FORMATS.jaeger(id, PARENT, '0'), baggage: 'a=1' }), inAll(id, PARENT, '0'));
    assert.deepEqual(await passedOn(router, w3c(id, PARENT, '1')), { ...inAll(id, PARENT, '1'), ...w3c(id, PARENT, '1') });
    const started = (await router.post({ query: ME })).headers['apollo-trace-id'];
    const sent = contextOf(accounts.requests.at(-1));
    assert.deepEqual(sent, inAll(started, sent['x-b3-spanid'], '1'));
    assert.ok(Math.abs(parseInt(started.slice(0, 8), 16) - Date.now() / 1000) < 3600, 'X-Ray wants the time in an ID');
  });

  await suite.test('OTEL_PROPAGATORS chooses the formats, and none of them splits the cache', async (t) => {
    const router = await start(t, {}, {
      headers: { all: { request: [{ propagate: { named: 'b3' } }] } },
      response_cache: { enabled: true, subgraph: { subgraphs: { reviews: { enabled: false } } } },
    }, { OTEL_PROPAGATORS: 'b3, baggage' });
    await router.waitForLog(/Queries to subgraphs get no baggage/);
    accounts.reset();
    accounts.behave(faults.edit((answer) => answer, 200, { 'cache-control': 'private, max-age=60' }));
    for (const user of ['ada', 'bob']) {
      const context = b3Single(newTraceId(), PARENT, '1');
      await router.data(JOIN, undefined, { ...context, ...w3c(newTraceId(), PARENT, '1'), baggage: `user=${user}` });
      assert.deepEqual(contextOf(reviews.requests.at(-1)), { ...context, baggage: `user=${user}` });
    }
    assert.deepEqual(accounts.requests.map(({ headers }) => headers.baggage), [undefined]);
  });
});
