// Within one query, an entity's field that an earlier fetch has brought is not asked for again.
import assert from 'node:assert/strict';
import test from 'node:test';
import { faults, startGraph } from '../lib/index.js';
import { PROMETHEUS, scrape } from '../telemetry/metrics.js';
import { idsOf } from './store.js';

const user = (id) => ({ __typename: 'User', id });

const people = {
  sdl: `type Query { user(id: ID!): User, any: [Thing] }
        type Mutation { rename(id: ID!): User }
        union Thing = User | Pet
        type Pet { id: ID!, name: String }
        type User @key(fields: "id") { id: ID!, name(upper: Boolean): String, mail: String, pet: Pet }`,
  resolvers: {
    Query: { user: (_, { id }) => user(id), any: () => [{ __typename: 'Pet', id: '2', name: 'Rex' }, user('1')] },
    Mutation: { rename: (_, { id }) => user(id) },
    User: {
      name: ({ id }, { upper }) => (upper ? `NAME ${id}` : `name ${id}`),
      mail: ({ id }) => `${id}@example.com`,
      pet: ({ id }) => ({ id: `p${id}`, name: `pet ${id}` }),
    },
  },
};

const friends = {
  sdl: `type Query { first: User }
        type User @key(fields: "id") { id: ID!, friends: [User], best: User @requires(fields: "mail"), mail: String @external }`,
  resolvers: {
    Query: { first: () => user('1') },
    User: { friends: () => [user('1'), user('2')], best: ({ id }) => user(id) },
  },
};

const BOTH = [{ name: 'name 1' }, { name: 'name 2' }];

// The name, the operation, its data, and the entities of each request to `people`.
const CASES = [
  ['a root answer', '{ user(id: 1) { name friends { name } } }', { user: { name: 'name 1', friends: BOTH } }, [['2']]],
  ['a fetch with nothing left is not sent', '{ user(id: 1) { name mail best { alias: name } } }',
    { user: { name: 'name 1', mail: '1@example.com', best: { alias: 'name 1' } } }, []],
  ['an entity answer', '{ first { name best { name } } }', { first: { name: 'name 1', best: { name: 'name 1' } } }, [['1']]],
  ['an object field that had more', '{ user(id: 1) { pet { id name } best { pet { name } } } }',
    { user: { pet: { id: 'p1', name: 'pet 1' }, best: { pet: { name: 'pet 1' } } } }, []],
  ['not an object field that had less', '{ user(id: 1) { pet { id } best { pet { name } } } }',
    { user: { pet: { id: 'p1' }, best: { pet: { name: 'pet 1' } } } }, [['1']]],
  ['not other arguments', '{ user(id: 1) { name(upper: false) best { name(upper: true) } } }',
    { user: { name: 'name 1', best: { name: 'NAME 1' } } }, [['1']]],
  ['equal variables', 'query($u: Boolean = true) { user(id: 1) { name(upper: $u) best { name(upper: $u) } } }',
    { user: { name: 'NAME 1', best: { name: 'NAME 1' } } }, []],
  ['fields from two places', '{ a: user(id: 1) { name } b: user(id: 1) { mail best { name mail } } }',
    { a: { name: 'name 1' }, b: { mail: '1@example.com', best: { name: 'name 1', mail: '1@example.com' } } }, [['1']]],
  ['fields from two places that have the key', '{ a: user(id: 1) { id name } b: user(id: 1) { mail best { name mail } } }',
    { a: { id: '1', name: 'name 1' }, b: { mail: '1@example.com', best: { name: 'name 1', mail: '1@example.com' } } }, []],
  ['not an object of another type with an equal key', '{ any { ... on Pet { id name } ... on User { name friends { name } } } }',
    { any: [{ id: '2', name: 'Rex' }, { name: 'name 1', friends: BOTH }] }, [['2']]],
  ['nothing in a mutation', 'mutation { rename(id: 1) { name best { name } } }', { rename: { name: 'name 1', best: { name: 'name 1' } } }, [['1']]],
];

test('what a query has fetched already', async (t) => {
  const { router, subgraphs } = await startGraph(t, { people, friends }, { config: { telemetry: { exporters: PROMETHEUS } } });
  const asked = () => subgraphs.people.requests.filter(({ query }) => query.includes('_entities')).map(idsOf);

  for (const [name, query, data, entities] of CASES) {
    await t.test(name, async () => {
      subgraphs.people.reset();
      assert.deepEqual(await router.data(query), data);
      assert.deepEqual(asked(), entities);
    });
  }
  assert.equal((await scrape(router)).get('router_reused_entities_total'), 7);

  await t.test('not a null that an error left', async () => {
    subgraphs.people.behaveOnce(faults.reply({ data: { user: { id: '1', name: null } }, errors: [{ message: 'Busy.', path: ['user', 'name'] }] }));
    assert.deepEqual((await router.query('{ user(id: 1) { name friends { name } } }')).data, { user: { name: null, friends: BOTH } });
  });
});

/** Each call of a resolver of `things` is noted as "field id". A field of the thing `bad` fails. */
async function startThings(t, config) {
  const calls = [];
  const thing = (id) => ({ __typename: 'Thing', id });
  const noted = (name, value = (id) => `${name}${id}`) => ({ id, size }, args) => {
    calls.push(`${name} ${id}`);
    if (id === 'bad' && name !== 'a') throw new Error(`No ${name}.`);
    return value(id, size, args);
  };
  const things = {
    sdl: `type Query { things(ids: [ID!]!): [Thing], failing: String }
          type Thing @key(fields: "id") {
            id: ID!, a: String, b: String, c: String, d: String, must: String!, cut(to: Int): String, parts: [Thing]
            size: Int @external, price: Int @requires(fields: "size")
          }
          type Box @key(fields: "id") { id: ID!, a: String }`,
    resolvers: {
      Query: { things: (_, { ids }) => ids.map(thing), failing: () => new Error('Broken.') },
      Thing: {
        ...Object.fromEntries(['a', 'b', 'c', 'd', 'must'].map((name) => [name, noted(name)])),
        cut: noted('cut', (id, size, { to }) => `${id}:${to}`),
        parts: noted('parts', (id) => [thing(`${id}0`)]),
        price: noted('price', (id, size) => 2 * size),
      },
      Box: { a: ({ id }) => `box ${id}` },
    },
  };
  const links = {
    sdl: `type Query { start: Thing }
          union Any = Thing | Box
          type Box @key(fields: "id") { id: ID! }
          type Thing @key(fields: "id") { id: ID!, size: Int, to(ids: [ID!]!): [Thing], any: [Any] }`,
    resolvers: {
      Query: { start: () => thing('1') },
      Thing: { size: ({ id }) => Number(id), to: (_, { ids }) => ids.map(thing), any: () => [thing('1'), { __typename: 'Box', id: '1' }, thing('2')] },
    },
  };
  const { router, subgraphs } = await startGraph(t, { things, links }, { config: { include_subgraph_errors: { all: true }, ...config } });
  async function ask(query, ...behaviours) {
    subgraphs.things.reset();
    subgraphs.things.behaveOnce(...behaviours);
    calls.length = 0;
    const { json, headers } = await router.post({ query });
    return { ...json, headers, calls: calls.sort().join(', '), requests: subgraphs.things.requests.map((request) => request.query) };
  }
  return { router, calls, ask };
}

const pass = faults.edit(() => {});
const MIXED = '{ things(ids: [1]) { a to(ids: [2, 1, 3, 1]) { a b } } }';
const whole = (id) => ({ a: `a${id}`, b: `b${id}` });
const MIXED_DATA = { things: [{ a: 'a1', to: [2, 1, 3, 1].map(whole) }] };

// The name, the operation, what its one `to` or `any` holds, and the resolvers that run.
const FIELD_CASES = [
  ['an entity that has some', '{ things(ids: [1]) { a to(ids: [1]) { a b } } }', [whole(1)], 'a 1, b 1'],
  ['beside entities that have none', MIXED, MIXED_DATA.things[0].to, 'a 1, a 2, a 3, b 1, b 2, b 3'],
  ['entities that have different ones', '{ x: things(ids: [2, 4]) { id b } things(ids: [1, 4]) { a to(ids: [1, 2, 3, 4]) { a b c } } }',
    [1, 2, 3, 4].map((id) => ({ ...whole(id), c: `c${id}` })), 'a 1, a 2, a 3, a 4, b 1, b 2, b 3, b 4, c 1, c 2, c 3, c 4'],
  ['beside another type', '{ things(ids: [1]) { a any { ... on Thing { a b } ... on Box { a } } } }',
    [whole(1), { a: 'box 1' }, whole(2)], 'a 1, a 2, b 1, b 2'],
  ['only with equal arguments', 'query($n: Int = 1) { things(ids: [1]) { x: cut(to: $n) y: cut(to: 2) to(ids: [1]) { x: cut(to: $n) y: cut(to: 3) } } }',
    [{ x: '1:1', y: '1:3' }], 'cut 1, cut 1, cut 1'],
  ['an object field, which later fetches add to', '{ things(ids: [1]) { parts { id a } to(ids: [1, 1]) { b parts { a size } } } }',
    Array(2).fill({ b: 'b1', parts: [{ a: 'a10', size: 10 }] }), 'a 10, b 1, parts 1'],
  ['beside a field with @requires', '{ things(ids: [1]) { a to(ids: [1, 2]) { a price } } }',
    [{ a: 'a1', price: 2 }, { a: 'a2', price: 4 }], 'a 1, a 2, price 1, price 2'],
  ['from an answer with errors elsewhere', '{ failing things(ids: [1]) { a to(ids: [1]) { a b } } }', [whole(1)], 'a 1, b 1'],
];

test('a subgraph is asked only for the fields that are missing', async (t) => {
  const { router, calls: allCalls, ask } = await startThings(t, { demand_control: { enabled: true, mode: 'measure', strategy: { static_estimated: { list_size: 1, max: 1000 } }, response_headers: true } });

  for (const [name, query, expected, calls] of FIELD_CASES) {
    await t.test(name, async () => {
      const result = await ask(query);
      const [{ to, any }] = result.data.things;
      assert.deepEqual([to ?? any, result.calls, result.requests.length], [expected, calls, 2]);
    });
  }

  await t.test('in a text that does not depend on their order or number', async () => {
    const texts = [];
    for (const ids of ['1, 2', '2, 1', '3, 1, 2, 1']) texts.push((await ask(`{ things(ids: [1]) { a to(ids: [${ids}]) { a b } } }`)).requests[1]);
    assert.equal(new Set(texts).size, 1);
  });

  await t.test('by no more than four selections of a type', async () => {
    const known = ['a', 'b', 'c', 'd'].map((name, i) => `${name}: things(ids: [${i + 1}, 6]) { id ${name} }`).join(' ');
    const { data, requests } = await ask(`{ ${known} things(ids: [1]) { to(ids: [1, 2, 3, 4, 5, 6]) { a b c d must } } }`);
    assert.deepEqual(data.things[0].to, [1, 2, 3, 4, 5, 6].map((id) => ({ ...whole(id), c: `c${id}`, d: `d${id}`, must: `must${id}` })));
    assert.equal(requests[1].match(/_entities\(/g).length, 4);
  });

  await t.test('and all of its answer counts as cost', async () => {
    const actual = async (id) => (await ask(`{ things(ids: [${id}]) { a to(ids: [1, 2]) { a parts { id } } } }`)).headers['apollo-cost-actual'];
    assert.equal(await actual(1), await actual(3));
  });

  await t.test('also in a deferred fragment', async () => {
    allCalls.length = 0;
    const query = '{ things(ids: [1]) { a to(ids: [1, 2]) { id ... @defer { a b } } } }';
    const { text } = await router.post({ query }, { accept: 'multipart/mixed;deferSpec=20220824' });
    assert.match(text, /"to":\[{"id":"1"},{"id":"2"}\].*{"a":"a1","b":"b1"}.*{"a":"a2","b":"b2"}/s);
    assert.deepEqual(allCalls.sort(), ['a 1', 'a 2', 'b 1', 'b 2']);
  });

  await t.test('errors come at their own paths, and a null spreads', async () => {
    const { data, errors, calls } = await ask('{ things(ids: ["bad"]) { a x: to(ids: [1, "bad"]) { a b } y: to(ids: ["bad", 1]) { a must } } }');
    assert.deepEqual(data.things, [{ a: 'abad', x: [whole(1), { a: 'abad', b: null }], y: [null, { a: 'a1', must: 'must1' }] }]);
    assert.deepEqual(errors.map(({ message, path }) => `${message} ${path}`), ['No b. things,0,x,1,b', 'No must. things,0,y,0,must']);
    assert.equal(calls.match(/a bad/g).length, 1);
  });

  await t.test('a request that fails costs only those fields, and does not go again in parts', async () => {
    const { data, errors, requests } = await ask('{ things(ids: [1]) { a to(ids: [1, 2]) { a b } } }', pass, faults.reply('<html>', 500));
    assert.deepEqual(data.things[0].to, [{ a: 'a1', b: null }, { a: null, b: null }]);
    assert.deepEqual([errors[0].extensions.code, requests.length], ['SUBREQUEST_HTTP_ERROR', 2]);
  });

  await t.test('an answer that lacks one of them does not fit', async () => {
    const { data, errors } = await ask('{ things(ids: [1]) { a to(ids: [1]) { a b } } }', pass, faults.reply({ data: { _entities: [{ id: '1' }] } }));
    assert.deepEqual([data.things[0].to, errors.map(({ path }) => String(path))], [[{ a: 'a1', b: null }], ['things,0,to,0,b']]);
  });

  await t.test('keys that do not come back are dropped from each list', async () => {
    const refuse = faults.reply({ errors: [{ message: "Field 'id' doesn't exist on type 'Thing'" }] });
    const { data, errors, requests } = await ask(MIXED, pass, refuse);
    assert.deepEqual([data, errors], [MIXED_DATA, undefined]);
    assert.doesNotMatch(requests[2], /\bid\b/);
  });
});

test('without batch_entity_fetches, the one list leaves out what all of its entities have', async (t) => {
  const { ask } = await startThings(t, { traffic_shaping: { all: { batch_entity_fetches: false } } });
  const { data, calls, requests } = await ask('{ x: things(ids: [2]) { id a } things(ids: [1]) { a b to(ids: [1, 2]) { a b c } } }');
  assert.deepEqual(data.things[0].to, [1, 2].map((id) => ({ ...whole(id), c: `c${id}` })));
  assert.deepEqual([calls, requests[1].match(/_entities\(/g).length], ['a 1, a 2, b 1, b 1, b 2, c 1, c 2', 1]);
});

test('the cache keeps and serves the fields that were missing', async (t) => {
  const rules = { Thing: { ttl: '5m', scope: 'public' } };
  const { ask } = await startThings(t, { response_cache: { enabled: true, subgraph: { all: { rules } } } });
  for (const calls of ['a 1, b 1', 'a 1']) {
    const result = await ask('{ things(ids: [1]) { a to(ids: [1]) { a b } } }');
    assert.deepEqual([result.data.things[0].to, result.calls], [[whole(1)], calls]);
  }
  assert.deepEqual((await ask('{ start { a b } }')).data, { start: whole(1) });
});
