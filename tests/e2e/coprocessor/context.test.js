// The keys of the context that the router acts on, the ways to reach a coprocessor, and the two that are shipped.
import assert from 'node:assert/strict';
import http2 from 'node:http2';
import test from 'node:test';
import { authentication, bearer, createKey, keySetFile } from '../auth/tokens.js';
import { compose, ROOT, startPuma, startRouter, startStarman, startSubgraph, tempFile, tempPath } from '../lib/index.js';
import { apolloManifest, byId, gist } from '../lib/persisted.js';
import { METRICS, metric } from '../process/versions.js';
import { createAuthority, createCertificate } from '../subgraph/certificates.js';
import { setting, startCoprocessor } from './mock.js';

const CLAIMS = 'apollo::authentication::jwt_claims';
const POLICIES = 'apollo::authorization::required_policies';
const LINK = 'extend schema @link(url: "https://specs.apollo.dev/federation/v2.9", import: ["@override", "@policy", "@requiresScopes", "@authenticated"])';
const ALL = '{ me scoped bill }';

test('a graph with rules and a label', async (t) => {
  const fields = 'me: String @authenticated, scoped: String @requiresScopes(scopes: [["read"]]), bill: String @policy(policies: [["billing"]])';
  const viewer = (_, __, { headers }) => headers['x-viewer'] ?? 'nobody';
  const one = await startSubgraph(t, { sdl: `${LINK} type Query { ${fields}, moved: String, viewer: String }`, resolvers: { Query: { me: viewer, viewer, scoped: () => 's', bill: () => 'b', moved: () => 'old' } } });
  const two = await startSubgraph(t, { sdl: `${LINK} type Query { moved: String @override(from: "one", label: "beta") }`, resolvers: { Query: { moved: () => 'new' } } });
  const supergraph = compose({ one, two });
  const mock = await startCoprocessor(t);
  const key = createKey('HS256');
  const FRONT = { router: { request: { headers: true, context: 'all' } }, supergraph: { request: { context: 'all' } } };
  const headers = { all: { request: [{ insert: { name: 'x-viewer', from_claim: 'sub' } }] } };
  const start = (context, coprocessor, more, env) => startRouter(context, { supergraph, env, config: { headers, coprocessor: { url: mock.url, timeout: '20s', ...coprocessor }, ...more } });

  await t.test('claims, policies and labels', async (context) => {
    const router = await start(context, FRONT, { ...METRICS, authentication: authentication({ url: keySetFile(key) }) });
    const token = bearer(key.sign({ sub: 'jwt' }));
    const seen = async (handlers, sent, query = ALL) => (mock.on(handlers), (await router.query(query, {}, sent)).data);
    assert.deepEqual(await seen({}, token), { me: 'jwt', scoped: null, bill: null });
    const [first, second] = mock.calls().map((call) => call.context.entries);
    assert.deepEqual([first[CLAIMS].sub, first['apollo::progressive_override::unresolved_labels']], ['jwt', ['beta']]);
    assert.deepEqual([second[POLICIES], second['apollo::authorization::required_scopes'], second['apollo::authorization::authentication_required']], [{ billing: null }, ['read'], true]);
    for (const stage of ['RouterRequest', 'SupergraphRequest']) {
      for (const sent of [{}, token]) assert.deepEqual(await seen({ [stage]: setting({ [CLAIMS]: { sub: 'key', scope: 'a read' } }) }, sent), { me: 'key', scoped: 's', bill: null });
    }
    assert.deepEqual(await seen({ RouterRequest: setting({ [CLAIMS]: null }) }, token), { me: null, scoped: null, bill: null });
    for (const [value, bill] of [[true, 'b'], [false, null], ['true', null]]) assert.equal((await seen({ SupergraphRequest: setting({ [POLICIES]: { billing: value } }) })).bill, bill);
    assert.equal(await seen({ RouterRequest: setting({ [CLAIMS]: 'admin' }) }), undefined);
    for (const labels of [['beta'], [], ['beta', 'other'], ['other']]) {
      const data = await seen({ SupergraphRequest: setting({ 'apollo::progressive_override::labels_to_override': labels }) }, {}, '{ moved }');
      assert.equal(data.moved, labels.includes('beta') ? 'new' : 'old');
    }
    assert.equal(await metric(router, 'apollo_router_operations_override_external_total'), 3);
  });
  await t.test('the safelist', async (context) => {
    const manifest = tempFile('manifest.json', apolloManifest({ listed: '{ moved }' }));
    const router = await start(context, FRONT, { apq: { enabled: false }, persisted_queries: { enabled: true, local_manifests: [manifest], safelist: { enabled: true } } });
    mock.on();
    assert.deepEqual([gist((await router.post(byId('listed'))).json), gist(await router.query('{ viewer }'))], [{ moved: 'old' }, 'QUERY_NOT_IN_SAFELIST']);
    assert.equal(mock.calls('SupergraphRequest')[0].context.entries['apollo::supergraph::persisted_query_id'], 'listed');
    mock.on({ RouterRequest: setting({ 'apollo_persisted_queries::safelist::skip_enforcement': true }) });
    assert.deepEqual(await router.data('{ viewer }'), { viewer: 'nobody' });
  });
  await t.test('the response cache serves nobody what was made for another', async (context) => {
    const subgraph = { all: { request: { headers: true, body: true }, response: { body: true, condition: { exists: { supergraph_request_header: 'x-redact' } } } } };
    const response_cache = { enabled: true, subgraph: { all: { rules: { 'Query.viewer': { ttl: '1h' } } }, subgraphs: { one: { private_id: 'user' } } } };
    const router = await start(context, { ...FRONT, subgraph }, { response_cache });
    const ask = async (entries, name, handlers, sent) => {
      mock.on({ RouterRequest: setting(entries), SubgraphRequest: ({ body }) => ({ body, headers: { 'x-viewer': [name] } }), ...handlers });
      return (await router.data('{ viewer }', {}, sent)).viewer;
    };
    const salted = { user: 1, 'apollo::response_cache::key': { subgraphs: { one: { locale: 'fr' } } } };
    assert.deepEqual([await ask({ user: 1 }, 'a'), await ask({ user: 1 }, 'hit'), await ask({ user: 2 }, 'b'), await ask({}, 'c'), await ask({}, 'd')], ['a', 'a', 'b', 'c', 'd']);
    assert.deepEqual([await ask(salted, 'e'), await ask(salted, 'hit')], ['e', 'e']);
    assert.equal(await ask({ user: 1 }, 'f', { SubgraphResponse: () => ({ body: { data: { viewer: '***' } } }) }, { 'x-redact': '1' }), '***');
    assert.equal(await ask({ user: 1 }, 'g', { SubgraphRequest: ({ body }) => ({ body: { ...body, extensions: { a: 1 } } }) }), 'nobody');
    assert.equal(await ask({ user: 1 }, 'hit'), 'a');
  });
  await t.test('TLS, h2c and a unix socket, each for a stage', async (context) => {
    const authority = createAuthority('coprocessor');
    const servers = [
      await startCoprocessor(context, { scheme: 'https', createServer: (handler) => http2.createSecureServer(createCertificate(authority), handler) }),
      await startCoprocessor(context, { createServer: (handler) => http2.createServer(handler) }),
      await startCoprocessor(context, { address: { path: tempPath('coprocessor.sock') }, createServer: (handler) => http2.createServer(handler) }),
    ];
    const stages = { router: { request: { url: servers[0].url } }, supergraph: { request: { url: servers[1].url } }, execution: { request: { url: `${servers[2].url}?path=/hook` } } };
    const client = { experimental_http2: 'http2only' };
    assert.deepEqual(await (await start(context, { ...stages, client: { ...client, certificate_authorities: authority.cert } })).data('{ moved }'), { moved: 'old' });
    assert.deepEqual(servers.map(({ requests }) => requests.map(({ httpVersion, target }) => `${httpVersion} ${target}`)), [['2.0 /graphql'], ['2.0 /graphql'], ['2.0 /hook']]);
    assert.equal((await (await start(context, { ...stages, client })).post({ query: '{ moved }' })).status, 500);
  });
  for (const [language, startServer, file, args] of [['Ruby', startPuma, 'coprocessor.ru', []], ['Perl', startStarman, 'coprocessor.psgi', ['--workers', '2']]]) {
    await t.test(`the one in ${language}`, async (context) => {
      const server = await startServer(context, `${ROOT}/configs/examples/${file}`, { args });
      const router = await start(context, { ...FRONT, url: server.url }, { authorization: { require_authentication: true } });
      assert.deepEqual(await router.data(ALL, {}, { 'x-api-key': 'demo-key' }), { me: Buffer.from('zoë').toString('latin1'), scoped: 's', bill: 'b' });
      assert.deepEqual(await router.data('{ moved }', {}, { 'x-api-key': 'demo-key' }), { moved: 'old' });
      for (const [sent, code] of [[{ 'x-api-key': 'wrong' }, 'UNAUTHENTICATED'], [{}, 'AUTH_ERROR']]) {
        const { status, json } = await router.post({ query: ALL }, sent);
        assert.deepEqual([status, gist(json)], [401, code]);
      }
      assert.doesNotMatch(router.log, /Nobody|will be refused/);
    });
  }
});
