// The plan and the run in `extensions`, and who is served the explorer's page. explorer.test.js opens it.
import assert from 'node:assert/strict';
import test from 'node:test';
import { faults, httpRequest, runRouter, startGraph, startRouter, tempFile } from '../lib/index.js';

const EXPOSE = { 'Apollo-Expose-Query-Plan': 'true' };
const BROWSER = { accept: 'text/html,application/xhtml+xml,*/*;q=0.8' };
const QUERY = '{ items { weight fee stock } }';

const items = () => ['1', '2', '1', '3'].map((id) => ({ id }));
const GRAPH = {
  catalog: {
    sdl: 'type Query { items: [Item!], none: Item } type Mutation { add: Item } type Item @key(fields: "id") { id: ID! }',
    resolvers: { Query: { items } },
  },
  scales: { sdl: 'type Item @key(fields: "id") { id: ID!, weight: Int }', resolvers: { Item: { weight: () => 2 } } },
  post: {
    sdl: 'type Item @key(fields: "id") { id: ID!, weight: Int @external, fee: Int @requires(fields: "weight") }',
    resolvers: { Item: { fee: ({ weight }) => 10 * weight } },
  },
  stock: { sdl: 'type Mutation { count: Int } type Item @key(fields: "id") { id: ID!, stock: Int }', resolvers: { Item: { stock: () => 5 } } },
};

const critical = ({ extensions }) => extensions.queryTrace.requests.filter((request) => request.critical).map(({ subgraph }) => subgraph);
const requestsTo = ({ extensions }, name) => extensions.queryTrace.requests.filter(({ subgraph }) => subgraph === name);

test('with --dev', async (t) => {
  const config = { traffic_shaping: { subgraphs: { stock: { max_entities_per_request: 2 }, catalog: { retry: { max_attempts: 2, backoff: '1ms' } } } }, include_subgraph_errors: { subgraphs: { post: false } } };
  const { router, subgraphs, supergraph } = await startGraph(t, GRAPH, { args: ['--dev', '--workers', '1'], config });
  const traced = (query) => router.query(query, undefined, EXPOSE);
  t.beforeEach(() => Object.values(subgraphs).forEach((subgraph) => subgraph.reset()));

  await t.test('the header adds the plan and the run, and changes nothing else', async () => {
    const { extensions, ...rest } = await traced(QUERY);
    const { stdout } = await runRouter(['plan', '-s', router.files.supergraph, '--format', 'json', tempFile('query.graphql', QUERY)]);
    assert.deepEqual(extensions.queryPlan, JSON.parse(stdout));

    const [root, ...later] = extensions.queryTrace.requests;
    const { start_us, duration_us, ...facts } = later.find(({ subgraph }) => subgraph === 'scales');
    assert.deepEqual({ ...facts, critical: null }, {
      fetch: extensions.queryPlan.fetches.find(({ subgraph }) => subgraph === 'scales').id,
      subgraph: 'scales',
      critical: null,
      entities: { needed: 4, sent: 3 },
      request_bytes: subgraphs.scales.requests[0].body.length,
      response_bytes: JSON.stringify({ data: { _entities: Array(3).fill({ weight: 2, id: '1' }) } }).length,
      status: 200,
      error_count: 0,
      errors: [],
    });
    assert(!root.entities && start_us >= root.start_us + root.duration_us && start_us + duration_us <= extensions.queryTrace.duration_us);
    assert.deepEqual(requestsTo({ extensions }, 'stock').map(({ entities }) => entities), [{ needed: 3, sent: 2 }, { needed: 1, sent: 1 }]);

    assert.deepEqual(await router.query(QUERY), rest);
    assert.deepEqual(await router.query(QUERY, undefined, { 'apollo-expose-query-plan': 'false' }), rest);
  });

  await t.test('the critical path leads to whichever subgraph answered last', async () => {
    // One worker has read the other answers by the time that it has served a later request, so no clock decides.
    const afterRoundTrip = async (held, other, count) => {
      const release = held.hold();
      const response = traced(QUERY);
      await other.waitForRequests(count);
      await router.data('{ items { weight } }');
      release();
      return critical(await response);
    };
    assert.deepEqual(await afterRoundTrip(subgraphs.post, subgraphs.stock, 2), ['catalog', 'scales', 'post']);
    subgraphs.post.reset();
    assert.deepEqual(await afterRoundTrip(subgraphs.stock, subgraphs.post, 1), ['catalog', 'stock']);
  });

  await t.test('a fetch without entities, and a plan without fetches, have no requests', async () => {
    const empty = await traced('{ none { fee } }');
    assert.deepEqual([empty.extensions.queryPlan.fetches.length, critical(empty), empty.extensions.queryTrace.requests.length], [3, ['catalog'], 1]);
    const { data, extensions } = await traced('{ extensions: __typename }');
    assert.deepEqual([data, extensions.queryPlan.fetches, extensions.queryTrace.requests], [{ extensions: 'Query' }, [], []]);
  });

  await t.test('each request has its errors, as far as the config shows them', async () => {
    const errors = Array(12).fill({ message: 'Too "heavy"\n', path: ['_entities', 0, 'weight'] });
    const outcome = async (name, behaviour) => {
      subgraphs[name].behaveOnce(behaviour);
      const [{ status, error_count, errors }] = requestsTo(await traced(QUERY), name);
      return [status, error_count, errors];
    };
    assert.deepEqual(await outcome('scales', faults.reply({ errors })), [200, 12, errors.slice(0, 10)]);
    assert.deepEqual(await outcome('post', faults.reply({ errors: [{ message: 'Secret' }] })), [200, 1, [{ message: 'Subgraph errors redacted' }]]);
    assert.deepEqual(await outcome('scales', faults.reply('<html>', 502)), [502, 1, [{ message: 'The answer is not a GraphQL response.' }]]);
    assert.deepEqual(await outcome('post', faults.truncate), [undefined, 1, [{ message: 'No answer came.' }]]);
  });

  await t.test('a request says how often it was retried, and whether it failed in the end', async () => {
    const outcome = async (...behaviours) => {
      subgraphs.catalog.behaveOnce(...behaviours);
      const [{ retries, failed }] = requestsTo(await traced(QUERY), 'catalog');
      return [retries, failed];
    };
    assert.deepEqual(await outcome(faults.reply('', 503)), [1, undefined]);
    assert.deepEqual(await outcome(faults.reply('', 503), faults.reply('', 503)), [1, true]);
    assert.deepEqual(await outcome(faults.reply({ errors: [{ message: 'No' }] })), [undefined, undefined]);
  });

  await t.test('a fetch that had something to ask, but was not sent, is listed', async () => {
    subgraphs.catalog.behaveOnce(faults.reply('', 504));
    const { errors, extensions } = await traced('mutation { add { id } count }');
    assert.deepEqual([errors.at(-1).extensions.code, extensions.queryTrace.withheld], ['MUTATION_NOT_RUN', [{ fetch: 2, entities: 0, reused_entities: 0 }]]);
    assert.equal((await traced('{ none { fee } }')).extensions.queryTrace.withheld, undefined);
  });

  await t.test('the page is told which subgraphs have each field, but only with introspection', async () => {
    const ask = (client) => client.query('{ __typename }', undefined, { 'apollo-expose-query-plan': 'subgraphs' });
    const { names, fields } = (await ask(router)).extensions.subgraphs;
    assert.deepEqual(fields['Item.weight'].map((index) => names[index]), ['post', 'scales']);
    assert.deepEqual(Object.keys(fields).sort(), ['Item.fee', 'Item.id', 'Item.stock', 'Item.weight', 'Mutation.add', 'Mutation.count', 'Query.items', 'Query.none']);
    const other = await startRouter(t, { supergraph, config: { plugins: { 'experimental.expose_query_plan': true } } });
    assert.deepEqual(await ask(other), { data: { __typename: 'Query' } });
  });

  await t.test('a deferred response has them on its last part', async () => {
    const accept = 'multipart/mixed;deferSpec=20220824';
    const { text } = await router.post({ query: '{ items { id ... @defer { weight } } }' }, { ...EXPOSE, accept });
    const parts = text.match(/^\{.*/gm).map((line) => JSON.parse(line));
    assert.deepEqual(parts.map(({ hasNext, extensions }) => [hasNext, Boolean(extensions)]), [[true, false], [false, true]]);
    const { queryPlan, queryTrace } = parts[1].extensions;
    assert.deepEqual(queryPlan.fetches.map(({ deferred }) => deferred), [undefined, true]);
    assert(queryTrace.first_part_us >= queryTrace.requests[0].duration_us && queryTrace.first_part_us <= queryTrace.duration_us);
  });

  await t.test("the router's other extensions remain", async () => {
    const guarded = `extend schema @link(url: "https://specs.apollo.dev/federation/v2.9", import: ["@authenticated"])
      type Query { open: Int, secret: Int @authenticated }`;
    const config = { authorization: { directives: { errors: { response: 'extensions' } } } };
    const other = await startGraph(t, { guarded: { sdl: guarded } }, { args: ['--dev'], config });
    const { extensions } = await other.router.query('{ open secret }', undefined, EXPOSE);
    assert.deepEqual(Object.keys(extensions), ['queryPlan', 'queryTrace', 'authorizationErrors']);
  });

  await t.test('a dry run gives the plan and asks no subgraph', async () => {
    const response = await router.query('mutation { add { stock } }', undefined, { 'apollo-expose-query-plan': 'dry-run' });
    assert.deepEqual([Object.keys(response), Object.keys(response.extensions)], [['extensions'], ['queryPlan']]);
    assert.deepEqual(response.extensions.queryPlan.fetches.map(({ subgraph }) => subgraph), ['catalog', 'stock']);
    assert.deepEqual(subgraphs.catalog.requests, []);
  });

  await t.test('a browser gets a page under a strict policy, and other clients do not', async () => {
    const pages = await Promise.all(['/', '/graphql?from=link'].map((target) => router.get(target, BROWSER)));
    const nonces = pages.map(({ status, headers, text }) => {
      const [, nonce] = headers['content-security-policy'].match(/^default-src 'none'; script-src 'nonce-(\w{32})'; .*frame-ancestors 'none'$/);
      assert.deepEqual([status, headers['content-type'], text.includes(`nonce="${nonce}"`)], [200, 'text/html; charset=utf-8', true]);
      return nonce;
    });
    assert.notEqual(nonces[0], nonces[1]);

    // Only the release build ever has the bundle.
    const script = await router.get('/graphql?explorer=script');
    if (pages[0].text.includes('?explorer=script')) assert.match(script.text, /explorer=status/);
    else assert.deepEqual([script.status, pages[0].text.includes('<pre>make explorer</pre>')], [404, true]);

    const preflight = { ...BROWSER, 'apollo-require-preflight': '1' };
    assert.deepEqual((await router.get('/graphql?query=%7B__typename%7D', preflight)).json, { data: { __typename: 'Query' } });
    assert.deepEqual((await router.post({ query: '{ __typename }' }, BROWSER)).json, { data: { __typename: 'Query' } });
    for (const accept of ['*/*', 'text/html;q=0, */*', 'application/json, text/html;q=0.9']) assert.equal((await router.get('/graphql', { accept })).status, 400);
    assert.equal((await router.exchange(httpRequest('GET', '/elsewhere', BROWSER))).status, 404);
  });

  await t.test('without it, there is no plan, and a browser gets a short page unless the config says otherwise', async (t) => {
    const configs = [undefined, { sandbox: { enabled: true } }, { homepage: { enabled: false } }];
    const routers = await Promise.all(configs.map((config) => startRouter(t, { supergraph, config })));
    for (const other of routers) {
      for (const value of ['true', 'dry-run']) {
        assert.deepEqual(await other.query('{ none { id } }', undefined, { 'apollo-expose-query-plan': value }), { data: { none: null } });
      }
    }
    assert.match((await routers[1].get('/', BROWSER)).text, /<title>Explorer/);

    const [plain, , silent] = routers;
    const { text: homepage } = await plain.get('/', BROWSER);
    assert.match(homepage, /<h1>This is a GraphQL endpoint.*--dev/s);
    assert.doesNotMatch(homepage, /<script|https?:/);
    for (const target of ['/graphql', '/?next=%3Cb%3E']) {
      const { status, headers, text } = await plain.get(target, BROWSER);
      assert.deepEqual([status, headers['content-type'], headers['cache-control'], text], [200, 'text/html; charset=utf-8', 'no-store', homepage]);
      assert.match(headers['content-security-policy'], /^default-src 'none'/);
      assert.match(String(headers.vary), /\baccept\b/);
    }
    const refused = [
      plain.get('/graphql?query=%7B__typename%7D', BROWSER),
      plain.post({ query: '{ __typename }' }, { ...BROWSER, 'content-type': 'text/plain' }),
      plain.get('/graphql', { accept: '*/*' }),
      ...['script', 'style', 'status'].map((part) => plain.get(`/graphql?explorer=${part}`, BROWSER)),
      silent.get('/graphql', BROWSER),
    ];
    for (const { json } of await Promise.all(refused)) assert.equal(json.errors[0].extensions.code, 'CSRF_ERROR');
  });
});
