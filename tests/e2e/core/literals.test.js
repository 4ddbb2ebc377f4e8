// Operations that differ only in literals share a program, and a client cannot tell. SEED replays a failure.
import assert from 'node:assert/strict';
import test from 'node:test';
import { GraphQLError, buildSchema, execute, parse, validate } from 'graphql';
import { postRequest, startGraph } from '../lib/index.js';
import { reconfigure } from '../limits/tools.js';
import { PROMETHEUS, scrape } from '../telemetry/metrics.js';

const INPUTS = `
  scalar Json
  enum Heat { LOW HIGH }
  input Span { from: Int! to: Int = 9 }
  input Order { dish: String heat: [Heat!] span: Span more: [Order!] note: Json }`;
const ARGUMENTS = {
  int: 'Int', float: 'Float', text: 'String', flag: 'Boolean', id: 'ID', heat: 'Heat', json: 'Json',
  ints: '[Int!]', grid: '[[Int]]', span: 'Span', order: 'Order', usual: 'Int! = 3',
};
const ECHO = `(${Object.entries(ARGUMENTS).map(([name, type]) => `${name}: ${type}`).join(' ')}): String`;
const FRONT = `type Query { echo${ECHO} item(id: ID!): Item }`;

const sorted = (_, value) => (value && typeof value === 'object' && !Array.isArray(value) ? Object.fromEntries(Object.keys(value).sort().map((key) => [key, value[key]])) : value);
const echo = (args) => JSON.stringify(args, sorted);
const GRAPH = {
  front: {
    sdl: `${INPUTS} ${FRONT} type Item @key(fields: "id") { id: ID! price(unit: String): String }`,
    resolvers: { Query: { echo: (_, args) => echo(args), item: (_, { id }) => ({ id }) }, Item: { price: (_, { unit }) => `1 ${unit}` } },
  },
  back: {
    sdl: `${INPUTS} type Item @key(fields: "id") { id: ID! echo${ECHO}
      price(unit: String): String @external label: String @requires(fields: "price(unit: \\"kg\\")") }`,
    resolvers: { Item: { echo: (_, args) => echo(args), label: ({ price }) => price } },
  },
};
const WHOLE = buildSchema(`${INPUTS} ${FRONT} type Item { id: ID! echo${ECHO} }`);
const ROOT = { echo, item: ({ id }) => ({ id, echo }) };

const METERED = { telemetry: { exporters: PROMETHEUS }, supergraph: { introspection: true } };
const start = (t, config) => startGraph(t, GRAPH, { workers: 1, config: { ...METERED, ...config } });

async function work(router) {
  const metrics = await scrape(router);
  return {
    parsed: metrics.get('router_query_parsing_duration_seconds_count') ?? 0,
    planned: metrics.get('apollo_router_query_planning_plan_duration_count') ?? 0,
  };
}

const textsSeenBy = (subgraph) => [...new Set(subgraph.requests.map(({ query }) => query))];

test('texts that differ only in literals are parsed and planned once, and subgraphs see one text', async (t) => {
  const { router, subgraphs } = await start(t);
  for (let i = 0; i < 12; i++) {
    const args = { int: i % 3, float: i + 0.5, text: `"é\n${i}`, flag: i % 2 === 0, ints: Array(i).fill(i) };
    const spelled = Object.entries(args).map(([name, value]) => `${name}: ${JSON.stringify(value)}`).join(', ');
    const heat = i % 2 ? 'LOW' : 'HIGH';
    // Three times, since a text that repeats is found in another way.
    for (let repeat = 0; repeat < 3; repeat++) {
      assert.deepEqual(await router.data(`query($t: String) { # a "comment" (a: 1)
        a: item(id: ${i % 2 ? i : `"${i}"`}) { id echo(${spelled}, heat: ${heat}) }
        b: item(id: 99) { echo(order: { dish: $t, span: { from: ${i} } }) } }`, { t: 'x', 0: 'not a literal' }), {
        a: { id: `${i}`, echo: echo({ ...args, heat, usual: 3 }) },
        b: { echo: echo({ order: { dish: 'x', span: { from: i, to: 9 } }, usual: 3 }) },
      });
    }
  }
  assert.deepEqual(await work(router), { parsed: 1, planned: 1 });
  assert.deepEqual([textsSeenBy(subgraphs.front).length, textsSeenBy(subgraphs.back).length], [1, 1]);

  await t.test('also after a reload', async () => {
    await router.data('{ echo(int: 1) }');
    await reconfigure(router, { ...METERED, limits: { max_depth: 50 } });
    const before = await work(router);
    assert.deepEqual(await router.data('{ echo(int: 2) }'), { echo: echo({ int: 2, usual: 3 }) });
    assert.deepEqual(await work(router), before);
  });
});

test('what depends on literals still does', async (t) => {
  const limits = { parser_max_tokens: 60, parser_max_recursion: 8 };
  const { router, subgraphs } = await start(t, { limits, headers: { all: { request: [{ insert: { name: 'x-query', path: '.query' } }] } } });
  const messageOf = async (query) => (await router.query(query)).errors?.[0].message ?? 'none';

  await t.test('fields conflict unless their literals are equal, however those are spelled', async () => {
    for (const [a, b, conflicts] of [['"a"', '"\\u0061"', false], ['"a"', '"b"', true], ['"a"', '"a"', false], ['"c"', '"d"', true], ['"b"', '"\\u0062"', false]]) {
      assert.match(await messageOf(`{ echo(text: ${a}) echo(text: ${b}) }`), conflicts ? /differing arguments/ : /none/, `${a} and ${b}`);
    }
  });

  await t.test('equal selections of one entity are fetched once', async () => {
    for (const [a, b, entities] of [[1, 2, 2], [3, 3, 1], [4, 5, 2]]) {
      const data = await router.data(`{ a: item(id: 1) { echo(int: ${a}) } b: item(id: 1) { other: echo(int: ${b}) } }`);
      assert.deepEqual([data.a.echo, data.b.other], [a, b].map((int) => echo({ int, usual: 3 })));
      assert.equal(subgraphs.back.requests.at(-1).text.split('"Item"').length - 1, entities);
    }
  });

  await t.test('a field that is also required with those arguments is fetched once', async () => {
    for (const [unit, count] of [['g', 2], ['kg', 1]]) {
      assert.deepEqual(await router.data(`{ item(id: 1) { price(unit: "${unit}") label } }`), { item: { price: `1 ${unit}`, label: '1 kg' } });
      assert.equal(subgraphs.front.requests.at(-1).query.split('price(').length - 1, count);
    }
  });

  await t.test('introspection', async () => {
    for (const name of ['Item', 'Heat', 'Item']) assert.deepEqual(await router.data(`{ __type(name: "${name}") { name } }`), { __type: { name } });
  });

  await t.test('a number for a custom scalar reaches the subgraph as it was written', async () => {
    for (const literal of ['"a"', '1.50', '9007199254740993', '7', 'RED']) {
      await router.data(`{ echo(json: ${literal}) }`);
      assert.equal(subgraphs.front.requests.at(-1).query.includes(`json:${literal}`), literal !== '"a"');
    }
  });

  await t.test('limits count what is within a literal', async () => {
    await router.data('{ echo(json: []) }');
    assert.match(await messageOf(`{ echo(json: [${'"a" '.repeat(51)}]) }`), /none/);
    assert.match(await messageOf(`{ echo(json: [${'"a" '.repeat(52)}]) }`), /more than 60 tokens/);
    assert.match(await messageOf(`{ echo(json: ${'['.repeat(7)}${']'.repeat(7)}) }`), /none/);
    assert.match(await messageOf(`{ echo(json: ${'['.repeat(8)}${']'.repeat(8)}) }`), /more than 8 levels/);
  });

  await t.test('and what stays in the text together with what is lifted', async () => {
    const query = (staying, lifted) => `query($v: Int) { echo(json: [$v, [${'1 '.repeat(staying)}]], ints: [${'1 '.repeat(lifted)}]) }`;
    for (const counts of [[0, 0], [20, 0], [0, 20]]) assert.match(await messageOf(query(...counts)), /none/);
    assert.match(await messageOf(query(20, 20)), /more than 60 tokens/);
  });

  await t.test("a header rule reads the client's own text", async () => {
    for (const query of [1, 2, 2, 2].map((int) => `{ echo(int: ${int}) }`)) {
      await router.data(query);
      assert.equal(subgraphs.front.requests.at(-1).headers['x-query'], query);
    }
  });
});

test("the cost, the plan and header rules show each request's own values", async (t) => {
  const sdl = `extend schema @link(url: "https://specs.apollo.dev/federation/v2.9", import: ["@listSize"])
    input Filter { tags: [String] } type Row { id: ID }
    type Query { rows(first: Int, filters: [Filter]): [Row] @listSize(slicingArguments: ["first"]) }`;
  const { router, subgraphs } = await startGraph(t, { rows: { sdl, resolvers: { Query: { rows: () => [] } } } }, {
    workers: 1,
    config: {
      ...METERED,
      demand_control: { enabled: true, mode: 'enforce', response_headers: true, strategy: { static_estimated: { list_size: 1, max: 100 } } },
      headers: { all: { request: [{ insert: { name: 'x-tag', path: '.variables.f.tags.1' } }, { insert: { name: 'x-note', path: '.variables.note' } }] } },
      plugins: { 'experimental.expose_query_plan': true },
    },
  });
  for (const [first, filters] of [[5, 1], [7, 3], [7, 3], [7, 3], [200, 0], [2, 2]]) {
    const query = `query($f: Filter) { rows(first: ${first}, filters: [${'{} '.repeat(filters)}]) { id } none: rows(first: 0, filters: [$f]) { id } }`;
    const response = await router.post({ query, variables: { f: { tags: ['a', 'b'] }, note: 'a "b"' } }, { 'apollo-expose-query-plan': 'true' });
    assert.equal(Number(response.headers['apollo-cost-estimate']), first + filters + 1);
    if (first > 100) continue;
    assert.match(JSON.stringify(response.json.extensions.queryPlan), new RegExp(`"first":"${first}"`));
    const { headers } = subgraphs.rows.requests.at(-1);
    assert.deepEqual([headers['x-tag'], headers['x-note']], ['b', 'a "b"']);
  }
  assert.deepEqual(await work(router), { parsed: 1, planned: 1 });
});

/** Gives a function that picks an item of a list. */
function picker(seed) {
  return (items) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return items[Math.floor((seed / 2 ** 32) * items.length)];
  };
}

const FITTING = {
  int: ['1', '2', '-7', '2147483647', 'null'],
  float: ['1', '1.50', '-2e3', 'null'],
  text: ['"a"', '"\\u0061"', '""', '"(b: \\"1\\") # $v"', '"""\n  a\n  "b" \\""" \n"""', '"😀"'],
  flag: ['true', 'false', 'null'],
  id: ['1', '"1"', '"x"'],
  heat: ['LOW', 'HIGH'],
  json: ['"a"', '7', 'RED', '{a: [1, "b"]}', '{a: 1.50}', 'true'],
  ints: ['1', '[1]', '[]', '[1, # ]\n 2]'],
  grid: ['1', '[1]', '[[1, null], null]'],
  span: ['{from: 1}', '{from: 1, to: 2}', '{to: 2, from: 1}', '{from: 1, to: null}'],
  order: ['{}', '{heat: LOW}', '{more: {span: {from: 0}}}', '{note: 1.50, dish: "a"}'],
  usual: ['1', '2'],
};
const HOSTILE = [
  ...Object.values(FITTING).flat(), '2147483648', '1.', '01', '1a', '1-2', '"\\q"', '"a\nb"', '"a', '"a""b"', '\x01', '$v', '$w', '[', '{from:}',
  '{from: 1, from: 1}', '[1]]', '1) x: echo(int: 1', '', 'true false', '...',
];

/** An operation with «argument» where a literal for it goes. */
function skeletonFrom(pick) {
  const name = () => pick(Object.keys(ARGUMENTS));
  const argument = () => pick([(n) => `${n}: «${n}»`, (n) => `${n}:«${n}»`, () => 'ints: [$v, «usual»]', () => 'order: {span: {from: $v, to: «int»}, note: «json»}'])(name());
  const condition = () => pick(['', '', '', ' @skip(if: «flag»)', ' @include(if: $show)']);
  const fields = () => {
    const field = `${pick(['a', 'b', 'c', 'd', 'e', 'f'])}: echo(${argument()})`;
    return pick([`${field}${condition()}`, `${field} ${field}`, `${field} g: echo(${argument()})`]);
  };
  return `fragment F on Item { ${fields()} }
    query Q($v: Int!, $show: Boolean = true) { v: echo(int: $v) @include(if: $show) x: item(id: «id») { id ...F } ${fields()} y: item(id: 1) { ${fields()} } }`;
}

function reference(text, variableValues) {
  try {
    const document = parse(text);
    const result = validate(WHOLE, document).length > 0 ? {} : execute({ schema: WHOLE, document, rootValue: ROOT, variableValues });
    return result.data && JSON.parse(JSON.stringify(result.data));
  } catch (error) {
    if (error instanceof GraphQLError) return undefined;
    throw error;
  }
}

test('random literals give the data of graphql-js, and the errors of a text that is new in every way', async (t) => {
  const seed = Number(process.env.SEED ?? 17);
  const pick = picker(seed);
  const { router } = await start(t);
  const connection = await router.connect();
  const ask = async (query, variables) => (await connection.exchange(postRequest({ query, variables }))).json;
  const counts = { valid: 0, refused: 0 };
  for (let i = 0; i < 25; i++) {
    const skeleton = skeletonFrom(pick);
    for (let j = 0; j < 25; j++) {
      const favourites = {};
      const literal = (_, name) => (pick([...Array(30).fill(false), true]) ? pick(HOSTILE)
        : pick([true, true, true, false]) ? (favourites[name] ??= pick(FITTING[name])) : pick(FITTING[name]));
      const text = skeleton.replace(/«(\w+)»/g, literal);
      const variables = pick([{ v: 1 }, { v: 1 }, { v: 2, show: false }, { v: 3, show: true }, { v: 'wrong' }]);
      const response = await ask(text, variables);
      const about = `SEED=${seed}: ${JSON.stringify({ text, variables, response })}`;
      assert.deepEqual(response.data, reference(text, variables), about);
      // Blanks at the end make a skeleton of its own, and move no location but that of the end.
      const fresh = response.errors && !/EOF|Unterminated/.test(response.errors[0].message);
      if (fresh) assert.deepEqual(response, await ask(text + ' '.repeat(j + 1), variables), about);
      counts[response.data ? 'valid' : 'refused']++;
    }
  }
  assert.ok(counts.valid > 100 && counts.refused > 100, JSON.stringify(counts));
});

test('variables are checked in place, however their keys are spelled', async (t) => {
  const { router } = await start(t);
  const query = JSON.stringify('query($o: Order) { echo(order: $o) }');
  const ask = async (order) => (await router.exchange(postRequest(`{"query":${query},"variables":{"o":${order}}}`))).json;
  for (const span of ['{"to":1,"to":2}', '{"to":1,"t\\u006f":2}', '{ "from" : 1 , "from":1}']) {
    assert.match((await ask(`{"more":[{"span":${span}}]}`)).errors[0].message, /Duplicate key/, span);
  }
  assert.deepEqual(await ask('{ "h\\u0065at" : "L\\u004fW" , "more":{"span":{ "fr\\u006fm": -0.0e3 }}, "note": { "a b" : [ " " ] } }'), {
    data: { echo: echo({ order: { heat: ['LOW'], more: [{ span: { from: 0, to: 9 } }], note: { 'a b': [' '] } }, usual: 3 }) },
  });
});

test('a flood of one-off texts leaves the programs in use', async (t) => {
  const { router } = await start(t, { supergraph: { query_planning: { cache: { in_memory: { max_size: '256KiB' } } } } });
  const connection = await router.connect();
  async function send(prefix, count) {
    for (let i = 0; i < count; i++) {
      assert.deepEqual((await connection.exchange(postRequest({ query: `{ ${prefix}${i}: __typename }` }))).json, { data: { [prefix + i]: 'Query' } });
    }
  }
  await send('used', 20);
  await send('used', 20);
  await send('flood', 500);
  assert.ok((await scrape(router)).get('apollo_router_cache_size', { kind: 'operation' }) < 250);
  await send('used', 20);
  assert.deepEqual(await work(router), { parsed: 520, planned: 520 });
});

test('the default cache has room for 2,000 operations of 300 fields', async (t) => {
  const names = (prefix) => Array.from({ length: 15 }, (_, i) => `${prefix}Field${i}`);
  const each = (write) => Array.from({ length: 10 }, (_, i) => write(i)).join(' ');
  const types = (prefix) => each((i) => `type T${i} @key(fields: "id") { id: ID! ${names(prefix).map((name) => `${name}: String`).join(' ')} }`);
  const graph = { a: { sdl: `type Query { ${each((i) => `t${i}: T${i}`)} } ${types('a')}` }, b: { sdl: types('b') } };
  const { router } = await startGraph(t, graph, { workers: 1, config: { ...METERED, limits: { max_memory: '1GiB' } } });
  await router.data(`{ ${each((i) => `t${i} { ${[...names('a'), ...names('b')].join(' ')} }`)} }`);
  const metrics = await scrape(router);
  const [operation, program] = ['operation', 'query planner'].map((kind) => metrics.get('router_cache_bytes', { kind }));
  assert.ok(operation < 12_000, `${operation}`);
  assert.ok(2000 * (operation + program) < Number(router.log.match(/"cache_bytes":(\d+)/)[1]), `${program}`);
});
