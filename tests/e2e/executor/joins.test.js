// What one subgraph answers is joined to the right object of another's, or not at all.
import assert from 'node:assert/strict';
import test from 'node:test';
import { faults, startGraph, startRouter } from '../lib/index.js';

const config = { include_subgraph_errors: { all: true } };
const digest = ({ errors = [] }) => errors.map(({ path, message }) => `${path?.join('.')}: ${message}`);
const sent = ({ requests }) => requests.flatMap(({ variables }) => Object.values(variables).flat());
const raise = (message) => () => {
  throw new Error(message);
};

test('a shared field gives a type that only the answering subgraph has', async (t) => {
  const common = 'type Query { node(id: ID!): Node @shareable } interface Node { id: ID! } type Cup implements Node @shareable { id: ID! }';
  const find = (own) => ({ Query: { node: (_, { id }) => (id === own ? { __typename: own, id, size: 3 } : null) } });
  const { router, subgraphs } = await startGraph(t, {
    east: { sdl: `${common} type Pot implements Node { id: ID! size: Int }`, resolvers: find('Pot') },
    west: { sdl: `${common} type Jug implements Node { id: ID! size: Int }`, resolvers: find('Jug') },
  });
  assert.deepEqual(await router.data('{ node(id: "Pot") { id } }'), { node: { id: 'Pot' } });
  assert.equal(subgraphs.west.requests.length, 0);
  for (const type of ['Pot', 'Jug']) {
    assert.deepEqual(await router.data(`{ node(id: "${type}") { id ... on ${type} { size } } }`), { node: { id: type, size: 3 } });
  }
});

test('a shared list is never joined by position where a key will do', async (t) => {
  const names = [{ id: 1, name: 'Pen' }, { id: 2, name: 'Sofa' }];
  const prices = [{ id: 2, price: 900 }, { id: 1, price: 5 }];
  const subgraph = (field, items, resolvable) => ({
    sdl: `type Query { products: [Product] @shareable } type Product @key(fields: "id", resolvable: ${resolvable}) { id: ID! ${field} }`,
    resolvers: { Query: { products: () => items }, Product: { __resolveReference: ({ id }) => items.find((item) => item.id === Number(id)) } },
  });
  for (const [first, second] of [[true, true], [true, false], [false, true], [false, false]]) {
    await t.test(`keys that are resolvable: ${first} and ${second}`, async (t) => {
      const { router } = await startGraph(t, { a: subgraph('name: String', names, first), b: subgraph('price: Int', prices, second) });
      const { products } = await router.data('{ products { name price } }');
      assert.deepEqual(products.sort((a, b) => a.price - b.price), [{ name: 'Pen', price: 5 }, { name: 'Sofa', price: 900 }]);
    });
  }
  await t.test('lists of different items are an error', async (t) => {
    const { router } = await startGraph(t, { a: subgraph('name: String', names, false), b: subgraph('price: Int', [prices[0], { id: 3 }], false) });
    const { data, errors } = await router.query('{ products { name price } }');
    assert.deepEqual([data, errors.map(({ path }) => path)], [{ products: null }, [['products']]]);
  });
});

test('each object is looked up by a key that it has', async (t) => {
  const firms = [{ id: null, code: 'c' }, { id: '2', code: null }, { id: '3', code: 'e' }];
  const { router, subgraphs } = await startGraph(t, {
    a: {
      sdl: 'type Query { firms: [Firm] } type Firm @key(fields: "id", resolvable: false) @key(fields: "code", resolvable: false) { id: ID code: String }',
      resolvers: { Query: { firms: () => firms } },
    },
    b: { sdl: 'type Firm @key(fields: "id") @key(fields: "code") { id: ID code: String name: String }', resolvers: { Firm: { name: ({ id, code }) => id ?? code } } },
  });
  assert.deepEqual(await router.data('{ firms { name } }'), { firms: [{ name: 'c' }, { name: '2' }, { name: '3' }] });
  assert(sent(subgraphs.b).every((representation) => !Object.values(representation).includes(null)));
});

test('entities are told apart by their keys', async (t) => {
  const things = [{ __typename: 'Bin', id: '1' }, { __typename: 'Box', id: '1' }, ...['x', 'y'].map((id) => ({ __typename: 'Slot', number: 1, rack: { id } }))];
  const types = (field) => `type Bin @key(fields: "id") { id: ID! ${field} } type Box @key(fields: "id") { id: String! ${field} }
    type Slot @key(fields: "number rack { id }") { number: Int! rack: Rack! ${field} } type Rack @shareable { id: ID! }`;
  const tag = ({ __typename, id, rack }) => `${__typename} ${id ?? rack.id}`;
  const graph = {
    a: { sdl: `type Query { things: [Thing] } union Thing = Bin | Box | Slot ${types('')}`, resolvers: { Query: { things: () => things } } },
    b: { sdl: types('tag: String'), resolvers: { Bin: { tag }, Box: { tag }, Slot: { tag } } },
  };
  const query = '{ things { ... on Bin { tag } ... on Box { tag } ... on Slot { tag } } }';
  const right = { things: things.map((thing) => ({ tag: tag(thing) })) };
  const reverse = faults.edit(({ data }) => void data._entities.reverse());

  await t.test('across types, and by nested keys', async (t) => {
    const { router, subgraphs } = await startGraph(t, graph);
    subgraphs.b.behave(reverse);
    assert.deepEqual(await router.data(query), right);
  });

  await t.test('a key that a subgraph cannot return is asked for once, unless a list needs it', async (t) => {
    let hasKey = false;
    const { router, subgraphs } = await startGraph(t, { ...graph, b: { ...graph.b, resolvers: { ...graph.b.resolvers, Bin: { tag, id: ({ id }) => (hasKey ? id : null) } } } });
    assert.deepEqual([await router.data(query), subgraphs.b.requests.length], [right, 2]);
    const alone = await router.data('{ things { ... on Bin { tag } } }');
    assert.deepEqual([alone.things[0], subgraphs.b.requests.length], [right.things[0], 3]);
    hasKey = true;
    subgraphs.b.behave(reverse);
    assert.deepEqual(await router.data(query), right);
  });

  await t.test('verify_entity_keys: false asks for none', async (t) => {
    const { router, subgraphs } = await startGraph(t, graph, { config: { traffic_shaping: { all: { verify_entity_keys: false } } } });
    assert.deepEqual(await router.data(query), right);
    assert.doesNotMatch(subgraphs.b.requests[0].query, /\bid\b|__typename/);
  });
});

test('a value that is missing or has failed costs only the fields that need it', async (t) => {
  const { router, subgraphs } = await startGraph(t, {
    people: { sdl: 'type Query { member(id: ID!): Member } type Member @key(fields: "id") { id: ID! }', resolvers: { Query: { member: (_, { id }) => ({ id }) } } },
    loyalty: {
      sdl: 'type Member @key(fields: "id") { id: ID! points: Int level: Int! }',
      resolvers: { Member: { __resolveReference: ({ id }) => (id === 'new' ? null : { id, points: 7, level: raise('no level') }) } },
    },
    texts: {
      sdl: `type Member @key(fields: "id") { id: ID! points: Int @external level: Int! @external
        greeting: String @requires(fields: "points") badge: String @requires(fields: "level") }`,
      resolvers: { Member: { greeting: ({ points }) => (points === null ? 'Welcome' : `${points} points`), badge: () => 'gold' } },
    },
  }, { config });
  const missing = await router.query('{ member(id: "new") { points greeting badge } }');
  assert.deepEqual(missing.data, { member: { points: null, greeting: 'Welcome', badge: null } });
  assert.deepEqual(missing.errors.map(({ path }) => path), [['member', 'badge']]);

  const failed = await router.query('{ member(id: "old") { points greeting badge } }');
  assert.deepEqual([failed.data, digest(failed)], [{ member: { points: 7, greeting: '7 points', badge: null } }, ['member.badge: no level']]);

  subgraphs.loyalty.behave(faults.reply({ data: { _entities: [null] }, errors: [{ message: 'down' }] }));
  const doubtful = await router.query('{ member(id: "new") { greeting } }');
  assert.deepEqual([doubtful.data, digest(doubtful)], [{ member: { greeting: null } }, ['member.greeting: down']]);
});

test('a context that has failed costs only the fields that take it', async (t) => {
  const { router } = await startGraph(t, {
    a: {
      sdl: `type Query { shop: Shop } type Shop @key(fields: "id") @context(name: "shop") { id: ID! currency: String lang: String offer: Offer }
        type Offer @key(fields: "id") { id: ID!
          price(currency: String @fromContext(field: "$shop { currency }")): String
          title(lang: String @fromContext(field: "$shop { lang }")): String }`,
      resolvers: {
        Query: { shop: () => ({ id: 1, currency: raise('no rate'), lang: 'fr', offer: { id: 2 } }) },
        Offer: { price: () => '9', title: (_, { lang }) => `in ${lang}` },
      },
    },
  }, { config });
  const result = await router.query('{ shop { offer { price title } } }');
  assert.deepEqual([result.data, digest(result)], [{ shop: { offer: { price: null, title: 'in fr' } } }, ['shop.offer.price: no rate']]);
});

test('fetches that timed out together are then kept apart', async (t) => {
  const { router } = await startGraph(t, {
    a: { sdl: 'type Query { product(upc: ID!): Product } type Product @key(fields: "upc") { upc: ID! }', resolvers: { Query: { product: (_, args) => args } } },
    b: {
      sdl: 'type Product @key(fields: "upc") { upc: ID! rating(of: String): Int slow(by: String): Int }',
      resolvers: { Product: { rating: () => 4, slow: () => new Promise(() => {}) } },
    },
  }, { config: { traffic_shaping: { subgraphs: { b: { timeout: '700ms' } } } } });
  const query = '{ x: product(upc: 1) { rating(of: "a") } y: product(upc: 2) { slow(by: "b") } }';
  assert.deepEqual((await router.query(query)).data, { x: { rating: null }, y: { slow: null } });
  const { data, errors } = await router.query(query);
  assert.deepEqual([data, errors.map(({ path }) => path)], [{ x: { rating: 4 }, y: { slow: null } }, [['y', 'slow']]]);
});

test("a subgraph's status, and values that break the schema", async (t) => {
  const graph = { a: { sdl: 'type Query { me: User } type User { id: ID! age: Int }', resolvers: { Query: { me: () => ({ id: 1 }) } } } };
  const { router, subgraphs } = await startGraph(t, graph, { config: { ...config, supergraph: { enable_result_coercion_errors: false } } });
  const statuses = async (body, status) => {
    subgraphs.a.behaveOnce(faults.reply(body, status));
    return (await router.query('{ me { id } }')).errors.map(({ extensions }) => [extensions.code, extensions.http?.status]);
  };
  assert.deepEqual(await statuses('Who?', 401), [['SUBREQUEST_HTTP_ERROR', 401]]);
  assert.deepEqual(await statuses({ errors: [{ message: 'Who?' }] }, 401), [[undefined, undefined], ['SUBREQUEST_HTTP_ERROR', 401]]);
  assert.deepEqual(await statuses({ data: { me: { id: '1' } } }, 500), [['SUBREQUEST_HTTP_ERROR', 500]]);
  assert.deepEqual(await statuses({ errors: [{ message: 'no table' }], data: {} }, 500), [[undefined, 500]]);

  subgraphs.a.behaveOnce(faults.reply({ data: { me: { id: null, age: 3e9 } } }));
  const { data, errors, extensions } = await router.query('{ me { id age } }');
  assert.deepEqual([data, errors, extensions.valueCompletion.map(({ path }) => path)], [{ me: null }, undefined, [['me', 'id'], ['me', 'age']]]);
});

test('a refusal to plan names subgraphs only if their errors are shown', async (t) => {
  const { supergraph } = await startGraph(t, {
    orders: { sdl: 'type Query { seller: Seller } type Seller @key(fields: "id") { id: ID! }' },
    ratings: { sdl: 'type Seller @key(fields: "id") { id: ID! rating: Int }' },
  });
  const stranded = supergraph.replace('@join__type(graph: RATINGS, key: "id"', '$&, resolvable: false');
  for (const all of [false, true]) {
    const router = await startRouter(t, { supergraph: stranded, config: { include_subgraph_errors: { all } } });
    const [{ message, extensions }] = (await router.query('{ seller { rating } }')).errors;
    assert.deepEqual([extensions.code, message.includes('orders')], ['QUERY_PLANNING_FAILED', all]);
  }
});

test('a field that one request asks for twice, with two selections, keeps both', async (t) => {
  const [tea, cup] = [{ id: 'tea', name: 'Tea' }, { id: 'cup', name: 'Cup' }].map((item) => ({ __typename: 'Item', ...item }));
  const { router, subgraphs } = await startGraph(t, {
    a: {
      sdl: `type Query { owners: [Owner] } interface Owner { items: [Item] }
        type Box implements Owner { items: [Item] } type Shelf implements Owner @key(fields: "id") { id: ID! items: [Item] @external }
        type Item @key(fields: "id") { id: ID! name: String next: Item weight: Int @external price: Int @requires(fields: "weight") }`,
      resolvers: {
        Query: { owners: () => [{ __typename: 'Box', items: [tea] }, { __typename: 'Shelf', id: 1 }] },
        Item: { __resolveReference: (item) => ({ ...(item.id === 'tea' ? tea : cup), ...item }), next: () => cup, price: ({ weight }) => 2 * weight },
      },
    },
    b: {
      sdl: 'type Shelf @key(fields: "id") { id: ID! items: [Item] } type Item @key(fields: "id") { id: ID! }',
      resolvers: { Shelf: { items: () => [tea] } },
    },
    c: { sdl: 'type Item @key(fields: "id") { id: ID! weight: Int }', resolvers: { Item: { weight: () => 3 } } },
  });
  const items = [{ price: 6, next: { name: 'Cup', price: 6 } }];
  assert.deepEqual(await router.data('{ owners { items { price next { name price } } } }'), { owners: [{ items }, { items }] });
  assert.match(subgraphs.a.requests[0].query, /next_1:next/);
});
