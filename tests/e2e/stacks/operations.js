// Valid operations that a Perl or Ruby GraphQL library gets wrong when it is sent them as they are.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { startGraph } from '../lib/index.js';

export const SDL = readFileSync(new URL('schema.graphql', import.meta.url), 'utf8');

const IDS = [{ id: 'b' }, { id: 'f' }];
const TITLES = [{ title: 'Emma' }, {}];

// The name, who gets it wrong, the query, the right data (with `echo` parsed), and the variables as JSON text.
const ROWS = [
  ['an object that matches no selection', 'perl', '{ items { ... on Book { title } } }', { items: TITLES }],
  ['a Unicode escape', 'perl', '{ echo(text: "caf\\u00e9") }', { echo: { text: 'café' } }],
  ['a Unicode escape in a default', 'perl', 'query($t: String = "\\u00e9") { echo(text: $t) }', { echo: { text: 'é' } }],
  ['an empty object', 'perl', '{ echo(patch: {}) }', { echo: { patch: {} } }],
  ['one enum value for a list', 'perl', '{ echo(colors: RED) }', { echo: { colors: ['RED'] } }],
  ['a variable in an object', '', 'query($c: Color) { echo(patch: {color: $c}) }', { echo: { patch: { color: 'RED' } } }, '{"c":"RED"}'],
  ['an enum default', '', 'query($c: Color = GREEN) { echo(color: $c) }', { echo: { color: 'GREEN' } }],
  ['an input default in a literal', 'perl', '{ echo(patch: {page: {after: "a"}}) }', { echo: { patch: { page: { after: 'a', size: 20 } } } }],
  ['an input default in a variable', 'perl', 'query($p: [Patch]) { echo(patches: $p) }', { echo: { patches: [{ page: { size: 20 } }] } }, '{"p":[{"page":{}}]}'],
  ['an argument whose variable is absent', 'perl', 'query($t: String) { echo(text: $t, number: 1) }', { echo: { number: 1 } }],
  ['an input field whose variable is absent', 'perl', 'query($t: String) { echo(patch: {title: $t, note: "n"}) }', { echo: { patch: { note: 'n' } } }],
  ['a variable that is null', '', 'query($t: String) { echo(text: $t, patch: {title: $t}) }', { echo: { text: null, patch: { title: null } } }, '{"t":null}'],
  ['a fragment name that starts with "on"', 'perl', '{ items { __typename ...onBook } } fragment onBook on Book { id }', { items: [{ __typename: 'Book', id: 'b' }, { __typename: 'Film' }] }],
  ['a variable stricter than its argument', 'perl', 'query($n: [Int!]!) { echo(numbers: $n) }', { echo: { numbers: [1] } }, '{"n":[1]}'],

  ['a first field that is skipped', 'houtou', 'query($b: Boolean!) { nodes { __typename @include(if: $b) id } }', { nodes: IDS }, '{"b":false}'],
  ['a repeated field', 'houtou', '{ nodes { id } nodes { id ... on Book { title } } }', { nodes: [{ id: 'b', title: 'Emma' }, { id: 'f' }] }],
  ['a field on both an interface and its type', 'houtou', '{ nodes { id ... on Book { id } } }', { nodes: IDS }],
  ['an interface inside a union', 'houtou', '{ items { ... on Node { id } } }', { items: IDS }],
  ['a union inside an interface', 'houtou perl', '{ nodes { ... on Item { ... on Book { title } } } }', { nodes: TITLES }],
  ['an interface inside itself', 'houtou', '{ nodes { ...Id } again: nodes { ...Id } } fragment Id on Node { id }', { nodes: IDS, again: IDS }],

  ['a surrogate pair', 'perl ruby', '{ echo(text: "\\ud83d\\ude00") }', { echo: { text: '😀' } }],
  ['an escape with braces', 'perl ruby', '{ echo(text: "\\u{1F600}") }', { echo: { text: '😀' } }],
  ['the alias "null"', 'ruby', '{ nodes { null: id } }', { nodes: [{ null: 'b' }, { null: 'f' }] }],
  ['the variable "null"', 'ruby', 'query($null: Int) { echo(number: $null) }', { echo: { number: 1 } }, '{"null":1}'],
  ['the operation name "null"', 'ruby', 'query null { nodes { id } }', { nodes: IDS }],
  ['1.0 for an Int', 'ruby', 'query($n: Int) { echo(number: $n) }', { echo: { number: 1 } }, '{"n":1.0}'],
  ['1e2 for an Int in an object', 'ruby', 'query($p: Patch) { echo(patch: $p) }', { echo: { patch: { page: { size: 100 } } } }, '{"p":{"page":{"size":1e2}}}'],
];

async function ask(server, query, variables = '{}') {
  const response = await server.post(`{"query":${JSON.stringify(query)},"variables":${variables}}`);
  try {
    const result = response.json;
    if (result.data?.echo) result.data.echo = JSON.parse(result.data.echo);
    return result;
  } catch (error) {
    return error.message;
  }
}

/** Checks that `server`, which serves schema.graphql with `stack`, fails its rows, and that the router repairs all. */
export async function checkOperations(t, stack, server) {
  const other = { sdl: 'type Query { twice(n: Int): Int }', resolvers: { Query: { twice: (_, { n }) => 2 * n } } };
  const { router } = await startGraph(t, { [stack]: { sdl: SDL, url: server.url }, other }, { config: { include_subgraph_errors: { all: true } } });

  for (const [name, wrongOn, query, data, variables] of ROWS) {
    await t.test(name, async () => {
      assert.deepEqual(await ask(router, query, variables), { data });
      if (!wrongOn.includes(stack)) return;
      assert(!isDeepStrictEqual(await ask(server, query, variables), { data }), `${stack} now gets this right by itself`);
    });
  }

  await t.test('a variable that only another subgraph or a skipped field uses', async () => {
    const query = 'query($n: Int, $t: String) { nodes { id } twice(n: $n) echo(text: $t) @skip(if: true) }';
    assert.deepEqual(await router.data(query, { n: 2, t: 'x' }), { nodes: IDS, twice: 4 });
    if (stack === 'ruby') assert.match((await server.query('query($n: Int) { nodes { id } }')).errors[0].message, /not used/);
  });

  await t.test('one of several operations', async () => {
    const query = 'query A { twice(n: 1) } query B { nodes { id } }';
    assert.deepEqual((await router.post({ query, operationName: 'B' })).json, { data: { nodes: IDS } });
    assert((await server.post({ query: '{ nodes { id } }', operationName: 'B' })).json.errors);
  });
}
