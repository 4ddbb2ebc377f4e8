// What is stored, and whom it serves, with several workers.
import assert from 'node:assert/strict';
import test from 'node:test';
import { as, officeConfig, startOffice } from '../auth/office.js';
import { authentication, bearer, createKey, keySetFile } from '../auth/tokens.js';
import { eventually, faults, startGraph } from '../lib/index.js';
import { hangUp, METRICS, metric, replace } from '../process/versions.js';
import { answer, cacheConfig, delayed, lastIds, PUBLIC, RAILS, startCatalog } from './catalog.js';

const [ADA, BOB] = [{ cookie: 'ada' }, { cookie: 'bob' }];

test('entries are per entity and field', async (t) => {
  const rules = { Product: PUBLIC, 'Query.picks': PUBLIC, 'Query.products': PUBLIC, 'Product.mine': { scope: 'private' }, 'Product.size': { ttl: '0s' } };
  const { router, products, stock, cost, db } = await startCatalog(t, { rules, traffic_shaping: { all: { ignored_headers: ['X-Trace'] } } });
  products.behave(answer(RAILS));

  await t.test('a rule overrides the stock header of Rails, and only misses are sent', async () => {
    assert.equal(await cost('{ picks(ids: [1, 2]) { name weight } }', ADA), 2);
    assert.equal(await cost('{ picks(ids: [1, 2]) { name weight } }', BOB), 0);
    assert.deepEqual(await router.data('query Other { p: picks(ids: [2, 3, 9, 1]) { n: name } }'), { p: [{ n: 'name 2' }, { n: 'name 3' }, { n: null }, { n: 'name 1' }] });
    assert.deepEqual(lastIds(products), ['3', '9']);
    assert.equal(await cost('{ picks(ids: [2, 3, 9, 1]) { name } }'), 0, 'an entity that was not found is stored too');
  });

  await t.test('arguments and required values tell entries apart', async () => {
    const labels = (prefix) => router.data('query($p: String) { products { label(prefix: $p) } }', { p: prefix });
    assert.equal((await labels('a')).products[0].label, 'aname 1');
    assert.equal((await labels('b')).products[0].label, 'bname 1');
    assert.equal(await cost('{ products { x: label(prefix: "a") } }'), 0);

    assert.deepEqual(await router.data('{ product(id: 1) { shipping box } }'), { product: { shipping: 20, box: 3 } });
    assert.equal(await cost('{ product(id: 1) { shipping } }'), 1, 'only the root, which has no rule');
    db.products[0].weight = 11;
    assert.deepEqual(await router.data('{ product(id: 1) { shipping } }'), { product: { shipping: 22 } });
  });

  await t.test('a key is the same in any spelling', async () => {
    for (const [one, other] of [['"1"', '1'], ['"a&b"', '"a\\u0026b"']]) {
      products.reset();
      stock.behaveOnce(...[one, other].map((id) => faults.reply(`{"data":{"featured":{"id":${id}}}}`)));
      const query = '{ featured(id: 0) { twin { name } } }';
      assert.deepEqual(await router.data(query), await router.data(query));
      assert.equal(products.requests.length, 1);
    }
  });

  await t.test('the strictest rule within an entry governs it', async () => {
    await cost('{ products { size } }');
    assert.equal(await cost('{ products { size } }'), 1);
    await cost('{ picks(ids: [1]) { mine } }', ADA);
    assert.deepEqual(await router.data('{ picks(ids: [1]) { mine } }', {}, BOB), { picks: [{ mine: 'bob' }] });
  });

  await t.test('a private entry is keyed by the forwarded headers, less the ignored ones', async () => {
    const query = '{ products { mine count } }';
    for (const caller of [ADA, BOB, {}, ADA, BOB, {}]) {
      assert.equal((await router.data(query, {}, caller)).products[0].mine, caller.cookie ?? 'nobody');
    }
    assert.equal(await cost(query, { ...ADA, 'x-request-id': '7', 'x-trace': '8' }), 0);
    assert.equal(await cost(query, { ...ADA, 'x-tenant': 'other' }), 1);
  });

  await t.test('a long list stays private', async () => {
    for (let id = 10; id < 30; id++) db.products.push({ id: String(id) });
    await router.data('mutation { add(id: 30) { id } }');
    for (let round = 0; round < 6; round++) {
      for (const caller of [ADA, BOB]) {
        assert.deepEqual((await router.data('{ products { mine } }', {}, caller)).products, db.products.map(() => ({ mine: caller.cookie })));
      }
    }
    db.products.length = 4;
    await router.data('mutation { rename(id: 1, name: "name 1") { id } }');
  });

  await t.test('errors and no-store are never stored', async () => {
    const query = '{ products { broken } }';
    const first = await router.query(query);
    assert.equal(first.errors.length, 1);
    assert.deepEqual(await router.query(query), first);
    assert.deepEqual(lastIds(stock), ['2']);

    for (const behaviour of [answer({ 'cache-control': 'no-store' }), answer({ vary: '*' }), faults.edit(() => {}, 500),
      faults.edit((result) => ({ ...result, errors: [{ message: 'no path' }] }))]) {
      stock.behaveOnce(behaviour);
      const count = stock.requests.length;
      await router.query('{ products { label(prefix: "c") } }');
      assert.equal(stock.requests.length, count + 1);
      assert.equal(lastIds(stock).length, 4);
    }
  });

  await t.test('Vary is honoured', async () => {
    stock.behave(answer({ vary: 'Accept-Language' }));
    const costs = [];
    for (const language of ['en', 'fr', 'en', 'fr']) costs.push(await cost('{ products { label(prefix: "v") } }', { 'accept-language': language }));
    assert.deepEqual(costs, [1, 1, 0, 0]);
    stock.behave();
  });
});

test('concurrent misses make one fetch, and a refusal reaches only its own caller', async (t) => {
  const headers = { all: { request: [{ propagate: { named: 'cookie' } }], response: [{ propagate: { named: 'set-cookie' } }] } };
  const { router, products } = await startCatalog(t, { rules: { 'Query.product': PUBLIC }, headers, ...METRICS });
  async function crowd(id, first) {
    products.reset();
    products.behaveOnce(first.behaviour);
    const ask = (cookie) => router.post({ query: `{ product(id: ${id}) { name } }` }, { cookie });
    const leader = ask('ada');
    await first.arrived;
    const others = ['b', 'c', 'd', 'e'].map(ask);
    await eventually('all to wait', async () => (await metric(router, 'http_server_active_requests')) >= 5);
    first.release();
    return { leader: await leader, others: await Promise.all(others) };
  }

  const shared = await crowd(1, delayed(200, { 'set-cookie': 'session=ada', vary: 'Accept' }));
  assert.equal(products.requests.length, 1);
  assert.match(String(shared.leader.headers['set-cookie']), /ada/);
  for (const { json, headers: own } of shared.others) assert.deepEqual([json, own['set-cookie']], [{ data: { product: { name: 'name 1' } } }, undefined]);

  const refused = await crowd(2, delayed(401));
  assert(refused.leader.json.errors);
  for (const { json } of refused.others) assert.deepEqual(json, { data: { product: { name: 'name 2' } } });
});

test('private_id comes from a verified claim, and a caller without one shares nothing', async (t) => {
  const key = createKey('ES256');
  const { cost } = await startCatalog(t, {
    rules: { 'Query.whoami': { ttl: '5m' } },
    all: { private_id: { claim: 'sub' } },
    authentication: authentication({ url: keySetFile(key) }),
  });
  const costs = [];
  for (const claims of [{ sub: 'a' }, { sub: 'a', other: 1 }, { sub: 'b' }, { sub: 'a', iss: 'elsewhere' }, {}, {}, null, null]) {
    costs.push(await cost('{ whoami }', claims ? bearer(key.sign(claims)) : {}));
  }
  assert.deepEqual(costs, [1, 0, 1, 1, 1, 1, 1, 1]);
});

test('directives apply to each hit', async (t) => {
  const { router, people } = await startOffice(t);
  replace(router.files.config, JSON.stringify({ ...officeConfig(), response_cache: { enabled: true, subgraph: { all: { rules: { Query: PUBLIC } } } } }));
  await hangUp(router);
  const query = '{ open users { name } strict }';
  for (let i = 0; i < 2; i++) {
    const { json, headers } = await router.post({ query }, as({ sub: 'a' }));
    assert.equal(json.data.strict, 'secret');
    assert.doesNotMatch(headers['cache-control'], /public/);
  }
  assert.doesNotMatch(JSON.stringify(await router.query(query)), /secret/);
  assert.equal((await router.data('{ users { name } }')).users.length, 2);
  assert.equal(people.requests.length, 1);

  await t.test('and a key that only the cache wants costs the client nothing if it fails', async () => {
    assert.deepEqual(await router.data('{ me { name } }', {}, as({ sub: 'a' })), { me: { name: 'secret me' } });
  });
});

test('values from a context tell entries apart, also when they are refreshed', async (t) => {
  const shops = ['EUR', 'USD'].map((currency) => ({ id: currency, currency, offers: [{ id: '1' }] }));
  let price = 5;
  const rules = { Offer: { ttl: '1ms', scope: 'public' } };
  const { router } = await startGraph(t, {
    shops: {
      sdl: 'type Query { shops: [Shop] } type Shop @key(fields: "id") { id: ID!, currency: String @shareable, offers: [Offer] } type Offer @key(fields: "id") { id: ID! }',
      resolvers: { Query: { shops: () => shops } },
    },
    prices: {
      sdl: `type Shop @key(fields: "id") @context(name: "shop") { id: ID!, currency: String @shareable }
        type Offer @key(fields: "id") { id: ID!, price(currency: String @fromContext(field: "$shop { currency }")): String }`,
      resolvers: { Offer: { price: (_, { currency }) => `${price} ${currency}` } },
    },
  }, { config: cacheConfig({ rules, all: { stale_while_revalidate: '1h' } }) });
  const prices = async () => (await router.data('{ shops { offers { price } } }')).shops.map(({ offers }) => offers[0].price).join();
  for (let i = 0; i < 2; i++) assert.equal(await prices(), '5 EUR,5 USD');
  price = 6;
  await eventually('both new prices', async () => (await prices()) === '6 EUR,6 USD');
});

test('stale entries hide a refresh', async (t) => {
  const rule = { ttl: '1ms', scope: 'public' };
  const { router, db, stock } = await startCatalog(t, { rules: { Product: rule, 'Query.product': rule }, all: { stale_while_revalidate: '1h' } });
  const read = async () => (await router.data('query($p: String) { product(id: 1) { name label(prefix: $p) } }', { p: '>' })).product;
  await read();
  db.products[0].name = 'changed';
  const refresh = delayed();
  stock.behaveOnce(refresh.behaviour);
  await eventually('a refresh', async () => (await read()).label === '>name 1' && stock.requests.length === 2);
  assert.equal((await read()).label, '>name 1');
  assert.equal(stock.requests.length, 2, 'one refresh at a time');
  refresh.release();
  await eventually('new values', async () => Object.values(await read()).join() === 'changed,>changed');
  stock.behave(faults.hang);
  await read();
});

test('stale entries keep pages up while a subgraph is down, but not past a refusal or a write', async (t) => {
  const rule = { ttl: '1ms', scope: 'public' };
  const { router, products, stock } = await startCatalog(t, { rules: { Product: rule, 'Query.picks': rule }, all: { stale_if_error: '1h' } });
  const query = '{ picks(ids: [1, 2]) { name } }';
  const good = await router.query(query);
  const untilAsked = async (text) => {
    const count = products.requests.length;
    let response;
    await eventually('the entries to expire', async () => (response = await router.query(text)) && products.requests.length > count);
    return response;
  };
  for (const fault of [faults.reply('<html>', 502), faults.reset]) {
    for (const subgraph of [products, stock]) subgraph.behave(fault);
    assert.deepEqual(await untilAsked(query), good);
  }
  stock.behave();
  products.behave(faults.reply('<html>', 503));
  const partly = await router.query('{ picks(ids: [1, 3]) { name } }');
  assert.deepEqual([partly.data.picks, partly.errors.length], [[{ name: 'name 1' }, { name: null }], 1]);

  products.behave(faults.reply({ errors: [{ message: 'Log in.' }] }, 401));
  assert((await untilAsked(query)).errors);

  products.behave();
  await router.data('mutation { rename(id: 1, name: "x") { name } }');
  products.behave(faults.reply('<html>', 503));
  assert.deepEqual((await router.query(query)).data.picks, [{ name: null }, { name: 'name 2' }]);
});

test('a reload keeps what it does not touch', async (t) => {
  const rules = { 'Query.products': PUBLIC, 'Query.whoami': PUBLIC };
  const { router, products, db, cost } = await startCatalog(t, { rules });
  const reload = (settings) => {
    replace(router.files.config, JSON.stringify(cacheConfig(settings)));
    return hangUp(router);
  };
  await cost('{ products { name } whoami }', ADA);
  await reload({ rules: { ...rules, 'Query.whoami': { ttl: '5m' } } });
  assert.equal(await cost('{ products { name } }'), 0);
  assert.deepEqual(await router.data('{ whoami }', {}, BOB), { whoami: 'bob' });

  const speaking = (subgraph, value) => ({ rules, headers: { subgraphs: { [subgraph]: { request: [{ insert: { name: 'accept-language', value } }] } } } });
  for (const language of ['en', 'fr']) {
    await reload(speaking('products', language));
    assert.deepEqual(await router.data('{ whoami }'), { whoami: language });
  }
  await reload(speaking('stock', 'en'));
  await cost('{ whoami }');
  await reload(speaking('stock', 'fr'));
  assert.equal(await cost('{ whoami }'), 0);

  await reload({ rules, cache: { enabled: false } });
  const [mutation, query] = [delayed(), delayed()];
  const early = [];
  for (const [held, text] of [[mutation, 'mutation { rename(id: 1, name: "name 1") { name } }'], [query, '{ whoami }']]) {
    products.behaveOnce(held.behaviour);
    early.push(router.data(text));
    await held.arrived;
  }
  await reload({ rules });
  await cost('{ products { name } }');
  db.products[0].name = 'late';
  mutation.release();
  await early[0];
  assert.equal((await router.data('{ products { name } }')).products[0].name, 'late', 'a mutation from before the cache was on');
  query.release();
  await early[1];
});

test('memory is bounded, and a scan does not flush what is in use', async (t) => {
  const { router, cost } = await startCatalog(t, { rules: { Product: PUBLIC }, cache: { memory: { max_size: '200KB' } }, ...METRICS });
  const hot = '{ picks(ids: [1, 2, 3]) { name } }';
  await cost(hot);
  await cost(hot);
  await router.data('query($ids: [ID!]!) { picks(ids: $ids) { name } }', { ids: Array.from({ length: 3000 }, (_, i) => `x${i}`) });
  assert(await metric(router, 'router_response_cache_bytes') <= 200_000);
  assert(await metric(router, 'router_response_cache_evictions_total{subgraph_name="products",type="Product",cause="size"}') > 1000);
  assert.equal(await cost(hot), 1, 'only the root, which has no rule');
});
