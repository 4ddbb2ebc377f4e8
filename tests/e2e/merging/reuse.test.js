// Within one query, an entity whose fields earlier fetches have brought is not asked for again.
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
