// Conditions, and the rules that take the place of scripts.
import assert from 'node:assert/strict';
import test from 'node:test';
import { authentication, bearer, createKey, keySetFile, now } from '../auth/tokens.js';
import { Socket } from '../inbound/socket.js';
import { faults, runRouter, SHOP, startEventSubgraph, startRouter, startShop, startSubgraph } from '../lib/index.js';
import { allParts } from '../lib/parts.js';
import { hangUp, replace } from '../process/versions.js';
import { lastCode, subscribe } from '../subscriptions/client.js';
import { post, posted, POSTED, POSTS, startPosts, USERS } from '../subscriptions/graph.js';

const ME = '{ me { name } }';
const BOTH = '{ me { name } reviews { id } }';
const header = (name, more) => ({ request_header: name, ...more });
const isSet = (name) => ({ eq: [header(name), '1'] });
const codeOf = ({ json }) => json.errors?.[0].extensions.code;
const extending = (extensions) => faults.edit((result) => ({ ...result, extensions }));

test('conditions', async (t) => {
  const key = createKey('HS256');
  const A = header('a');
  // Each has a request for which it holds, and then those for which it does not.
  const cases = [
    [{ eq: [A, 'x'] }, { a: 'x' }, { a: 'X' }, {}],
    [{ eq: [A, 1] }, { a: '1' }, { a: '01' }],
    [{ eq: [header('a', { default: 'x' }), { static: 'x' }] }, {}, { a: 'y' }],
    [{ eq: [A, { env: 'WANTED' }] }, { a: 'yes' }, { a: 'no' }],
    [{ gt: [A, 9] }, { a: '10' }, { a: '9' }, { a: 'x' }, { a: 'inf' }, {}],
    [{ lt: [A, 'b'] }, { a: 'a' }, { a: 'c' }, { a: '1' }],
    [{ not: { any: [{ exists: A }, { exists: header('b') }, false] } }, {}, { a: '' }, { b: '1' }],
    [{ all: [isSet('a'), isSet('b'), true] }, { a: '1', b: '1' }, { a: '1' }],
    [{ eq: [header('x-api-key'), '***MASKED***'] }, { 'x-api-key': 'k' }, {}],
    [{ eq: [header('x-own-secret'), '***MASKED***'] }, { 'x-own-secret': 'k' }, {}],
    [{ eq: [header('x-api-key', { redact: 'allow' }), 'k'] }, { 'x-api-key': 'k' }, { 'x-api-key': 'l' }],
    [{ eq: [header('a', { redact: 'mask' }), '***MASKED***'] }, { a: 'k' }, {}],
    [{ eq: [{ baggage: 'k' }, 'a b'] }, { baggage: 'j=1, k=a%20b;p=1' }, { baggage: 'kk=a%20b' }],
    [{ eq: [{ from_cookie: 'c' }, 1] }, { cookie: 'b=2; c=1' }, { cookie: 'c=2' }],
    [{ eq: [{ from_request: 'id' }, 'r1'] }, { 'x-request-id': 'r1' }, {}],
    [{ eq: [{ request_context: 'apollo::telemetry::client_name' }, 'ios'] }, { 'apollographql-client-name': 'ios' }, {}],
    [{ eq: [{ from_claim: 'plan.tier' }, 2] }, bearer(key.sign({ exp: now() + 600, plan: { tier: 2 } })), {}],
    [{ eq: [{ operation_name: 'string' }, 'Mine'] }, { query: `query Mine ${ME}` }, {}],
    [{ eq: [{ operation_name: 'hash' }, '559aead08264d5795d3909718cdd05abd49572e84fe55590eef31a88a08fdffd'] }, { query: `query A ${ME}` }, {}],
    [{ eq: [{ operation_kind: 'string' }, 'mutation'] }, { query: 'mutation { __typename }' }, {}],
    [{ eq: [{ query_variable: 'v' }, 2] }, { variables: { v: 2 } }, { variables: { v: '2.0' } }, { variables: { v: [2] } }],
    [{ eq: [{ query_variable: 'v' }, 'a"b'] }, { variables: { v: 'a"b' } }, { variables: { v: null } }],
  ];
  const config = {
    authentication: authentication({ url: keySetFile(key) }),
    headers: { all: { request: { masking: { sensitive_headers: ['X-Own-Secret'] } } } },
    refuse: cases.map(([when], index) => ({ when: { all: [{ eq: [header('case'), index] }, when] }, code: `C${index}` })),
  };
  const { router } = await startShop(t, { config, env: { WANTED: 'yes' } });
  await router.waitForLog(/x-api-key.*MASKED/);
  for (const [index, [when, ...requests]] of cases.entries()) {
    for (const [place, { query = ME, variables, ...headers }] of requests.entries()) {
      const response = await router.post({ query, variables }, { ...headers, case: index });
      assert.deepEqual([response.status, codeOf(response)], place === 0 ? [403, `C${index}`] : [200, undefined], JSON.stringify([when, place]));
    }
  }
});

test('refuse', async (t) => {
  const refuse = [
    { when: { not: { exists: header('apollographql-client-name') } }, status: 400, code: 'CLIENT_NAME_REQUIRED', message: 'Say "who", 100%s.' },
    { when: { not: { exists: { operation_name: 'string' } } }, status: 422 },
  ];
  const { posts, users, supergraph } = await startPosts(t);
  const router = await startRouter(t, { supergraph, config: { refuse, batching: { enabled: true } } });
  const named = { 'apollographql-client-name': 'ios' };
  const errors = [{ message: 'Say "who", 100%s.', extensions: { code: 'CLIENT_NAME_REQUIRED' } }];

  await t.test('holds over every protocol, and asks no subgraph', async () => {
    for (const query of [ME, '{ not parsed']) {
      const response = await router.post({ query });
      assert.deepEqual([response.status, response.json], [400, { errors }]);
    }
    const batch = await router.post([{ query: ME }, { query: ME }]);
    assert.deepEqual([batch.status, batch.json], [400, [{ errors }, { errors }]]);
    const mixed = await router.post([{ query: ME }, { query: 'query A { __typename }' }], named);
    assert.deepEqual([mixed.status, mixed.json.map((member) => member.errors?.[0].extensions.code)], [200, ['REQUEST_REFUSED', undefined]]);
    assert.equal((await subscribe(t, router, POSTED, { headers: named })).status, 422);
    const socket = await Socket.ready(t, router);
    socket.subscribe('1', POSTED);
    assert.deepEqual(await socket.next(), { id: '1', type: 'error', payload: errors });
    assert.deepEqual([users.requests.length, posts.subscriptionsOpened], [0, 0]);
  });
  await t.test('tells caches what it reads', async () => {
    const { status, headers } = await router.get(`/?query=${encodeURIComponent('query A { __typename }')}`, { ...named, 'apollo-require-preflight': '1' });
    assert.equal(status, 200);
    assert.match(headers.vary, /apollographql-client-name/);
  });
  await t.test('ends a subscription that a reload would refuse', async () => {
    const stream = await subscribe(t, router, 'subscription A { text }', { headers: named });
    replace(router.files.config, JSON.stringify({ refuse: [{ when: { eq: [{ operation_kind: 'string' }, 'subscription'] } }] }));
    await hangUp(router);
    assert.equal(await lastCode(stream), 'SUBSCRIPTION_CONFIG_RELOAD');
  });
});

test('routes', async (t) => {
  const canary = await startSubgraph(t, { ...SHOP.accounts, resolvers: { ...SHOP.accounts.resolvers, Query: { me: () => ({ id: '9', name: 'Canary' }) }, User: { name: () => 'Canary' } } });
  const routes = [{ when: isSet('x-canary'), url: canary.url }, { when: { exists: header('x-canary') }, url: `${canary.url}?second` }];
  const start = (context, all, more) => startShop(context, { workers: 1, config: { traffic_shaping: { all, subgraphs: { accounts: { routes } } }, ...more } });
  const name = async (router, value) => (await router.query(ME, {}, value && { 'x-canary': value })).data.me?.name;

  await t.test('the first that holds counts, and each has its own entries in the cache', async (context) => {
    const response_cache = { enabled: true, subgraph: { all: { rules: { Query: { ttl: '1h', scope: 'public' } } } } };
    const { router, subgraphs } = await start(context, {}, { response_cache });
    for (let round = 0; round < 2; round++) assert.deepEqual([await name(router), await name(router, '1'), await name(router, '2')], ['Ada', 'Canary', 'Canary']);
    assert.deepEqual([subgraphs.accounts.requests.length, canary.requests.map(({ target }) => target)], [1, ['/graphql', '/graphql?second']]);
  });
  await t.test('no request in flight serves another route', async (context) => {
    const { router, subgraphs: { accounts } } = await start(context, { deduplicate_query: true, max_connections: 1 });
    const release = accounts.hold();
    const query = '{ reviews { author { name } } }';
    const usual = [router.data(query), router.data(query)];
    await accounts.waitForRequests(1);
    assert.equal((await router.data(query, {}, { 'x-canary': '1' })).reviews[0].author.name, 'Canary');
    release();
    for (const data of await Promise.all(usual)) assert.equal(data.reviews[0].author.name, 'Ada');
  });
  await t.test("one's failures open no other's breaker", async (context) => {
    const { router } = await start(context, { circuit_breaker: { failures: 1, open_for: '1h' } });
    canary.reset();
    canary.behaveOnce(faults.reply('down', 503));
    assert.deepEqual([await name(router, '1'), await name(router, '1'), await name(router)], [undefined, undefined, 'Ada']);
    assert.equal(canary.requests.length, 1);
  });
});

test("a subscription and its events' fetches keep their routes, and pass extensions", async (t) => {
  const { posts, users, supergraph } = await startPosts(t);
  const otherPosts = await startEventSubgraph(t, { sdl: POSTS });
  const otherUsers = await startSubgraph(t, { sdl: USERS, resolvers: { User: { name: () => 'Other' } } });
  const subgraphs = {
    posts: { routes: [{ when: isSet('x-posts'), url: otherPosts.url }] },
    users: { routes: [{ when: isSet('x-users'), url: otherUsers.url }], pass_extensions: ['warnings'] },
  };
  const router = await startRouter(t, { supergraph, config: { traffic_shaping: { subgraphs }, subscription: { deduplication: { all: { enabled: true } } } } });
  const streams = [];
  for (const headers of [{}, { 'x-users': '1' }, { 'x-posts': '1' }]) streams.push(await subscribe(t, router, POSTED, { headers }));
  await Promise.all([posts.waitForSubscriptions(1), otherPosts.waitForSubscriptions(1)]);
  await hangUp(router);
  otherUsers.behave(extending({ warnings: ['old'] }));
  posts.publish({ posted: post(1) });
  otherPosts.publish({ posted: post(2) });
  const other = { data: { posted: { id: 1, author: { name: 'Other' } } }, extensions: { warnings: ['old'] } };
  assert.deepEqual(await Promise.all(streams.map((stream) => stream.next())), [posted(1), other, posted(2)]);
  assert.equal(users.requests.length, 2);
});

test("what passes of a subgraph's answer", async (t) => {
  const config = {
    traffic_shaping: { all: { pass_status: [401, 403], pass_extensions: ['warnings', 'version'] } },
    include_subgraph_errors: { all: { redact_message: 'unless_code', deny_extensions_keys: ['service'] }, subgraphs: { reviews: { redact_message: true } } },
  };
  const { router, subgraphs: { accounts, reviews } } = await startShop(t, { config });

  await t.test('the status that is listed first', async () => {
    for (const [first, second, expected] of [[401, 200, 401], [403, 401, 401], [401, 403, 401], [500, 403, 403], [500, 404, 200]]) {
      accounts.behaveOnce(faults.reply('<html>', first));
      reviews.behaveOnce(faults.edit(() => {}, second));
      const { status, json } = await router.post({ query: BOTH });
      assert.deepEqual([status, json.data.reviews.length], [expected, 3]);
    }
  });
  await t.test('the extensions that are named, with lists joined', async () => {
    accounts.behaveOnce(faults.reply('{"extensions": {"warnings": [ {"a": 1, "a": 2} ], "version": 1, "debug": 1}, "data": {"me": {"__typename": "User", "id": "1"}}}'));
    reviews.behaveOnce(extending({ warnings: ['b'], version: { v: 2 } }));
    assert.deepEqual((await router.query('{ me { reviews { id } } }')).extensions, { warnings: [{ a: 2 }, 'b'], version: { v: 2 } });
    for (const extensions of [null, [], { debug: 1 }]) {
      accounts.behaveOnce(extending(extensions));
      assert.deepEqual(Object.keys(await router.query(ME)), ['data']);
    }
    accounts.behaveOnce(extending({ warnings: ['a'] }));
    reviews.behaveOnce(extending({ warnings: ['b'] }));
    const parts = await allParts(router, { query: '{ me { name ... @defer { reviews { id } } } }' });
    assert.deepEqual(parts.map(({ extensions }) => extensions), [{ warnings: ['a'] }, { warnings: ['b'] }]);
  });
  await t.test('only the errors that it meant to show', async () => {
    const hidden = (extensions) => ({ message: 'Subgraph errors redacted', ...(extensions && { extensions }) });
    const cases = [
      [{ code: 'OUT_OF_STOCK', left: 0 }, { message: 'Said', extensions: { code: 'OUT_OF_STOCK', left: 0 } }],
      [{ code: 'INTERNAL_SERVER_ERROR', stacktrace: ['a.rb'] }, hidden({ code: 'INTERNAL_SERVER_ERROR' })],
      [{ code: '' }, hidden({ code: '' })],
      [{ code: null }, hidden({ code: null })],
      [{ exception: { code: 'X' } }, hidden()],
      ['code', hidden()],
      [undefined, hidden()],
    ];
    for (const [extensions, expected] of cases) {
      accounts.behaveOnce(faults.reply({ data: { me: null }, errors: [{ message: 'Said', path: ['me'], extensions }] }));
      const [{ message, extensions: shown }] = (await router.query(ME)).errors;
      assert.deepEqual({ message, ...(shown && { extensions: shown }) }, expected);
    }
    accounts.behaveOnce(faults.reply('<html>', 502));
    reviews.behaveOnce(faults.reply({ data: null, errors: [{ message: 'Said', extensions: { code: 'MEANT' } }] }));
    assert.deepEqual((await router.query(BOTH)).errors.map(({ message }) => message), [hidden().message, hidden().message]);
  });
});

test('faults in rules are named', async () => {
  const cases = [
    [{ refuse: [{ status: 400 }] }, /refuse\[0\] needs "when"/],
    [{ refuse: [{ when: { equals: [1, 1] } }] }, /just one of eq, gt/],
    [{ refuse: [{ when: { eq: [1] } }] }, /a list of two/],
    [{ refuse: [{ when: { exists: 'a' } }] }, /must be a selector/],
    [{ refuse: [{ when: { exists: { request_heder: 'a' } } }] }, /no selector "request_heder". The nearest is "request_header"/],
    [{ refuse: [{ when: { exists: { operation_name: true } } }] }, /must be string or hash/],
    [{ refuse: [{ when: { exists: { subgraph_name: true } } }] }, /"subgraph_name" has no value here/],
    [{ refuse: [{ when: true, status: 204 }] }, /must be 200, or from 400/],
    [{ traffic_shaping: { all: { routes: [{ when: true, url: 'ftp://a' }] } } }, /http/],
    [{ traffic_shaping: { all: { pass_status: [302] } } }, /from 400 to 599/],
    [{ traffic_shaping: { all: { pass_extensions: ['valueCompletion'] } } }, /the router itself writes/],
    [{ rhai: { main: 'main.rhai' } }, /docs\/rhai\.md/],
  ];
  await Promise.all(cases.map(async ([config, pattern]) => {
    const { status, stderr } = await runRouter(['config', 'validate', '-'], { input: JSON.stringify(config) });
    assert.match(stderr, pattern);
    assert.equal(status, 1);
  }));
});
