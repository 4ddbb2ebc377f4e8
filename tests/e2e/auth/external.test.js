import assert from 'node:assert/strict';
import http2 from 'node:http2';
import test from 'node:test';
import { startWhoami } from './application.js';
import { bearer, createKey, keySetFile, now } from './tokens.js';
import { assertRefusal } from '../lib/echo.js';
import { compose, eventually, faults, runRouter, startEventSubgraph, startRedis, startRouter, tempFile, tempPath } from '../lib/index.js';
import { METRICS, hangUp, metric, replace } from '../process/versions.js';
import { Socket } from '../inbound/socket.js';
import { createAuthority, createCertificate } from '../subgraph/certificates.js';

const SDL = `
  extend schema @link(url: "https://specs.apollo.dev/federation/v2.9", import: ["@authenticated", "@requiresScopes", "@policy"])
  type Query { who: String  token: String  mine: String @authenticated  mail: String @requiresScopes(scopes: [["mail"]])  pay: String @policy(policies: [["boss"]]) }
  type Mutation { logout: Boolean }
  type Subscription { tick: Int }`;
const Query = { who: (_, args, { headers }) => headers['x-user'], token: (_, args, { headers }) => headers.authorization, mine: () => 'x', mail: () => 'x', pay: () => 'x' };
const SETS_COOKIE = faults.edit(() => {}, 200, { 'set-cookie': 'sid=; Max-Age=0' });
const key = createKey('HS256');

test('sessions and opaque tokens', async (t) => {
  const [whoami, main, redis] = await Promise.all([startWhoami(t), startEventSubgraph(t, { sdl: SDL, resolvers: { Query } }), startRedis(t)]);
  const supergraph = compose({ main });
  const configWith = (external, { jwt, authorization, ...more } = {}) => ({
    authentication: { router: { jwt, external: { url: whoami.url, cache_for: '1h', timeout: '30s', ...external } } },
    authorization: { policies: { boss: { claim: 'role', any_of: ['boss'] } }, ...authorization },
    headers: { all: { request: [{ insert: { name: 'x-user', from_claim: 'sub' } }, { propagate: { named: 'authorization' } }] } },
    batching: { enabled: true, mode: 'batch_http_link' },
    redis: { url: redis.url },
    ...METRICS,
    ...more,
  });
  const router = await startRouter(t, { supergraph, config: configWith() });
  const reconfigure = (...changes) => {
    replace(router.files.config, JSON.stringify(configWith(...changes)));
    return hangUp(router);
  };
  const ask = (headers) => router.post({ query: '{ who }' }, headers);
  const who = async (headers, at = router) => (await at.data('{ who }', undefined, headers)).who;
  const logOut = ({ id, headers }) => {
    whoami.sessions.delete(id);
    main.behaveOnce(SETS_COOKIE);
    return router.data('mutation { logout }', undefined, headers);
  };
  const holdNextAnswer = (claims) => {
    const held = {};
    whoami.behaveOnce(({ send }) => (held.release = () => send(claims)));
    return () => eventually('the call', () => held.release);
  };
  const subscribe = async ({ headers }) => {
    await main.waitForSubscriptions(0);
    const socket = await Socket.ready(t, router, { headers });
    socket.subscribe('s', 'subscription { tick }');
    const [source] = await main.waitForSubscriptions(1);
    return { socket, source };
  };
  const endingOf = async (socket) => (await socket.next()).payload[0].extensions.code;

  await t.test('claims serve directives and header rules, and only the named headers are sent', async () => {
    const [ada, bob] = [whoami.signIn({ sub: 'ada', scope: 'mail', role: 'boss' }), whoami.signIn({ sub: 7 })];
    const query = '{ who mine mail pay }';
    assert.deepEqual(await router.data(query, undefined, { ...ada.headers, 'x-user': 'eve' }), { who: 'ada', mine: 'x', mail: 'x', pay: 'x' });
    const { cookie, 'x-user': forged, accept } = whoami.requests.at(-1).headers;
    assert.deepEqual([cookie, forged, accept], [ada.headers.cookie, undefined, 'application/json']);
    assert.deepEqual((await router.query(query, undefined, bearer(bob.id))).data, { who: '7', mine: 'x', mail: null, pay: null });
    const before = whoami.requests.length;
    assert.deepEqual((await router.query(query, undefined, { cookie: '' })).data, { who: null, mine: null, mail: null, pay: null });
    assert.equal(whoami.requests.length, before);
    const response = await router.get('/graphql?query=%7Bwho%7D', { ...ada.headers, 'apollo-require-preflight': '1' });
    assert.match(response.headers.vary, /cookie/);
    assert.equal(await metric(router, 'router_external_authentication_calls_total{result="authenticated"}'), 2);
  });

  await t.test('401, 403 and 204 mean anonymous, which is remembered', async () => {
    for (const status of [401, 403, 204]) {
      whoami.behaveOnce(({ response }) => response.writeHead(status).end(status === 204 ? '' : '{"sub":"eve"}'));
      const { id, headers } = whoami.signIn({ sub: 'eve' });
      assert.deepEqual([await who(headers), await who(headers), whoami.calls(id)], [null, null, 1]);
    }
  });

  await t.test('any other answer refuses with 503, which is not', async () => {
    const bodies = ['[]', 'null', '<html>', '', '{"sub":"a","sub":"b"}', '{"exp":"soon"}', { sub: 'x'.repeat(40000) }];
    const answers = [...bodies.map((body) => faults.reply(body)), ...[201, 302, 404, 500].map((status) => faults.reply({ sub: 'eve' }, status)), faults.raw('junk\r\n\r\n')];
    for (const answer of answers) {
      const { headers } = whoami.signIn({ sub: 'ada' });
      const before = main.requests.length;
      whoami.behaveOnce(answer);
      assertRefusal(await ask(headers), 503, 'AUTH_UNAVAILABLE', /cannot find out/);
      assert.equal(main.requests.length, before);
      assert.equal(await who(headers), 'ada');
    }
    whoami.behaveOnce(faults.reply('', 500));
    const socket = await Socket.open(t, router, { headers: { cookie: 'sid=new' } });
    socket.send({ type: 'connection_init' });
    assert.equal((await socket.closed()).code, 1013);
  });

  await t.test('one call serves all workers, also if the first to ask has left, and after a reload', async () => {
    const { id, headers } = whoami.signIn({ sub: 'ada' });
    const held = holdNextAnswer({ sub: 'ada' });
    const first = await Socket.open(t, router, { headers });
    first.send({ type: 'connection_init' });
    const release = await held();
    first.ws.terminate();
    const asking = Array.from({ length: 12 }, () => who(headers));
    await eventually('all requests', async () => (await metric(router, 'http_server_active_requests')) >= 12);
    release();
    assert.deepEqual(new Set(await Promise.all(asking)), new Set(['ada']));
    await reconfigure();
    assert.equal(await who(headers), 'ada');
    assert.equal((await router.post([{ query: '{ who }' }, { query: '{ who }' }], headers)).json[1].data.who, 'ada');
    assert.equal(whoami.calls(id), 1);
  });

  await t.test('a mutation that sets a cookie drops the verdicts of its caller, at other routers too', async (step) => {
    const other = await startRouter(step, { supergraph, config: configWith() });
    const ada = whoami.signIn({ sub: 'ada' });
    const sameSession = { cookie: `theme=dark; ${ada.headers.cookie}` };
    for (const at of [router, router, other, other]) assert.deepEqual([await who(ada.headers, at), await who(sameSession, at)], ['ada', 'ada']);
    const before = whoami.requests.length;
    await router.data('mutation { logout }', undefined, ada.headers);
    main.behaveOnce(SETS_COOKIE);
    await who(ada.headers);
    await who(ada.headers);
    assert.equal(whoami.requests.length, before, 'neither a plain mutation nor a query drops it');

    await logOut(ada);
    assert.deepEqual(await Promise.all([ada.headers, ada.headers, sameSession, sameSession].map((headers) => who(headers))), [null, null, null, null]);
    await eventually('the logout at the other router', async () => (await who(sameSession, other)) === null);
    assert.equal(await who(ada.headers, other), null);

    whoami.sessions.set(ada.id, { sub: 'bob' });
    main.behaveOnce(SETS_COOKIE);
    await router.data('mutation { logout }', undefined, ada.headers);
    assert.equal(await who(ada.headers), 'bob', 'a login holds at once too');
  });

  await t.test('an answer that a logout has overtaken is not remembered', async () => {
    const ada = whoami.signIn({ sub: 'overtaken' });
    await who(ada.headers);
    const sameSession = { cookie: `a=b; ${ada.headers.cookie}` };
    const held = holdNextAnswer({ sub: 'overtaken' });
    const early = who(sameSession);
    const release = await held();
    await logOut(ada);
    const late = who(sameSession);
    release();
    assert.deepEqual([await early, await late, await who(sameSession)], ['overtaken', null, null]);
  });

  await t.test('a subscription gets no event after a logout, and loses none to another cookie', async () => {
    const ada = whoami.signIn({ sub: 'ada' });
    const setCookie = () => {
      main.behaveOnce(SETS_COOKIE);
      return router.data('mutation { logout }', undefined, ada.headers);
    };
    const kept = await subscribe(ada);
    await setCookie();
    kept.source.push(1);
    kept.source.complete();
    assert.deepEqual([(await kept.socket.next()).payload, (await kept.socket.next()).type], [{ data: { tick: 1 } }, 'complete']);
    const { socket, source } = await subscribe(ada);
    await logOut(ada);
    source.push(2);
    assert.equal(await endingOf(socket), 'SUBSCRIPTION_JWT_EXPIRED');
  });

  await t.test("another site's page opens no WebSocket with the cookie", async () => {
    const { id, headers } = whoami.signIn({ sub: 'ada' });
    await assert.rejects(Socket.open(t, router, { headers, origin: 'https://evil.example' }), /403/);
    await reconfigure({}, { cors: { allow_any_origin: true } });
    assert.deepEqual(await (await Socket.ready(t, router, { headers, origin: 'https://evil.example' })).data('{ who }'), { who: null });
    assert.equal(whoami.calls(id), 0);
    assert.deepEqual(await (await Socket.ready(t, router, { headers, origin: new URL(router.url).origin })).data('{ who }'), { who: 'ada' });
    assert.deepEqual(await (await Socket.ready(t, router, { init: { Authorization: `Bearer ${id}` } })).data('{ who }'), { who: 'ada' });
  });

  await t.test('verdicts expire, and a subscription is then checked again', async () => {
    await reconfigure({ cache_for: '40ms' });
    for (const ending of ['SUBSCRIPTION_JWT_EXPIRED', 'AUTH_UNAVAILABLE']) {
      const ada = whoami.signIn({ sub: 'ada' });
      const { socket, source } = await subscribe(ada);
      const before = whoami.calls(ada.id);
      await eventually('two more checks', () => whoami.calls(ada.id) >= before + 2);
      source.push(1);
      assert.deepEqual((await socket.next()).payload, { data: { tick: 1 } });
      whoami.sessions.set(ada.id, ending === 'AUTH_UNAVAILABLE' ? '<html>' : { sub: 'someone else' });
      assert.equal(await endingOf(socket), ending);
    }
  });

  await t.test('the store is bounded, and cache_for may be nothing', async () => {
    const callsFor = async (between) => {
      const { id, headers } = whoami.signIn({ sub: 'ada', padding: 'x'.repeat(600) });
      await who(headers);
      await between();
      await who(headers);
      return whoami.calls(id);
    };
    await reconfigure({ cache_size: '1kb' });
    assert.equal(await callsFor(() => reconfigure({ cache_for: '0s' })), 2);
    assert.equal(await callsFor(() => {}), 2);
    await reconfigure({ cache_size: '1kb' });
    assert.equal(await callsFor(() => reconfigure({ cache_size: '1kb' })), 2);
  });

  await t.test('a call that takes too long refuses, and a limit by address comes before it', async () => {
    await reconfigure({ timeout: '30ms' }, { redis: undefined, traffic_shaping: { router: { client_rate_limit: { capacity: 1, interval: '1h', client_ip: true } } } });
    whoami.behave(faults.hang);
    assertRefusal(await ask({ cookie: 'sid=slow' }), 503, 'AUTH_UNAVAILABLE', /cannot find out/);
    whoami.behave(whoami.answer);
    assert.equal((await ask({ cookie: 'sid=limited' })).status, 429);
    assert.equal(whoami.calls('limited'), 0);
  });

  await t.test('claims key rate limits and private cache entries', async () => {
    await reconfigure({}, {
      redis: undefined,
      traffic_shaping: { router: { client_rate_limit: { capacity: 2, interval: '1h', claim: 'sub' } } },
      response_cache: { enabled: true, subgraph: { subgraphs: { main: { private_id: { claim: 'sub' }, rules: { 'Query.who': { ttl: '1h' } } } } } },
    });
    const as = (sub) => whoami.signIn({ sub }).headers;
    const before = main.requests.length;
    assert.deepEqual([await who(as('ada')), await who(as('bob')), await who(as('ada'))], ['ada', 'bob', 'ada']);
    assert.equal(main.requests.length, before + 2);
    assert.deepEqual([(await ask(as('ada'))).status, (await ask(as('bob'))).status], [429, 200]);
  });

  await t.test('a JWT is judged as one, and other credentials are asked about', async () => {
    await reconfigure({}, { jwt: { jwks: [{ url: keySetFile(key), allow_any_audience: true }], sources: [{ type: 'cookie', name: 'jwt' }] }, authorization: { require_authentication: true } });
    const ada = whoami.signIn({ sub: 'ada' });
    const before = whoami.requests.length;
    assert.equal(await who({ ...ada.headers, ...bearer(key.sign({ sub: 'jo' })) }), 'jo');
    assertRefusal(await ask({ ...ada.headers, ...bearer(createKey('HS256').sign({ sub: 'eve' })) }), 401, 'AUTH_ERROR', /signature/);
    assertRefusal(await ask({ ...ada.headers, authorization: `Token ${key.sign({ sub: 'jo' })}` }), 401, 'AUTH_ERROR', /prefix/);
    assertRefusal(await ask({}), 401, 'AUTH_ERROR', /only authenticated/);
    assert.deepEqual(await router.data('{ who token }', undefined, { cookie: `jwt=${key.sign({ sub: 'jo' })}`, ...bearer(ada.id) }), { who: 'jo', token: null });
    assert.equal(whoami.requests.length, before);
    assert.deepEqual([await who(ada.headers), await who(bearer(ada.id))], ['ada', 'ada']);
    assertRefusal(await ask(bearer('v2.local.unknown')), 401, 'AUTH_ERROR', /only authenticated/);
  });

  await t.test('the URL may be a unix socket, or speak HTTP/2 over TLS', async (step) => {
    const authority = createAuthority('whoami');
    const { cert, key: privateKey } = createCertificate(authority);
    const servers = [{ address: { path: tempPath('whoami') } }, { scheme: 'https', createServer: (handler) => http2.createSecureServer({ cert, key: privateKey }, handler) }];
    for (const options of servers) {
      const server = await startWhoami(step, options);
      await reconfigure({ url: server.url.replace('127.0.0.1', 'localhost'), certificate_authorities: authority.cert, fixed_headers: [{ name: 'Host', value: 'shop.example' }] });
      assert.equal(await who(server.signIn({ sub: server.url }).headers), server.url);
      const [{ headers }] = server.requests;
      assert.equal(headers[':authority'] ?? headers.host, 'shop.example');
    }
  });

  await t.test('OAuth token introspection', async () => {
    await reconfigure({ introspection: { client_id: 'the router', client_secret: 'a:b', audiences: ['shop'] } });
    const good = { active: true, sub: 'ada', aud: ['shop'], scope: 'read mail' };
    let count = 0;
    const introspect = (answer, status) => {
      whoami.behaveOnce(({ response, send }) => send(answer, response.req.method === 'POST' ? status : 405));
      return router.post({ query: '{ who mail }' }, bearer(`a+b/${++count}=&`));
    };
    assert.deepEqual((await introspect(good)).json.data, { who: 'ada', mail: 'x' });
    const { text, headers } = whoami.requests.at(-1);
    assert.deepEqual(Object.fromEntries(new URLSearchParams(text)), { token: 'a+b/1=&', token_type_hint: 'access_token' });
    assert.deepEqual([headers.authorization, headers['content-type']], [`Basic ${btoa('the%20router:a%3Ab')}`, 'application/x-www-form-urlencoded']);
    for (const change of [{ active: false }, { aud: 'other' }, { aud: undefined }, { exp: now() - 3600 }, { nbf: now() + 3600 }])
      assert.deepEqual((await introspect({ ...good, ...change })).json.data, { who: null, mail: null }, JSON.stringify(change));
    for (const [answer, status] of [[{ ...good, active: 'true' }], [{ sub: 'ada' }], [good, 401]]) assert.equal((await introspect(answer, status)).status, 503);

    await introspect({ ...good, exp: now() - 1 });
    whoami.behaveOnce(faults.reply({ active: false }));
    assert.equal(await who(bearer(`a+b/${count}=&`)), null, 'no verdict outlasts its exp');
    const before = whoami.requests.length;
    assert.deepEqual([await who(bearer('a+b/1=&')), await who({ authorization: 'Basic eDp5', cookie: 'sid=s1' })], ['ada', null]);
    assert.equal(whoami.requests.length, before);
  });
});

test('mistakes in the settings are named', async () => {
  const url = 'http://127.0.0.1:1/whoami';
  const mistakes = [
    [{ cache_for: '1s' }, /needs "url"/],
    [{ url, headers: [] }, /headers is empty/],
    [{ url, headers: ['cookie'], introspection: {} }, /cannot have cookie/],
    [{ url, fixed_headers: [{ name: 'Cookie', value: 'a=b' }] }, /cannot set the header cookie/],
  ];
  await Promise.all(mistakes.map(async ([external, message]) => {
    const { status, stderr } = await runRouter(['config', 'validate', tempFile('router.yaml', JSON.stringify({ authentication: { router: { external } } }))]);
    assert.match(stderr, message);
    assert.equal(status, 1);
  }));
});
