// Once a mutation has been answered, no query sees an older value, on any of the workers.
import assert from 'node:assert/strict';
import test from 'node:test';
import { faults } from '../lib/index.js';
import { delayed, PUBLIC, startCatalog } from './catalog.js';

const rules = { Query: PUBLIC, Product: PUBLIC, Media: PUBLIC, 'Mutation.load': { evicts: ['Product'] } };

/** The name of product 1, from each place that may hold it. */
const HOLDERS = {
  '{ product(id: 1) { name } }': ({ product }) => product.name,
  '{ featured(id: 1) { name } }': ({ featured }) => featured.name,
  '{ featured(id: 1) { label } }': ({ featured }) => featured.label,
  '{ product(id: 1) { label } }': ({ product }) => product.label,
  '{ featured(id: 2) { twin { name } } }': ({ featured }) => featured.twin.name,
  '{ products { name } }': ({ products }) => products[0].name,
  '{ shelf { edges { node { name } } } }': ({ shelf }) => shelf.edges[0].node.name,
  '{ search { ... on Product { name } } }': ({ search }) => search.name,
};
const BYSTANDER = '{ product(id: 3) { name label } }';

test('writes are seen', async (t) => {
  const { router, products, stock, cost } = await startCatalog(t, { rules, traffic_shaping: { all: { deduplicate_query: true } } });
  let version = 0;
  async function check(mutation, { isWhole = false, fault } = {}) {
    const name = `version ${++version}`;
    for (const query of [...Object.keys(HOLDERS), BYSTANDER]) {
      await cost(query);
      assert.equal(await cost(query), 0, query);
    }
    if (fault) products.behaveOnce(fault);
    await router.query(`mutation($name: String!) { ${mutation} }`, { name });
    for (const [query, read] of Object.entries(HOLDERS)) assert.equal(read(await router.data(query)), name, query);
    assert.equal(await cost(BYSTANDER), isWhole ? 2 : 0);
  }

  await t.test('with the key', () => check('rename(id: 1, name: $name) { id }'));
  await t.test('without the key', () => check('rename(id: 1, name: $name) { name }'));
  await t.test('with the key\'s name on another field', () => check('rename(id: 1, name: $name) { id: name }'));
  await t.test('with a field from another subgraph', () => check('rename(id: 1, name: $name) { name count }'));
  await t.test('within a payload', () => check('renameIn(id: 1, name: $name) { product { __typename } }'));
  await t.test('within a union', () => check('renameAny(id: 1, name: $name) { __typename }'));
  await t.test('from a payload whose entity is not selected', () => check('renameIn(id: 1, name: $name) { ok }', { isWhole: true }));
  await t.test('by evicts', () => check('load(name: $name)', { isWhole: true }));
  for (const [name, fault] of Object.entries({
    'a null': faults.edit(() => ({ data: { rename: null } })),
    'an error': faults.edit(() => ({ data: null, errors: [{ message: 'after the commit' }] })),
    'a broken answer': faults.truncate,
  })) await t.test(`after ${name}`, () => check('rename(id: 1, name: $name) { name }', { isWhole: true, fault }));

  await t.test('lists and nulls are refreshed', async () => {
    const query = '{ products { id } shelf { edges { node { id } } } product(id: 7) { name } featured(id: 7) { name } }';
    await router.data(query);
    await router.data('mutation { add(id: 7) { name } }');
    const data = await router.data(query);
    assert.deepEqual([data.products.at(-1), data.shelf.edges.at(-1).node, data.product, data.featured], [{ id: '7' }, { id: '7' }, { name: 'new' }, { name: 'new' }]);
  });

  await t.test('in a long list that has been served again and again', async () => {
    const ids = Array.from({ length: 20 }, (_, id) => id);
    const read = async () => (await router.data('query($ids: [ID!]!) { picks(ids: $ids) { name } }', { ids })).picks.map(({ name }) => name);
    const first = await read();
    for (let i = 0; i < 8; i++) assert.deepEqual(await read(), first);
    await router.data('mutation { rename(id: 3, name: "long") { name } }');
    assert.deepEqual(await read(), first.map((name, id) => (id === 3 ? 'long' : name)));
  });

  await t.test('a type without keys goes whole', async () => {
    await router.data('{ settings { theme } }');
    await router.data('mutation { setTheme(theme: "dark") { theme } }');
    assert.deepEqual(await router.data('{ settings { theme } }'), { settings: { theme: 'dark' } });
  });

  await t.test('an entity is the same one behind an @interfaceObject', async () => {
    const likes = async () => (await router.data('{ book { likes } }')).book.likes;
    assert.equal(await likes(), 0);
    await router.data('mutation { touchBook { __typename } }');
    assert.equal(await likes(), 1);
    await router.data('mutation { like(id: "b") { likes } }');
    assert.equal(await likes(), 2);
    assert.equal(await cost('{ book { likes } }'), 0);
  });

  await t.test('fetches below a mutation do not read the cache', async () => {
    await router.data('{ product(id: 2) { label } }');
    const count = stock.requests.length;
    assert.deepEqual(await router.data('mutation { rename(id: 2, name: "two") { label } }'), { rename: { label: 'two' } });
    assert.equal(stock.requests.length, count + 1);
  });

  await t.test('a fetch that was under way is neither stored nor waited for', async () => {
    const query = '{ product(id: 2) { name weight } }';
    const slow = delayed();
    products.behaveOnce(slow.behaviour);
    const early = router.data(query);
    await slow.arrived;
    await router.data('mutation { rename(id: 2, name: "later") { name } }');
    assert.equal((await router.data(query)).product.name, 'later');
    slow.release();
    assert.equal((await early).product.name, 'two');
    assert.equal((await router.data(query)).product.name, 'later');
  });

  await t.test('a mutation that may still be running keeps its types out', async () => {
    products.behaveOnce(faults.reply('<html>', 504));
    await router.query('mutation { rename(id: 1, name: "late") { name } }');
    assert.deepEqual([await cost(BYSTANDER), await cost(BYSTANDER)], [2, 2]);
  });
});
