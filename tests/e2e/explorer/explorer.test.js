// The explorer in headless Chromium. `SCREENSHOTS=FOLDER make e2e ONLY=explorer` also saves what it shows.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import test from 'node:test';
import { launchBrowser, newExplorer } from './browser.js';
import { compose, faults, ROOT, sleep, startEventSubgraph, startPuma, startRouter, startStarman, startSubgraph } from '../lib/index.js';

const DEMO = `${ROOT}/configs/demo`;
const MARKUP = '<img src=x onerror=alert(1)><b>"&amp;</b>';

async function startDemo(t) {
  const [products, inventory] = await Promise.all([startPuma(t, `${DEMO}/products/config.ru`), startStarman(t, `${DEMO}/inventory/app.psgi`)]);
  const [supergraph, config] = ['supergraph.graphql', 'router.yaml'].map((name) => readFileSync(`${DEMO}/${name}`, 'utf8'));
  return startRouter(t, { supergraph, config, args: ['--dev'], env: { PRODUCTS_PORT: products.port, INVENTORY_PORT: inventory.port } });
}

/** A graph with parallel fetches, and markup wherever a schema can hold it. */
async function startMocks(t) {
  const item = (fields) => `type Item @key(fields: "id") { id: ID!, ${fields} }`;
  const description = JSON.stringify(`${MARKUP} [link](javascript:alert(1))`);
  const definitions = {
    catalog: {
      sdl: `type Query { ${description} items(note: String): [Item!] @deprecated(reason: ${description}) } ${item('name: String')}`,
      resolvers: { Query: { items: () => ['1', '2', '1'].map((id) => ({ id, name: MARKUP })) } },
    },
    scales: { sdl: item('weight: Int'), resolvers: { Item: { weight: () => 2 } } },
    post: { sdl: item('weight: Int @external, fee: Int @requires(fields: "weight")'), resolvers: { Item: { fee: () => 20 } } },
    stock: { sdl: item('stock: Int'), resolvers: { Item: { stock: () => 5 } } },
  };
  const subgraphs = {};
  for (const [name, definition] of Object.entries(definitions)) subgraphs[name] = await startSubgraph(t, definition);
  subgraphs.news = await startEventSubgraph(t, { sdl: 'type Subscription { news: String }' });
  const supergraph = compose(subgraphs).replace('name: "stock"', `name: ${JSON.stringify(MARKUP)}`);
  const config = { headers: { all: { request: [{ propagate: { named: 'x-user' } }] } } };
  return { subgraphs, supergraph, router: await startRouter(t, { supergraph, config, args: ['--dev'] }) };
}

test('the explorer', async (t) => {
  const [browser, demo, mocks] = await Promise.all([launchBrowser(t), startDemo(t), startMocks(t)]);
  const explorer = await newExplorer(browser);
  const { page } = explorer;
  const step = (name, body) => t.test(name, async () => {
    await body();
    explorer.assertNoComplaints();
  });
  await explorer.open(demo);

  await step('it completes from the schema', async () => {
    await explorer.write(0, '');
    await page.locator('.CodeMirror').first().click();
    await page.waitForFunction((editor) => editor.CodeMirror.options.hintOptions.schema, await page.locator('.CodeMirror').first().elementHandle());
    await page.keyboard.type('{ware');
    assert((await explorer.texts('.CodeMirror-hint')).includes('warehouses'));
    await page.keyboard.press('Escape');
  });

  await step('a query from Perl to Ruby and back has its plan, its reasons and its waterfall', async () => {
    const query = 'query Stock($express: Boolean) {\n  warehouses {\n    city\n    products {\n      name\n      shippingCost(express: $express)\n    }\n  }\n}';
    await demo.data(query);
    await demo.query('mutation { changePrice(input: {upc: 9, price: 1}) { upc } }'); // its error empties the cache
    const response = await explorer.run(query, { express: true });
    assert.deepEqual([Object.keys(response), response.data.warehouses[0].products[0]], [['data'], { name: 'Coffee grinder', shippingCost: 960 }]);
    assert.deepEqual(await explorer.texts('.box.critical .subgraph'), ['inventory', 'products', 'inventory']);
    assert.deepEqual((await explorer.texts('.picture .label')).sort(), ['@requires weight', 'key upc', 'key upc']);
    assert.deepEqual(await explorer.texts('.entities'), ['–', '4 → 3', '4 → 3']);
    assert.deepEqual(await explorer.texts('.reasons:not(.cache)'), [
      'For Query.warehouses.',
      'For Product.name, Product.weight at warehouses[].products[], found by the key upc. weight is only for the @requires of fetch 3.',
      'For Product.shippingCost at warehouses[].products[], found by the key upc. shippingCost @requires weight.',
    ]);
    assert.deepEqual((await explorer.texts('.cache')).slice(0, 2), [
      'Cache: 0 hits, 1 miss. Not stored: neither a rule nor Cache-Control gives a lifetime.',
      'Cache: 0 hits, 3 misses.',
    ]);
    await explorer.screenshot('demo');
    await page.locator('.box').nth(1).click();
    assert.match((await explorer.texts('.fetch pre')).join(), /^query Stock__products__\d.*_entities.*weight/s);
  });

  await step('the history has it, and a new tab has no plan', async () => {
    await page.getByRole('button', { name: 'Show History' }).click();
    assert.deepEqual(await explorer.texts('.graphiql-history-item-label'), ['Stock']);
    await page.getByRole('button', { name: 'Hide History' }).click();
    await page.getByRole('button', { name: 'New tab' }).click();
    assert.match((await explorer.texts('.hint')).join(), /^Run an operation/);
  });

  await step('the parts of @defer are joined', async () => {
    await explorer.start('{ search(text: "iron") { ... on Product { name ... @defer { constructor: inStock } } } }');
    assert.deepEqual(await explorer.response('constructor'), { data: { search: [{ name: 'Iron teapot', constructor: 7 }] } });
    assert.match((await explorer.texts('.footnote')).join(), /The first part of the response left at/);
    assert.deepEqual(await explorer.texts('.fetch .title'), ['1products', '2inventorydeferred']);
    await explorer.screenshot('defer');
  });

  await step('a subscription shows its plan and its events, until it is stopped', async () => {
    await explorer.start('subscription { priceChanged { price inStock } }');
    await page.getByText('The subscription is open').waitFor();
    assert.deepEqual(await explorer.texts('.box code'), ['Subscription { priceChanged }', 'Product { inStock }']);
    // Nothing says when Ruby has begun to listen.
    const publishing = setInterval(() => demo.data('mutation { changePrice(input: {upc: 3, price: 5900}) { price } }').catch(() => {}), 250);
    const event = await explorer.response().finally(() => clearInterval(publishing));
    assert.deepEqual(event, { data: { priceChanged: { price: 5900, inStock: 7 } } });
    await page.getByText(/^[1-9]\d* events?$/).waitFor();
    await explorer.screenshot('subscription');
    await page.getByRole('button', { name: /^Stop query/ }).click();
    await page.getByText('The subscription has ended').waitFor();
  });

  await step('a refused operation shows its error, and the settings open', async () => {
    assert.match((await explorer.run('{ nothing }')).errors[0].message, /nothing/);
    await page.getByText('There is no plan').waitFor();
    await page.getByRole('button', { name: 'Open settings dialog' }).click();
    await page.getByText('Persist headers').waitFor();
  });

  await explorer.open(mocks.router);

  await step('the slow subgraph is named, and markup stays text', async () => {
    const { stock, post, catalog } = mocks.subgraphs;
    // It answers once all the others have, and then takes as long again as they did, twice over.
    let startedAt;
    catalog.behaveOnce(async ({ execute, send }) => {
      startedAt = Date.now();
      send(await execute());
    });
    stock.behaveOnce(async (exchange) => {
      await post.waitForRequests(1);
      await mocks.router.data('{ items { fee } }');
      await sleep(200 + 2 * (Date.now() - startedAt));
      await faults.edit((result) => ({ ...result, errors: [{ message: MARKUP, path: ['_entities', 0, MARKUP] }] }))(exchange);
    });
    const { data } = await explorer.run(`{ script: items(note: ${JSON.stringify(MARKUP)}) { name fee stock } }`, {}, { 'x-user': 'ada' });
    assert.deepEqual([data.script[0], catalog.requests[0].headers['x-user']], [{ name: MARKUP, fee: 20, stock: 5 }, 'ada']);
    assert.deepEqual(await explorer.texts('.verdict .subgraph'), [MARKUP]);
    assert.deepEqual(await explorer.texts('.fetch:has(.bar.critical) .subgraph'), ['catalog', MARKUP]);
    assert.deepEqual(await explorer.texts('.errors li'), [`${MARKUP} _entities.0.${MARKUP}`]);
    await explorer.screenshot('slow');

    await page.locator('.box').first().click();
    assert((await explorer.texts('.fetch pre')).join().includes(JSON.stringify(MARKUP)));
    await page.getByRole('button', { name: 'Show Documentation Explorer' }).click();
    await page.locator('.graphiql-doc-explorer-type-name', { hasText: 'Query' }).first().click();
    await page.locator('.graphiql-doc-explorer-field-name', { hasText: 'items' }).click();
    for (const text of await explorer.texts('.graphiql-markdown-description, .graphiql-markdown-deprecation')) assert.match(text, /^<img src=x onerror/);
    assert.equal(await page.locator('img, b:not(.subgraph), a[href^="javascript"]').count(), 0);
  });

  await step("a subscription has the editor's headers, and shows the error that ends it", async () => {
    const { news } = mocks.subgraphs;
    await explorer.start('subscription { news }', {}, { 'x-user': 'grace' });
    const [source] = await news.waitForSubscriptions(1);
    assert.equal(source.headers['x-user'], 'grace');
    await news.close();
    assert.equal((await explorer.response('Reconnect')).errors[0].extensions.code, 'SUBREQUEST_WEBSOCKET_ERROR');
    await page.getByText('The subscription has ended').waitFor();
  });

  await step('with sandbox.enabled alone it runs queries, and says what it lacks', async () => {
    await explorer.open(await startRouter(t, { supergraph: mocks.supergraph, config: { sandbox: { enabled: true } } }));
    assert.deepEqual(await explorer.run('{ __typename }'), { data: { __typename: 'Query' } });
    assert.match((await explorer.texts('.panel')).join(), /only when the router runs with --dev.*supergraph\.introspection/);
    await explorer.screenshot('sandbox');
  });
});
