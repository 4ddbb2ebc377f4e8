// What the cache tells of itself: metrics, the explorer's trace, spans and advice.
import assert from 'node:assert/strict';
import test from 'node:test';
import { eventually } from '../lib/index.js';
import { METRICS, metric } from '../process/versions.js';
import { startCollector } from '../telemetry/collector.js';
import { answer, PUBLIC, RAILS, startCatalog } from './catalog.js';

test('hits, misses and the reason for not storing are shown', async (t) => {
  const collector = await startCollector(t);
  const { router, stock } = await startCatalog(t, {
    rules: { Product: PUBLIC },
    plugins: { 'experimental.expose_query_plan': true },
    telemetry: { exporters: { ...METRICS.telemetry.exporters, tracing: { otlp: collector.otlp() } } },
  });
  stock.behave(answer(RAILS));
  await router.data('{ picks(ids: [1, 2]) { name } }');
  const id = 'ab'.repeat(16);
  const { extensions } = await router.query('{ picks(ids: [1, 2, 3]) { name } }', {}, { 'apollo-expose-query-plan': 'true', traceparent: `00-${id}-${'c'.repeat(16)}-01` });
  const reason = 'no rule gives a lifetime, and that of Cache-Control is 0';
  assert.deepEqual(extensions.queryTrace.cache, [
    { fetch: 1, subgraph: 'stock', status: 'miss', hits: 0, stale_hits: 0, misses: 1, stored: 0, not_stored_because: reason },
    { fetch: 2, subgraph: 'products', status: 'partial_hit', hits: 2, stale_hits: 0, misses: 1, stored: 1 },
  ]);

  const lookups = () => collector.spans().filter(({ name, traceId }) => traceId === id && name === 'response_cache.lookup');
  await eventually('both spans', () => lookups().length === 2);
  const spans = lookups();
  assert.deepEqual(spans.map(({ attributes }) => [attributes['cache.status'], attributes['cache.not_stored_because']]), [['miss', reason], ['partial_hit', undefined]]);

  await router.data('mutation { rename(id: 1, name: "x") { name } }');
  await router.data('{ picks(ids: [1]) { name } }');
  const ofProducts = (name, label) => metric(router, `router_response_cache_${name}_total{subgraph_name="products",type="Product",${label}}`);
  assert.deepEqual(
    [await ofProducts('lookups', 'result="hit"'), await ofProducts('lookups', 'result="miss"'), await ofProducts('evictions', 'cause="invalidated"')],
    [2, 4, 1],
  );
  assert.equal(await metric(router, 'router_response_cache_unstored_answers_total{subgraph_name="stock"}'), 3);
});

test('advice names the rules that are worth adding, and serves nothing', async (t) => {
  const { router, cost } = await startCatalog(t, { cache: { enabled: false, advise: true } });
  for (const cookie of ['ada', 'bob', 'ada']) assert.equal(await cost('{ products { name count mine } }', { cookie }), 2);
  await router.waitForLog(/must not be public.*"subgraph":"stock","field":"Product\.mine"/);
  await router.waitForLog(/would have saved/);
  assert.equal((await router.post({ query: '{ whoami }' })).headers['cache-control'], undefined);
  await router.stop();
  const lines = router.log.split('\n').filter((line) => line.includes('would have saved')).map((line) => JSON.parse(line));
  const last = (name) => lines.findLast(({ subgraph }) => subgraph === name);
  assert.equal(last('products').rules, '{Query.products: {ttl: 60s, scope: public}}');
  assert.equal(last('stock').rules, '{Product.count: {ttl: 60s, scope: public}, Product.mine: {ttl: 60s}}');
  assert.deepEqual([last('stock').fields_fetched, last('stock').fields_saved], [24, 12]);
  assert.doesNotMatch(router.log, /"field":"Product\.count"/);
});
