// Apollo Router's configs, headers, tags and invalidations.
import assert from 'node:assert/strict';
import test from 'node:test';
import { faults, httpRequest, runRouter, startRouter, tempFile } from '../lib/index.js';
import { answer, cacheConfig, lastIds, PUBLIC, RAILS, startCatalog } from './catalog.js';

const MINUTE = { 'cache-control': 'public, max-age=60' };

test('Cache-Control decides what no rule covers', async (t) => {
  const { router, products, stock, cost } = await startCatalog(t, { all: { ttl: '90s' } });
  let id = 100;
  /** `[headers, costs for Ada, Ada and Bob, the client's header]`; a second may pass. */
  for (const [headers, costs, told] of [
    [{}, [1, 1, 1], /^no-store$/],
    [RAILS, [1, 1, 1], /^max-age=0,must-revalidate,private$/],
    [{ 'cache-control': 'max-age=60' }, [1, 0, 0], /^max-age=60$/],
    [{ 'cache-control': 'public' }, [1, 0, 0], /^max-age=90,public$/],
    [{ 'cache-control': 'max-age=0, s-maxage=60, stale-if-error=600' }, [1, 0, 0], /^max-age=0,s-maxage=60,stale-if-error=600$/],
    [{ 'cache-control': 'private, max-age=60' }, [1, 0, 1], /^max-age=60,private$/],
    [{ 'cache-control': 'max-age=60', age: '20' }, [1, 0, 0], /^max-age=40$/],
    [{ 'cache-control': 'max-age=60', age: '60' }, [1, 1, 1], /^max-age=0$/],
    [{ 'cache-control': 'max-age=60', vary: 'cookie' }, [1, 0, 1], /^max-age=60$/],
    [{ 'cache-control': 'max-age=60, no-cache' }, [1, 1, 1], /no-cache/],
    [{ 'cache-control': 'max-age=60, no-cache="Set-Cookie"' }, [1, 0, 0], /^max-age=60$/],
    [{ 'cache-control': 'immutable' }, [1, 1, 1], /^no-store$/],
    [{ 'cache-control': 'max-age=x' }, [1, 1, 1], /^no-store$/],
    [{ 'cache-control': 'max-age=60', age: 'old' }, [1, 1, 1], /^no-store$/],
  ]) {
    products.behave(answer(headers));
    const query = `{ product(id: ${id++}) { name } }`;
    const count = products.requests.length;
    const first = await router.post({ query }, { cookie: 'ada' });
    assert.match(first.headers['cache-control'], told);
    assert.equal(first.headers.vary?.includes('cookie') ?? false, 'vary' in headers);
    const measured = [products.requests.length - count, await cost(query, { cookie: 'ada' }), await cost(query, { cookie: 'bob' })];
    assert.deepEqual(measured, costs, JSON.stringify(headers));
  }

  await t.test('the client is told the strictest of all, also of hits', async () => {
    products.behave(answer(MINUTE));
    stock.behave(answer({ 'cache-control': 'private, max-age=30' }));
    const told = async (query) => (await router.post({ query })).headers['cache-control'];
    for (let i = 0; i < 2; i++) assert.match(await told('{ product(id: 1) { count } }'), /^max-age=(30|[12]\d),private$/);
    assert.match(await told('{ product(id: 1) { id } }'), /^max-age=(60|[345]\d),public$/);
    assert.equal(await told('{ products { broken } }'), 'no-store');
    assert.equal(await told('mutation { add(id: 8) { id } }'), 'no-store');
  });

  await t.test('a forwarded Cache-Control skips the read or the write', async () => {
    const query = '{ whoami }';
    const costs = [];
    for (const value of ['no-store', '', '', 'no-cache', 'no-store']) costs.push(await cost(query, value ? { 'cache-control': value } : {}));
    assert.deepEqual(costs, [1, 1, 0, 1, 0]);
    assert.equal((await router.query(query, {}, { 'cache-control': 'max-age=x' })).errors[0].extensions.code, 'INVALID_CACHE_CONTROL_HEADER');
  });
});

test('tags and invalidations', async (t) => {
  const { supergraph, products, stock, router: unused } = await startCatalog(t, {});
  await unused.stop();
  const tag = (graph, format) => `@join__directive(graphs: [${graph}], name: "federation__cacheTag", args: {format: "${format}"})`;
  const tagged = supergraph
    .replace(/^type Product\b/m, (text) => `${text} ${tag('STOCK', 'stock-{$key.id}')}`)
    .replace(/product\(id: ID!\): Product/, (text) => `${text} ${tag('PRODUCTS', 'page-{$args.id}')}`);
  const invalidation = { enabled: true, shared_key: 'for all' };
  const config = cacheConfig({
    cache: {
      cdn_invalidation: { enabled: true, max_bytes: 120 },
      invalidation: { listen: '127.0.0.1:0', path: '/invalidation' },
      subgraph: { all: { invalidation, rules: { Query: PUBLIC, Product: PUBLIC } }, subgraphs: { stock: { invalidation: { enabled: true, shared_key: 'for stock' } } } },
    },
  });
  const router = await startRouter(t, { supergraph: tagged, config });
  const [, port] = await router.waitForLog(/Cache invalidation.*?127\.0\.0\.1:(\d+)/);
  const endpoint = Object.assign(Object.create(Object.getPrototypeOf(router)), { address: { host: '127.0.0.1', port: Number(port) } });
  const invalidate = (items, authorization = 'for all') => endpoint.post(items, authorization ? { authorization } : {}, '/invalidation');

  /** The subgraphs' requests that the query makes again after `change`. */
  async function refetched(query, change) {
    await router.data(query);
    products.reset();
    stock.reset();
    const reply = await change();
    if (reply?.status) assert.equal(reply.status, 202, String(reply));
    const before = products.requests.length;
    await router.data(query);
    return { count: reply?.json?.count, products: products.requests.length - before, stock: stock.requests.length > 0 ? lastIds(stock) : [] };
  }
  const LIST = '{ products { count } }';
  const ALL = ['1', '2', '3', 'a&b'];

  for (const [item, expected] of [
    [{ kind: 'subgraph', subgraph: 'stock' }, { count: 4, products: 0, stock: ALL }],
    [{ kind: 'type', subgraph: 'stock', type: 'Product' }, { count: 4, products: 0, stock: ALL }],
    [{ kind: 'type', subgraph: 'products', type: 'Query' }, { count: 1, products: 1, stock: [] }],
    [{ kind: 'entity', subgraph: 'stock', type: 'Product', key: { id: 2 } }, { count: 1, products: 0, stock: ['2'] }],
    [{ kind: 'cache_tag', subgraphs: ['stock'], cache_tag: 'stock-a&b' }, { count: 1, products: 0, stock: ['a&b'] }],
    [{ kind: 'cache_tag', subgraphs: ['products', 'gone'], cache_tag: 'stock-1' }, { count: 0, products: 0, stock: [] }],
  ]) assert.deepEqual(await refetched(LIST, () => invalidate([item])), expected, JSON.stringify(item));

  const byTag = (subgraph, cache_tag) => () => invalidate([{ kind: 'cache_tag', subgraphs: [subgraph], cache_tag }]);
  assert.equal((await refetched('{ product(id: 2) { name } }', byTag('products', 'page-1'))).products, 0);
  assert.equal((await refetched('{ product(id: 2) { name } }', byTag('products', 'page-2'))).products, 1);

  await t.test("a type's tag evicts a list that holds the entity, although its key is not selected", async () => {
    const query = '{ picks(ids: [1, 2]) { count } }';
    for (const [evicted, requests] of [['stock-3', 0], ['stock-2', 1]]) {
      await router.data(query);
      await byTag('stock', evicted)();
      stock.reset();
      await router.data(query);
      assert.equal(stock.requests.length, requests);
    }
  });

  await t.test('a CDN is told the labels of fetches and of hits, as far as they fit', async () => {
    const labels = async (query) => (await router.post({ query })).headers['cache-tag'];
    const groups = 'subgraph-products,subgraph-stock,type-products-Query,type-stock-Product';
    for (let i = 0; i < 2; i++) assert.equal(await labels('{ product(id: 3) { mine } }'), `${groups},page-3,stock-3`);
    assert.equal(await labels('{ a: product(id: 1) { mine } b: product(id: 2) { mine } products { mine } }'), `${groups},page-1,page-2,stock-1,stock-2,stock-3,stock-a&b`);
    assert.equal(await labels('{ product(id: 333) { id } a: product(id: 1) { mine } b: product(id: 2) { mine } products { mine } }'), `${groups},page-1,page-2,page-333,stock-1,stock-2,stock-3`);
  });

  await t.test('in the extensions', async () => {
    products.behave(answer({}, { apolloCacheTags: ['me'] }));
    assert.equal((await refetched('{ whoami }', byTag('products', 'me'))).products, 1);

    const byPosition = faults.edit((result) => {
      const lists = Object.values(result.data);
      return { ...result, extensions: { apolloEntityCacheTags: lists.at(-1).map(({ label }) => [label]) } };
    });
    stock.behave(byPosition);
    await router.data('{ products { label } }');
    stock.behave(byPosition);
    const twoLists = '{ a: product(id: 1) { label(prefix: "a") } b: product(id: 2) { label(prefix: "b") } }';
    assert.deepEqual((await refetched(twoLists, byTag('stock', 'aname 1'))).stock, ['1']);
    assert.deepEqual((await refetched('{ products { label } }', byTag('stock', 'name 3'))).stock, ['3']);

    const write = async () => {
      products.behaveOnce(answer({}, { invalidation: [{ kind: 'entity', subgraph: 'stock', type: 'Product', key: { id: '3' } }] }));
      await router.data('mutation { setTheme(theme: "dark") { theme } }');
    };
    assert.deepEqual((await refetched(LIST, write)).stock, ['3']);
  });

  await t.test('the endpoint refuses what is wrong', async () => {
    const [ofStock, ofProducts] = ['stock', 'products'].map((subgraph) => ({ kind: 'subgraph', subgraph }));
    for (const [items, key, status] of [
      [[ofStock], 'for stock', 202], [[ofStock], null, 401], [[ofStock], 'Bearer for all', 401], [[ofStock, ofProducts], 'for stock', 401],
      [ofStock, 'for all', 400], ['[', 'wrong', 400], [[{ ...ofStock, more: 1 }], 'for all', 400], [[{ kind: 'type', subgraph: 'stock' }], 'for all', 400],
    ]) assert.equal((await invalidate(items, key)).status, status, JSON.stringify([items, key]));
    assert.equal((await endpoint.exchange(httpRequest('GET', '/invalidation', { authorization: 'for all' }))).status, 405);
    assert.equal((await router.post([ofStock], { authorization: 'for all' }, '/invalidation')).status, 404);
  });
});

test('preview_entity_cache is the same cache, and an endpoint needs a key', async (t) => {
  const { products, cost } = await startCatalog(t, { response_cache: undefined, preview_entity_cache: { enabled: true, metrics: { enabled: true }, subgraph: { all: { ttl: '1m' } } } });
  products.behave(answer(MINUTE));
  assert.deepEqual([await cost('{ whoami }'), await cost('{ whoami }')], [1, 0]);

  const config = tempFile('router.yaml', 'response_cache: {subgraph: {subgraphs: {a: {invalidation: {enabled: true}}}}}');
  const { status, stderr } = await runRouter(['config', 'validate', config]);
  assert.equal(status, 0);
  assert.match(stderr, /response_cache is ignored, so nothing is cached.*needs a "shared_key"/);
});
