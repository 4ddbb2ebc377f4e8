// The explorer in headless Chromium, and its streams in Firefox too. `SCREENSHOTS=FOLDER make e2e ONLY=explorer` also
// saves what it shows.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import test from 'node:test';
import { launchChromium, launchFirefox } from './browser.js';
import { LARGE_QUERY, MARKUP, startDemo, startMocks } from './graphs.js';
import { eventually, faults, ROOT, sleep, startRouter, startSubgraph } from '../lib/index.js';

const tab = ({ page }, index) => page.click(`#graphiql-session-tab-${index}`);
const boxOf = ({ page }, selector) => page.locator(selector).first().boundingBox();
const stored = ({ page }) => page.evaluate(() => JSON.stringify(globalThis.localStorage));

async function drag({ page }, { x, y, width, height }, right, down) {
  await page.mouse.move(x + width / 2, y + height / 2);
  await page.mouse.down();
  await page.mouse.move(x + width / 2 + right, y + height / 2 + down);
  await page.mouse.up();
}

async function onTheDemo(t, explorer, demo) {
  const { page } = explorer;
  const step = (...parts) => explorer.step(t, ...parts);
  const sent = [];
  page.on('request', (request) => request.method() === 'POST' && sent.push(request.postDataJSON().operationName));
  await explorer.open(demo);

  await step('it opens on a query that crosses subgraphs, with a panel of one line', async () => {
    assert.match(await explorer.read(0, 'query'), /query Products \{\s+products \{[^]*name[^]*inStock/);
    assert.deepEqual(await explorer.texts('.welcome b'), ['Products', 'Warehouses', 'Search', 'ChangePrice', 'PriceChanged']);
    await explorer.look('first', async () => assert((await boxOf(explorer, '.panel')).height < 50));
    await explorer.press();
    assert.equal((await explorer.ended()).data.products[0].inStock, 15);
    assert.deepEqual(await explorer.texts('.box .subgraph'), ['products', 'inventory']);
  });

  await step('the examples work as they are, and none runs unasked', async () => {
    for (const name of ['Search', 'PriceChanged', 'ChangePrice']) {
      await explorer.button('Examples').click();
      await page.getByRole('menuitem', { name }).click();
      await explorer.read(0, name);
      if (name !== 'Search') continue;
      await explorer.press();
      assert.deepEqual(Object.keys(await explorer.ended()), ['data']);
    }
    assert.deepEqual(sent, ['IntrospectionQuery', 'Products', 'Search']);
    await explorer.write(1, (await explorer.read(1)).replace('1', '4900'));
    await explorer.press();
    assert.equal((await explorer.ended()).data.changePrice.upc, '1');
  });

  await step('a healthy query from Perl to Ruby and back has its plan and its reasons, and no word of failure', async () => {
    const query = 'query Stock($express: Boolean) {\n  warehouses {\n    products {\n      name\n      inStock\n      shippingCost(express: $express)\n    }\n  }\n}';
    await demo.data(query);
    await demo.query('mutation { changePrice(input: {upc: 9, price: 1}) { upc } }'); // its error empties the cache
    const response = await explorer.run(query, { express: true });
    assert.deepEqual([Object.keys(response), response.data.warehouses[0].products[0]], [['data'], { name: 'Coffee grinder', inStock: 15, shippingCost: 960 }]);
    assert.deepEqual(await explorer.texts('.box.critical .subgraph'), ['inventory', 'products', 'inventory']);
    assert.deepEqual((await explorer.texts('.picture .label')).sort(), ['@requires weight', 'key upc', 'key upc']);
    assert.deepEqual(await explorer.texts('.entities'), ['–', '4 → 3', '4 → 3']);
    assert.deepEqual(await explorer.texts('.reasons'), [
      'For Query.warehouses.',
      'For Product.name, Product.weight at warehouses[].products[], found by the key upc. weight is only for the @requires of fetch 3.',
      'For Product.shippingCost at warehouses[].products[], found by the key upc. shippingCost @requires weight.',
    ]);
    assert.deepEqual((await explorer.texts('.cache')).slice(0, 2), [
      'Cache: 0 hits, 1 miss. Not stored: neither a rule nor Cache-Control gives a lifetime.',
      'Cache: 0 hits, 3 misses.',
    ]);
    await explorer.look('demo', async () => assert(await explorer.areVisible('.box')));
    await page.click('.box[aria-pressed="false"]:not(:first-of-type)');
    await page.click('.fetch summary');
    assert.match((await explorer.texts('.fetch pre')).join(), /query Stock__\w+__\d.*_entities/s);

    await explorer.run('{ products { inStock shippingCost } }');
    assert.deepEqual(await explorer.texts('.footnote'), ['Fetch 3 is a fallback for fetch 2, and was not used.']);
    assert.doesNotMatch((await explorer.texts('.panel')).join(), /rescue|fail|error/i);
  });

  await step('beside a plan, the variables, the headers and the completion list can be used', async () => {
    for (const name of ['Headers', 'Variables']) {
      await explorer.button(name).click();
      const editor = '.graphiql-editor-tool .graphiql-editor:not(.hidden)';
      await explorer.look(name.toLowerCase(), async () => assert((await boxOf(explorer, editor)).height >= 80 && await explorer.areVisible(editor)));
    }
    await explorer.look('completion', async () => {
      await page.keyboard.press('Escape');
      await page.locator('.CodeMirror').first().evaluate(({ CodeMirror }) => {
        CodeMirror.setValue(`${'\n'.repeat(30)}{ products { `);
        CodeMirror.focus();
        CodeMirror.execCommand('goDocEnd');
      });
      await page.keyboard.press('Control+Space');
      assert((await explorer.texts('.CodeMirror-hint')).includes('shippingCost'));
      const [list, panel] = [await boxOf(explorer, '.CodeMirror-hints'), await boxOf(explorer, '.panel')];
      assert(list.y + list.height > panel.y && await explorer.areVisible('.CodeMirror-hints'));
    });
    await page.keyboard.press('Escape');
  });

  await step('a subscription from Ruby shows its plan and its events, until it is stopped', async () => {
    await tab(explorer, 2);
    await explorer.press();
    await explorer.says(/^Waiting for the first event from products/);
    assert.deepEqual(await explorer.texts('.fetch .subgraph'), ['products', 'inventory', 'inventory']);
    // Nothing says when Ruby has begun to listen.
    await eventually('an event', async () => {
      await demo.data('mutation { changePrice(input: {upc: 3, price: 5900}) { price } }');
      return explorer.read(3);
    });
    assert.equal((await explorer.response()).data.priceChanged.inStock, 7);
    await explorer.look('subscription');
    await explorer.press();
    await explorer.says('The subscription has ended, because you stopped it.');
  });

  await step('headers are stored only while "Persist headers" is on', async () => {
    const persist = async (id) => {
      await page.click('[aria-label="Open settings dialog"]');
      await page.click(id);
      await page.keyboard.press('Escape');
    };
    await explorer.run('query Secret { __typename }', {}, { authorization: 'first-token' });
    await page.click('[aria-label="Show History"]');
    assert.equal((await explorer.texts('.graphiql-history-item-label'))[0], 'Secret');
    await page.locator('[aria-label="Add favorite"]').first().click();
    await eventually('the stored tab', async () => /"Secret/.test(JSON.parse(await stored(explorer))['graphiql:tabState']));
    assert.doesNotMatch(await stored(explorer), /-token/);
    await explorer.look('history');

    await persist('#enable-persist-headers');
    await explorer.run('query Kept { __typename }', {}, { authorization: 'second-token' });
    await eventually('the stored tab', async () => /Kept.*second-token/.test(JSON.parse(await stored(explorer))['graphiql:tabState']));
    await explorer.open(demo);
    assert.match(await explorer.read(2), /second-token/);
    assert.equal(await page.locator('.graphiql-tab').count(), 4);
    await persist('#disable-persist-headers');
    assert.doesNotMatch(await stored(explorer), /-token/);
  });
}

async function withStreams(t, explorer, { subgraphs: { accounts, news, stock } }, look) {
  const step = (...parts) => explorer.step(t, ...parts);

  await step('the parts of @defer are shown as they come, and joined', async () => {
    const release = stock.hold();
    await explorer.start('{ items(first: 1) { id ... @defer { constructor: stock } } }');
    assert.deepEqual(await explorer.response(), { data: { items: [{ id: '0' }] } });
    await explorer.says('Waiting for the deferred parts');
    release();
    assert.deepEqual(await explorer.ended(), { data: { items: [{ id: '0', constructor: 5 }] } });
    assert.match((await explorer.texts('.footnote')).join(), /The first part of the response left at/);
    assert.deepEqual(await explorer.texts('.fetch .title'), ['1catalog', `2${MARKUP}deferred`]);
    await look('defer');
  });

  await step('integers above 2^53 are sent and shown digit for digit', async () => {
    for (const [rest, digits] of [['', '9007199254740993'], ['items(first: 1) { id ... @defer { stock } }', '9007199254740995']]) {
      accounts.behaveOnce(faults.reply(`{"data":{"serial":${digits}}}`));
      await explorer.start(`query Serial($after: Float) { serial(after: $after) ${rest} }`, `{ "after": -${digits} }`);
      await explorer.ended();
      assert.match(await explorer.read(3), new RegExp(`"serial": ${digits}\\b`));
      assert.match(accounts.requests.at(-1).text, new RegExp(`:-${digits}\\b`));
    }
  });

  await step('each tab owns its run, and a subscription is called open only after an event', async () => {
    await explorer.start('subscription News { news }', {}, { 'x-user': 'grace' });
    const [source] = await news.waitForSubscriptions(1);
    assert.equal(source.headers['x-user'], 'grace');
    await explorer.says(/^Waiting for the first event from news/);

    await explorer.button('New tab').click();
    const release = stock.hold();
    await explorer.start('query Slow { items(first: 1) { stock } }');
    await explorer.button('New tab').click();
    release();
    source.push('one');
    await explorer.page.locator('.graphiql-tab', { hasText: /^Slow/ }).waitFor();
    assert.deepEqual([await explorer.texts('.graphiql-tab-button'), await explorer.read(3)], [['● News', 'Slow', '<untitled>'], '']);
    await explorer.says(/^Run an operation/);
    await look('tabs');

    await tab(explorer, 1);
    assert.deepEqual(await explorer.response(), { data: { items: [{ stock: 5 }] } });
    await tab(explorer, 0);
    await explorer.says('The subscription is open.');
    source.push('two');
    assert.deepEqual([await explorer.response('two'), await explorer.texts('.total')], [{ data: { news: 'two' } }, ['2 events']]);
    await explorer.page.locator('.graphiql-tab-close').first().click();
    await news.waitForSubscriptions(0);
  });

  await step('a subscription that the subgraph loses or refuses has failed', async () => {
    await explorer.start('subscription { news }');
    await news.waitForSubscriptions(1);
    news.closeConnections();
    assert.equal((await explorer.ended()).errors[0].extensions.code, 'SUBREQUEST_WEBSOCKET_ERROR');
    await explorer.says(/^The subscription has ended with an error:.*Reconnect/);
    await news.waitForSubscriptions(0);

    await explorer.start('subscription { refused }');
    await explorer.says(/^The subscription has ended with an error: Members only/);
    assert.deepEqual(await explorer.texts('.total'), ['0 events']);
    await look('refused');
  });
}

async function withTrouble(t, explorer, { router, subgraphs }) {
  const { page } = explorer;
  const { catalog, post, price, scales, stock } = subgraphs;
  const step = (...parts) => explorer.step(t, ...parts);

  await step('the slow subgraph is named, and markup stays text', async () => {
    // It answers once all the others have, and then takes as long again as they did, twice over.
    let startedAt;
    catalog.behaveOnce(async ({ execute, send }) => {
      startedAt = Date.now();
      send(await execute());
    });
    stock.behaveOnce(async ({ execute, send }) => {
      await post.waitForRequests(1);
      await router.data('{ items { fee } }');
      await sleep(50 + 2 * (Date.now() - startedAt));
      send(await execute());
    });
    const query = `{ script: items(note: ${JSON.stringify(MARKUP)}) { name fee stock } }`;
    const { data } = await explorer.run(query, {}, { 'x-user': 'ada' });
    assert.deepEqual([data.script[0], catalog.requests[0].headers['x-user']], [{ name: MARKUP, fee: 20, stock: 5 }, 'ada']);
    await explorer.says(`${MARKUP} took`);
    assert.deepEqual(await explorer.texts('.fetch:has(.bar.critical) .subgraph'), ['catalog', MARKUP]);

    stock.behaveOnce(faults.edit((result) => ({ ...result, errors: [{ message: MARKUP, path: ['_entities', 0, MARKUP] }] })));
    await explorer.run(query);
    await explorer.says(`${MARKUP} answered with errors`);
    assert.deepEqual(await explorer.texts('.errors li'), [`${MARKUP} _entities.0.${MARKUP}`]);
    await page.locator('.fetch > button').first().click();
    assert((await explorer.texts('.fetch pre')).join().includes(JSON.stringify(MARKUP)));
    await page.click('[aria-label="Show Documentation Explorer"]');
    await page.locator('.graphiql-doc-explorer-type-name', { hasText: 'Query' }).first().click();
    await explorer.button('Show Deprecated Fields').click();
    await page.locator('.graphiql-doc-explorer-field-name', { hasText: 'items' }).click();
    for (const text of await explorer.texts('.graphiql-markdown-description, .graphiql-markdown-deprecation')) assert.match(text, /^<img src=x onerror/);
    assert.equal(await page.locator('img, b:not(.subgraph), a[href^="javascript"]').count(), 0);
    await page.click('[aria-label="Hide Documentation Explorer"]');
  });

  await step('a null that breaks the schema is an error of the fetch that brought it', async () => {
    stock.behaveOnce(faults.edit(({ data }) => void (data._entities[1].shelf = null)));
    await explorer.run('{ things: items { name place: shelf tax } }');
    await explorer.says(`${MARKUP} sent a value that breaks the schema`);
    assert.deepEqual(await explorer.texts('.fetch.open .errors li'), ['Cannot return null for non-nullable field Item.shelf. things.1.place']);
    await explorer.look('null');
  });

  await step('a subgraph that is down has the headline, and blocks the fetches that need it', async () => {
    scales.behave(faults.reset);
    await explorer.run('{ items { fee insured tax } }');
    await explorer.says(/^scales failed.*1 fetch blocked.*errors in the response/);
    assert.match((await explorer.texts('.unsent')).join(), /^Blocked: fetch \d \(scales\) failed\.$/);
    await explorer.look('down', async () => assert(await explorer.areVisible('.fetch.open .errors')));
    scales.behave();
    catalog.behaveOnce(faults.reply({ data: { items: [{ id: null }] } }));
    await explorer.run('{ items { tax } }');
    assert.deepEqual(await explorer.texts('.unsent'), ['Blocked: the objects came without a key or a required field.']);
    await explorer.run('{ none { tax } }');
    assert.deepEqual(await explorer.texts('.unsent'), ['Not needed: there was no Item to look up.']);
  });

  await step('a fetch that the router itself ends is not called needless', async () => {
    catalog.behaveOnce(faults.reply('', 504));
    await explorer.run('mutation { rename(id: 1, name: "a") { id } restock }');
    assert.deepEqual(await explorer.texts('.unsent'), ['The router ended this fetch without sending it. See the response’s errors.']);
  });

  await step('retries are counted', async () => {
    price.behaveOnce(faults.reply('', 503), faults.reply('', 503));
    assert.deepEqual(Object.keys(await explorer.run('{ items { price } }')), ['data']);
    await explorer.says('2 requests · 2 retries');
    assert.match((await explorer.texts('.note.warning')).join(), /^2 retries: the bar covers all 3 attempts/);
    await explorer.look('retries');
  });

  await step('a fetch whose time grows with each entity is marked as N+1', async () => {
    subgraphs.rank.behave(async ({ request, execute, send }) => {
      await sleep(4 * request.variables.representations.length);
      send(await execute());
    });
    await eventually('a finding', async () => {
      let response;
      for (const first of [1, 4, 12]) response = await router.query(`{ items(first: ${first}) { rank } }`, undefined, { 'apollo-expose-query-plan': 'true' });
      if (!response.extensions.queryTrace.requests[1].n_plus_one) return false;
      await explorer.run('{ items(first: 12) { rank } }');
      return page.locator('.badge').count();
    });
    await explorer.says('likely N+1 in 1 fetch');
    assert.match((await explorer.texts('.note.warning')).join(), /^Likely N\+1: over \d+ requests, each Item added about/);
    assert.deepEqual(await explorer.texts('.box:has(.badge) .subgraph'), ['rank']);
    await explorer.look('n-plus-one');
    subgraphs.rank.behave();
  });

  await step('a new error takes the last plan away', async () => {
    for (const [request, message] of [[['{ me { id } }', '{'], /variables are not valid JSON/], [['{ me { id } }', {}, '[]'], /headers must be/], [['{ nothing }'], /nothing/]]) {
      await explorer.run('{ me { id } }');
      assert.match((await explorer.run(...request)).errors[0].message, message);
      await explorer.says(message);
      assert.equal(await page.locator('.box, .fetch, .total').count(), 0);
    }
    await explorer.look('error');
  });
}

async function withLargePlan(t, explorer, mocks) {
  const { page } = explorer;
  const step = (...parts) => explorer.step(t, ...parts);
  const colours = () => page.locator('.fetch .subgraph').evaluateAll((names) => Object.fromEntries(names.map((name) => [name.textContent, globalThis.getComputedStyle(name).color])));
  let firstColours;

  await step('a plan of 21 fetches opens whole, and the waterfall on its slowest bar', async () => {
    const { tax } = mocks.subgraphs;
    const startedAt = Date.now();
    tax.behaveOnce(async ({ execute, send }) => {
      await mocks.router.data(LARGE_QUERY);
      await sleep(2 * (Date.now() - startedAt));
      send(await execute());
    });
    await explorer.run(LARGE_QUERY);
    assert.equal(await page.locator('.box').count(), 21);
    assert.deepEqual(await explorer.texts(':is(.box[aria-pressed="true"], .fetch.open) .subgraph'), ['tax', 'tax']);
    await explorer.look('large', async () => assert(await explorer.areVisible('.box, .fetch.open .bar')));
    firstColours = await colours();
    assert.equal(new Set(Object.values(firstColours)).size, Object.keys(firstColours).length);
  });

  await step('the picture and the waterfall are linked, and lines can be followed', async () => {
    await page.locator('.box').nth(2).click();
    assert.deepEqual(await explorer.texts('.fetch.open.hovered .title'), ['3reviews']);
    assert(await explorer.areVisible('.fetch.open .bar'));
    assert.deepEqual(await explorer.texts('.box:not(.faded) .number'), ['1', '2', '3', '4']);
    assert.deepEqual(await explorer.texts('.edge:not(.faded) title'), [
      'Fetch 3 (reviews) waits for fetch 1 (accounts)', 'Fetch 3 (reviews) waits for fetch 2 (catalog)', 'Fetch 4 (orders) waits for fetch 3 (reviews)',
    ]);
    await explorer.button('Details').click();
    assert(!await explorer.areVisible('.box:last-of-type'));
    await page.locator('.fetch > button').last().click();
    assert.deepEqual(await explorer.texts('.fetch.open .note'), ['It waits for fetches 2, 3, 7 and 16.']);
    assert(await explorer.areVisible('.box:last-of-type[aria-pressed="true"]'));
    await explorer.look('details');
    await explorer.button('Details').click();
  });

  await step('the picture zooms, moves and fits', async () => {
    const fitted = await boxOf(explorer, '.box');
    for (let times = 0; times < 2; times++) await explorer.button('Zoom in').click();
    const zoomed = await boxOf(explorer, '.box');
    assert(zoomed.width > 1.5 * fitted.width && !await explorer.areVisible('.box'));
    await drag(explorer, { ...await boxOf(explorer, '.pane'), width: 4, height: 4 }, 60, 0);
    assert.equal(Math.round((await boxOf(explorer, '.box')).x - zoomed.x), 60);
    await explorer.button('Fit').click();
    assert(await explorer.areVisible('.box'));
    await explorer.button('Full window').click();
    await explorer.look('full', async () => assert(await explorer.areVisible('.box, .fetch > button')));
    await page.keyboard.press('Escape');
  });

  await step('the page follows a new supergraph by itself', async () => {
    const added = await startSubgraph(t, { sdl: 'type Query { brandNew: Int }', resolvers: { Query: { brandNew: () => 1 } } });
    await explorer.write(0, '{ brandNew }');
    await page.waitForSelector('.CodeMirror-lint-mark-error');
    writeFileSync(mocks.router.files.supergraph, mocks.supergraphWith({ added }));
    await page.waitForSelector('.CodeMirror-lint-mark-error', { state: 'detached' });
    assert.match((await explorer.texts('.graphiql-logo [role="status"]')).join(), /^The supergraph changed at/);
    await explorer.look('reloaded');
  });

  await step('the panes resize; their sizes and the colours are the same in a new page', async () => {
    const sizes = async () => [(await boxOf(explorer, '.panel')).height, (await boxOf(explorer, '.picture')).width].map(Math.round);
    const before = await sizes();
    await drag(explorer, await boxOf(explorer, '[aria-label="Height of the plan"]'), 0, -60);
    await drag(explorer, await boxOf(explorer, '[aria-label="Width of the picture"]'), 100, 0);
    const after = await sizes();
    assert(after[0] > before[0] + 50 && after[1] > before[1] + 90);
    await explorer.open(mocks.router);
    await explorer.run('{ items { tax } }');
    assert.deepEqual([await sizes(), await colours()], [after, { catalog: firstColours.catalog, tax: firstColours.tax }]);
    await explorer.button('Hide').click();
    assert((await boxOf(explorer, '.panel')).height < 60);
  });

  await step('subscriptions leave the browser a connection for queries', async () => {
    for (let count = 0; count < 5; count++) {
      await explorer.button('New tab').click();
      await explorer.start('subscription { news }');
    }
    await explorer.says('4 subscriptions are running');
    assert.deepEqual(await explorer.run('{ me { id } }'), { data: { me: { id: 'me' } } });
  });
}

async function withoutDev(t, explorer, { supergraph }) {
  await explorer.step(t, 'with sandbox.enabled alone it runs queries, and says what it lacks, or that the router is gone', async () => {
    const router = await startRouter(t, { supergraph, config: { sandbox: { enabled: true } } });
    await explorer.open(router);
    await explorer.read(0, '__typename');
    await explorer.press();
    assert.deepEqual(await explorer.ended(), { data: { __typename: 'Query' } });
    await explorer.says(/only when the router runs with --dev.*supergraph\.introspection/);
    await router.stop();
    await explorer.page.getByText('The router is not answering').waitFor();
    await explorer.look('sandbox');
  });

  await explorer.step(t, 'otherwise a browser is told what this is', async () => {
    await explorer.open(await startRouter(t, { supergraph }), 'h1');
    await explorer.look('homepage', async () => assert(await explorer.areVisible('h1, p, pre')));
    assert.deepEqual(await explorer.texts('h1'), ['This is a GraphQL endpoint']);
  });
}

test('examples are valid, and the first crosses subgraphs if any can', async () => {
  const source = `${ROOT}/router/features/explorer/page/examples.js`;
  const { makeExamples } = await import(source);
  const { buildSchema, getVariableValues, parse, stripIgnoredCharacters, validate } = createRequire(source)('graphql');
  const cases = [
    ['type Query { a: Int, b: Int }', { 'Query.a': [0], 'Query.b': [1] }, ['query AAndB{a b}', 'query A{a}', 'query B{b}']],
    ['type Query { a: Int, b: Int }', undefined, ['query A{a}', 'query B{b}']],
    ['type Query { guarded: Int, open: Int }', { 'Query.open': [0] }, ['query Open{open}', 'query Guarded{guarded}']],
    [
      `type Query { version: Int, users(first: Int!): Page } type Page { total: Int, nodes: [Node] } interface Node { id: ID }
       type User implements Node { id: ID, self: User, old: Int @deprecated, at(day: Int!): Int, karma: Int }`,
      { 'Query.version': [0], 'Query.users': [0], 'Page.total': [0], 'Page.nodes': [0], 'User.id': [0, 1], 'User.self': [0], 'User.old': [1], 'User.at': [1], 'User.karma': [1] },
      ['query Users{users(first:3){total nodes{__typename ...on User{id karma}}}}', 'query Version{version}'],
    ],
    [
      `type Query { loop: Query } type Mutation { deleteAll: Int, add(input: Input!): Int } enum Size { S }
       input Input { sizes: [Size!]!, more: [Input!]!, one: One!, note: String } input One @oneOf { a: Int, b: Int }`,
      undefined,
      ['query Loop{loop{loop{loop{loop{__typename}}}}}', 'mutation Add($input:Input!){add(input:$input)}'],
    ],
  ];
  for (const [sdl, owners, expected] of cases) {
    const schema = buildSchema(sdl);
    const examples = makeExamples(schema, owners);
    assert.deepEqual(examples.map(({ query }) => stripIgnoredCharacters(query)), expected);
    for (const { query, variables } of examples) {
      const document = parse(query);
      assert.deepEqual(validate(schema, document), []);
      assert.equal(getVariableValues(schema, document.definitions[0].variableDefinitions, JSON.parse(variables || '{}')).errors, undefined);
    }
  }
});

test('the explorer', async (t) => {
  const mocks = await startMocks(t);

  await t.test('in Chromium', async (t) => {
    const [chromium, demo] = await Promise.all([launchChromium(t), startDemo(t)]);
    await onTheDemo(t, chromium, demo);
    await chromium.open(mocks.router);
    await withTrouble(t, chromium, mocks);
    await withStreams(t, chromium, mocks, (name) => chromium.look(name));
    await withLargePlan(t, chromium, mocks);
    await withoutDev(t, chromium, mocks);
  });

  await t.test('in Firefox', async (t) => {
    const [firefox] = await Promise.all([launchFirefox(t), mocks.subgraphs.news.waitForSubscriptions(0)]);
    await firefox.open(mocks.router);
    await withStreams(t, firefox, mocks, () => {});
  });
});
