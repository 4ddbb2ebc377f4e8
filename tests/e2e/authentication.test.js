import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import https from 'node:https';
import test from 'node:test';
import { fileURLToPath } from 'node:url';
import { authentication, bearer, createKey, encode, keySet, keySetFile, now, signWith, startKeyServer } from './auth/tokens.js';
import { assertRefusal } from './lib/echo.js';
import { compose, eventually, faults, postRequest, runRouter, startRouter, startSubgraph, tempFile } from './lib/index.js';
import { METRICS, REFUSED, countInLog, hangUp, metric, replace } from './reload/versions.js';
import { createAuthority, createCertificate } from './transport/certificates.js';

const USER = { insert: { name: 'x-user', from_claim: 'sub' } };
const WHO = { sdl: 'type Query { who: String }', resolvers: { Query: { who: (_, args, { headers }) => headers['x-user'] ?? null } } };
const template = compose({ main: WHO });

/** The field `who` tells whom the router took the caller for. */
async function start(t, config) {
  const subgraph = await startSubgraph(t, WHO);
  const supergraph = template.replace('http://127.0.0.1:1/main', subgraph.url);
  const router = await startRouter(t, { supergraph, config: { headers: { all: { request: [USER] } }, ...config } });
  const ask = (headers) => router.post({ query: '{ who }' }, headers);
  return {
    router,
    subgraph,
    ask,
    who: async (headers) => (await router.data('{ who }', undefined, headers)).who,
    async refuses(headers, message) {
      const before = subgraph.requests.length;
      const response = await ask(headers);
      assertRefusal(response, 401, 'AUTH_ERROR', message);
      assert.match(response.headers['www-authenticate'], /^Bearer/);
      assert.equal(subgraph.requests.length, before);
    },
  };
}

const ada = { sub: 'ada' };
const [hs, rs, es, ed] = ['HS256', 'RS256', 'ES256', 'EdDSA'].map((alg) => createKey(alg));

test('tokens', async (t) => {
  const more = { ES384: createKey('ES384'), ES512: createKey('ES512'), ed448: createKey('EdDSA', 'ed448', 'ed448') };
  const [weak, partner, second] = [createKey('RS256', 'weak', 1024), createKey('ES256', 'partner'), createKey('ES256', 'second')];
  const odd = [
    { ...rs.jwk, kid: 'only-ps', alg: 'PS256' },
    { ...rs.jwk, kid: 'encrypts', use: 'enc' },
    { ...rs.jwk, kid: 'wraps', key_ops: ['wrapKey'] },
    { ...es.jwk, kid: 'off-curve', y: es.jwk.x },
    { kty: 'oct', kid: 'empty', k: '' },
    42,
  ];
  const jwks = [
    { url: keySetFile(...odd, weak, hs, rs, es, second, ed, ...Object.values(more)) },
    { url: keySetFile(partner, { ...hs.jwk, kid: 'partner-hs' }), issuers: ['a', 'b'], audiences: ['shop'], algorithms: ['ES256'] },
    { url: keySetFile(partner), issuers: ['lasting'], allow_missing_exp: true },
  ];
  const sources = [{ type: 'header', value_prefix: 'Token' }, { type: 'header', name: 'X-Token', value_prefix: '' }, { type: 'cookie', name: 'session' }];
  const request = [
    { propagate: { matching: '.*' } },
    USER,
    { insert: { name: 'x-roles', from_claim: 'https://shop.example/user.roles', default: 'none' } },
    { insert: { name: 'x-claims', from_context: 'apollo::authentication::jwt_claims' } },
    { propagate: { matching: '.*' } },
    { propagate: { named: 'x_user' } },
    { propagate: { named: 'x-other', rename: 'x-user' } },
  ];
  const { router, subgraph, ask, who, refuses } = await start(t, { authentication: authentication(jwks, { sources }), headers: { all: { request } } });

  await t.test('every algorithm verifies, and notices a change to any part', async () => {
    const signers = [
      ...['256', '384', '512'].flatMap((bits) => [[hs, `HS${bits}`], [rs, `RS${bits}`], [rs, `PS${bits}`]]),
      ...[es, ed, ...Object.values(more)].map((key) => [key]),
    ];
    for (const [key, alg] of signers) {
      const token = key.sign(ada, alg && { alg });
      assert.equal(await who(bearer(token)), 'ada');
      const [header, payload, signature] = token.split('.');
      const flipped = Buffer.from(signature, 'base64url').map((byte, index) => (index === 9 ? byte ^ 1 : byte));
      await refuses(bearer(`${header}.${encode({ sub: 'eve', exp: now() + 99 })}.${signature}`), /signature is wrong/);
      await refuses(bearer(`${header}.${payload}.${flipped.toString('base64url')}`), /signature is wrong/);
      await refuses(bearer(`${header}.${payload}.`), /signature is wrong/);
    }
  });

  await t.test('without a key ID, each key of the right kind is tried', async () => {
    assert.equal(await who(bearer(second.sign(ada, { kid: undefined }))), 'ada');
  });

  await t.test('what is forged or malformed gets 401', async () => {
    const claims = { ...ada, exp: now() + 99 };
    const stranger = createKey('ES256');
    const good = es.sign(ada);
    const asSecret = (secret, kid) => signWith('HS256', secret, { alg: 'HS256', kid }, claims);
    const cases = [
      ...['none', 'None', 'es256', 7, undefined].map((alg) => [`${encode({ alg })}.${encode(claims)}.`, /algorithm/]),
      [asSecret(rs.publicKey.export({ type: 'spki', format: 'pem' }), 'RS256'), /No trusted key/],
      [asSecret(Buffer.from(rs.jwk.n, 'base64url')), /signature is wrong/],
      [asSecret('', 'empty'), /No trusted key/],
      [es.sign(ada, { kid: 'unknown' }), /No trusted key/],
      [es.sign(ada, { kid: 'ES384' }), /No trusted key/],
      [es.sign(ada, { kid: 'off-curve' }), /No trusted key/],
      ...['only-ps', 'encrypts', 'wraps'].map((kid) => [rs.sign(ada, { kid }), /No trusted key/]),
      [weak.sign(ada), /No trusted key/],
      [stranger.sign(ada, { jwk: stranger.jwk }), /signature is wrong/],
      [`${good.slice(0, good.lastIndexOf('.'))}.${Buffer.alloc(64).toString('base64url')}`, /signature is wrong/],
      [es.sign(ada, { crit: ['b64'], b64: false }), /crit/],
      [es.sign(ada, { kid: ['ES256'] }), /not a signed/],
      [signWith('ES256', es.privateKey, '{"alg":"ES256","alg":"none"}', claims), /not a signed/],
      ...['[]', 'text', '{"exp":1e10,"sub":"a","sub":"b"}'].map((payload) => [signWith('ES256', es.privateKey, { alg: 'ES256' }, payload), /claims/]),
      ...['a', 'a.b', '..', `${good}.`, `${good}==`, `${good} ${good}`].map((token) => [token, /not a signed/]),
      // The last digit has bits to spare, which would give one token many spellings.
      [good.slice(0, -1) + String.fromCharCode(good.charCodeAt(good.length - 1) + 1), /not a signed/],
      [es.sign({ padding: 'x'.repeat(30_000) }), /larger than/],
    ];
    for (const [token, message] of cases) await refuses(bearer(token), message);
    assert.equal(await who(bearer(rs.sign(ada, { kid: 'only-ps', alg: 'PS256' }))), 'ada');
    assert.match(router.log, /"kid":"weak","problem":"an RSA key must have 2048/);
    assert.ok(!router.log.includes(good.split('.')[2]) && !router.log.includes(hs.jwk.k));
  });

  await t.test('exp and nbf have a minute of leeway', async () => {
    for (const times of [{ exp: now() - 10 }, { nbf: now() + 55 }, { exp: now() + 0.5 }, { exp: 1e300, nbf: -1e300 }])
      assert.equal(await who(bearer(hs.sign({ ...ada, ...times }))), 'ada');
    await refuses(bearer(hs.sign({ exp: now() - 61 })), /expired/);
    await refuses(bearer(hs.sign({ nbf: now() + 180 })), /not valid yet/);
    await refuses(bearer(hs.sign({ exp: undefined })), /no expiry/);
    for (const times of [{ exp: `${now() + 99}` }, { exp: null }, { nbf: 'now' }]) await refuses(bearer(hs.sign(times)), /claims/);
  });

  await t.test('a token that is remembered still expires', async () => {
    const connection = await router.connect();
    const status = async (token) => (await connection.exchange(postRequest({ query: '{ __typename }' }, bearer(token)))).status;
    // On a stalled machine it may expire before its first use.
    const token = await eventually('a token to be accepted', async () => {
      const fresh = hs.sign({ exp: now() - 59 });
      return (await status(fresh)) === 200 && fresh;
    });
    await eventually('the token to expire', async () => (await status(token)) === 401);
  });

  await t.test('each key set has its own issuers, audiences and algorithms', async () => {
    for (const claims of [{ iss: 'b', aud: 'shop' }, { iss: 'a', aud: ['bank', 'shop'] }, { iss: 'lasting', exp: undefined }])
      assert.equal(await who(bearer(partner.sign({ ...ada, ...claims }))), 'ada');
    for (const iss of ['c', 'A', ['a'], undefined]) await refuses(bearer(partner.sign({ iss, aud: 'shop' })), /issuer/);
    for (const aud of ['bank', 'shops', [], [['shop']], undefined]) await refuses(bearer(partner.sign({ iss: 'a', aud })), /audience/);
    await refuses(bearer(partner.sign({ iss: 'lasting', exp: 1 })), /expired/);
    await refuses(bearer(hs.sign({ iss: 'a', aud: 'shop' }, { kid: 'partner-hs' })), /No trusted key/);
  });

  await t.test('the first source that has a token counts', async () => {
    const [token, other] = [hs.sign(ada), hs.sign({ sub: 'bob' })];
    for (const headers of [
      { authorization: `bEARER   ${token}`, cookie: `session=${other}` },
      { authorization: `Token ${token}` },
      { 'x-token': token },
      { cookie: `a="; xsession=${other}; session=${token};b=1` },
      { cookie: ['a=1', `session="${token}"`] },
    ])
      assert.equal(await who(headers), 'ada');
    for (const headers of [{}, { authorization: '' }, { cookie: 'session=' }, { cookie: `Session=${token}` }]) assert.equal(await who(headers), null);
    for (const authorization of ['Basic YTpi', token, `Bearer${token}`]) await refuses({ authorization }, /prefix/);
    await refuses({ authorization: 'Bearer' }, /not a signed/);
    await refuses({ authorization: 'Bearer bad', cookie: `session=${token}` }, /not a signed/);
    await refuses({ authorization: [`Bearer ${token}`, 'Bearer forged'] }, /more than once/);
  });

  await t.test('claims reach subgraphs, and a client cannot forge their headers', async () => {
    const forged = { 'x-user': 'eve', X_User: 'eve', 'x-other': 'eve', 'x-roles': 'eve', 'x-claims': 'eve' };
    const received = async (claims) => {
      assert.equal((await ask({ ...forged, ...(claims && bearer(hs.sign(claims))) })).status, 200);
      const { headers } = subgraph.requests.at(-1);
      return [headers['x-user'] ?? headers.x_user, headers['x-roles'], headers['x-claims']];
    };
    const claims = { exp: now() + 99, sub: 7, 'https://shop.example/user': { roles: ['a', 'b'] } };
    assert.deepEqual(await received(claims), ['7', '["a","b"]', JSON.stringify(claims)]);
    assert.deepEqual(await received(), [undefined, 'none', undefined]);
    for (const sub of [undefined, null, 'a\r\nx-admin: 1', 'a\0', ' admin', 'x'.repeat(8001)]) assert.equal((await received({ sub }))[0], undefined);
  });
});

test('a reload applies on_error, ignore_other_prefixes and require_authentication', async (t) => {
  const url = keySetFile(hs);
  const { router, who, refuses } = await start(t, { authentication: authentication({ url }, { ignore_other_prefixes: true }) });
  const configure = (jwt, authorization) => {
    replace(router.files.config, JSON.stringify({ headers: { all: { request: [USER] } }, authentication: authentication({ url }, jwt), authorization }));
    return hangUp(router);
  };
  const [good, expired] = [hs.sign(ada), hs.sign({ ...ada, exp: 1 })];
  assert.equal(await who({ authorization: 'Basic YTpi' }), null);
  await refuses(bearer(expired), /expired/);

  await configure({ on_error: 'Continue' });
  assert.deepEqual([await who(bearer(expired)), await who(bearer(good))], [null, 'ada']);

  await configure({ on_error: 'Continue', header_name: 'X-Jwt', header_value_prefix: 'JWT' }, { require_authentication: true });
  assert.equal(await who({ 'x-jwt': `JWT ${good}` }), 'ada');
  await refuses(bearer(good), /only authenticated/);
  await refuses({ 'x-jwt': `JWT ${expired}` }, /expired/);
  assertRefusal(await router.post({ query: '{ not valid' }), 401, 'AUTH_ERROR');
  assert.equal((await router.get('/health')).status, 200);

  // As an editor on Windows saves it.
  writeFileSync(fileURLToPath(url), `\ufeff${keySet(es)}\r\n`);
  await configure();
  await refuses(bearer(good), /No trusted key/);
  assert.equal(await who(bearer(es.sign(ada))), 'ada');

  replace(router.files.config, JSON.stringify({ authentication: authentication({ url: `${url}.missing` }) }));
  assert.match((await hangUp(router, REFUSED)).reason, /Cannot use the key set .*missing/);
  assert.equal(await who(bearer(es.sign(ada))), 'ada');
});

test('all workers follow the keys at a URL, and keep them through an outage', async (t) => {
  const authority = createAuthority('keys');
  const certificate = createCertificate(authority);
  const server = await startKeyServer(t, [], { scheme: 'https', createServer: (handler) => https.createServer(certificate, handler) });
  server.behave(faults.reply('', 503));
  const file = keySetFile(hs);
  const jwks = [
    { url: `${server.url}?secret=1`, poll_interval: '50ms', certificate_authorities: authority.cert, headers: [{ name: 'X-Key', value: 'k' }] },
    { url: file, poll_interval: '50ms' },
  ];
  const { router, ask, who, refuses } = await start(t, { ...METRICS, authentication: authentication(jwks) });
  const [old, next, filed] = [es, ed, hs].map((key) => bearer(key.sign(ada)));
  const status = async (headers, expected) => {
    await eventually(`status ${expected}`, async () => (await ask(headers)).status === expected);
    for (const response of await Promise.all([1, 2, 3, 4].map(() => ask(headers)))) assert.equal(response.status, expected);
  };

  await refuses(old, /No trusted key/);
  assert.equal(await who(), null);
  await router.waitForLog(/its tokens are refused until it can.*status is 503/);
  const counted = (name, result) => metric(router, `router_${name}_total{result="${result}"}`);
  assert.deepEqual([await counted('token_checks', 'success'), await counted('token_checks', 'failure')], [0, 1]);
  assert.ok((await counted('key_set_reads', 'failure')) > 0 && (await counted('key_set_reads', 'success')) > 0);
  server.publish(es);
  await status(old, 200);
  assert.equal(server.requests.at(-1).headers['x-key'], 'k');
  assert.equal(await counted('token_checks', 'success'), 5);

  for (const fault of [faults.reply('<html>'), faults.reply('{}'), faults.reply('', 500)]) {
    server.behave(fault);
    await server.waitForRequests(server.requests.length + 2);
    assert.equal(await who(bearer(es.sign(ada))), 'ada');
  }
  await router.waitForLog(/last good keys stay in use.*status is 500/);
  assert.equal(countInLog(router, 'last good keys stay in use.*status is 500'), 1);
  // A server that hangs holds up neither requests nor a reload.
  server.behave(() => {});
  await hangUp(router);
  assert.equal(await who(bearer(es.sign(ada))), 'ada');

  server.publish(ed);
  await hangUp(router);
  await status(next, 200);
  await status(old, 401);
  server.publish();
  await status(next, 401);

  await status(filed, 200);
  replace(fileURLToPath(file), keySet(createKey('HS256')));
  await status(filed, 401);
  assert.doesNotMatch(router.log, /secret=1/);
});

test('a key set file that cannot be used stops the start, and is not quoted', async () => {
  const jwks = { url: `file://${tempFile('jwks.json', '{"keys": [\n{"k": s3cret}]}')}` };
  const config = tempFile('router.yaml', JSON.stringify({ authentication: authentication(jwks) }));
  const { status, stderr } = await runRouter(['-s', tempFile('super.graphql', template), '-c', config, '--listen', '127.0.0.1:0']);
  assert.equal(status, 1);
  assert.match(stderr, /Cannot use the key set file:.*jwks\.json .*not JSON: see line 2, column 7/);
  assert.doesNotMatch(stderr, /s3cret/);
});
