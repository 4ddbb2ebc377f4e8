import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import test from 'node:test';
import { gunzipSync } from 'node:zlib';
import { secretOf, signerOf, startSts, tokenOf } from './aws.js';
import { reconfigure } from '../limits/tools.js';
import { compose, eventually, faults, holdPort, postRequest, runRouter, startEventSubgraph, startRouter, startSubgraph, tempFile, tempPath } from '../lib/index.js';
import { METRICS } from '../process/versions.js';
import { scrape } from '../telemetry/metrics.js';

const PLACE = { region: 'eu-west-1', service_name: 'lambda' };
const ROLE = { role_arn: 'arn:aws:iam::1:role/caller', session_name: 'a@b', external_id: 'x y&z' };
const hardcoded = (id, more) => ({ aws_sig_v4: { hardcoded: { ...PLACE, access_key_id: id, secret_access_key: secretOf(id), ...more } } });
const chain = (more) => ({ aws_sig_v4: { default_chain: { ...PLACE, ...more } } });
const forAll = (all, more) => ({ authentication: { subgraph: { all } }, ...more });
const keysOf = (id) => `aws_access_key_id = ${id}\naws_secret_access_key=${secretOf(id)}\n`;

async function setUp(t) {
  const [a, b, sts] = await Promise.all([
    startEventSubgraph(t, { sdl: 'type Query { a: Int } type Mutation { set: Int } type Subscription { tick: Int }' }),
    startSubgraph(t, { sdl: 'type Query { b: Int }' }),
    startSts(t),
  ]);
  const supergraph = compose({ a, b });
  const base = { HOME: tempPath('home'), AWS_ENDPOINT_URL_STS: sts.url };
  const start = (context, config, env) => startRouter(context, { supergraph, config, env: { ...base, ...env } });
  const run = (words, config, env) => runRouter(
    [...words, '-s', tempFile('s.graphql', supergraph), '-c', tempFile('router.yaml', JSON.stringify(config))], { env: { ...base, ...env } });
  const signer = async (router) => {
    await router.data('{ a }');
    return signerOf(a.requests.at(-1));
  };
  return { a, b, sts, start, run, signer };
}

async function checkSignatures(t) {
  const { a, b, start, run, signer } = await setUp(t);
  const router = await start(t, forAll(hardcoded('AKIA1')));
  const configure = (config) => {
    a.reset();
    b.reset();
    return reconfigure(router, config);
  };

  await t.test("queries and mutations; a subgraph's block replaces that of all, and others get none", async () => {
    await configure({ authentication: { subgraph: { all: hardcoded('AKIA1'), subgraphs: { b: hardcoded('AKIA2', { region: 'us-east-2' }) } } } });
    await router.data('{ a b }');
    await router.data('mutation { set }');
    assert.deepEqual([...a.requests, ...b.requests].map(signerOf), ['AKIA1 eu-west-1 lambda', 'AKIA1 eu-west-1 lambda', 'AKIA2 us-east-2 lambda']);
    await configure({ authentication: { subgraph: { subgraphs: { a: hardcoded('AKIA1') } } } });
    await router.data('{ b }');
    assert.equal(b.requests[0].headers.authorization, undefined);
  });

  await t.test('the services that want the digest of the body in a header, by either client', async () => {
    for (const [service, client] of [['appsync', 'auto'], ['vpc-lattice-svcs', 'curl']]) {
      await configure(forAll(hardcoded('AKIA1', { service_name: service }), { traffic_shaping: { all: { http_client: client } } }));
      assert.equal(await signer(router), `AKIA1 eu-west-1 ${service}`);
    }
  });

  await t.test("an escaped path, a query and a rule's host, but nothing that a client sends in the signature's place", async () => {
    const request = [{ propagate: { matching: '.*' } }, { insert: { name: 'host', value: 'api.example' } }];
    await configure(forAll(hardcoded('AKIA1'), { override_subgraph_url: { a: `${a.url}/a%20b:c?z=1&y=%2f+` }, headers: { all: { request } } }));
    await router.post({ query: '{ a }' }, { Authorization: 'Bearer x', 'X-Amz-Date': '1', 'x-amz-security-token': 'x', 'x-amz-content-sha256': 'x', 'x-kept': 'yes' });
    const [{ headers, rawHeaders }] = a.requests;
    assert.equal(signerOf(a.requests[0]), 'AKIA1 eu-west-1 lambda');
    assert.deepEqual([headers.host, headers['x-kept'], rawHeaders.filter((name) => /^authorization$/i.test(name)).length], ['api.example', 'yes', 1]);
  });

  await t.test('compressed bytes, also when they are shared, queued and retried', async () => {
    const all = { compression: 'gzip', deduplicate_query: true, max_connections: 1, retry: { max_attempts: 2, backoff: '1ms' } };
    await configure(forAll(hardcoded('AKIA1'), { traffic_shaping: { all } }));
    a.behaveOnce(faults.reply('', 503), faults.reply({ data: { a: 7 } }));
    assert.deepEqual(await router.data('{ a }'), { a: 7 });
    assert.deepEqual(a.requests.map((request) => [signerOf(request), request.headers['content-encoding'], JSON.parse(gunzipSync(request.body)).query.includes('a')]),
      Array(2).fill(['AKIA1 eu-west-1 lambda', 'gzip', true]));
  });

  await t.test("a subscription's handshake, at its own path", async () => {
    await configure(forAll(hardcoded('AKIA1'), { subscription: { mode: { passthrough: { all: { path: '/ws?b=2&a=1' } } } } }));
    const connection = await router.connect();
    connection.socket.write(postRequest({ query: 'subscription { tick }' }, { accept: 'text/event-stream' }));
    const [source] = await a.waitForSubscriptions(1);
    assert.equal(signerOf({ method: 'GET', target: source.target, headers: source.headers }), 'AKIA1 eu-west-1 lambda');
    connection.close();
  });

  await t.test("the doctor's questions, and the body of a subscription by SSE", async () => {
    const plain = await startSubgraph(t, { sdl: a.sdl });
    const config = { override_subgraph_url: { a: plain.url }, subscription: { mode: { passthrough: { all: { protocol: 'sse' } } } } };
    await run(['doctor'], forAll(hardcoded('AKIA3'), config));
    assert.deepEqual(new Set(plain.requests.map(signerOf)), new Set(['AKIA3 eu-west-1 lambda']));
    assert.match(plain.requests.at(-1).query, /^subscription/);
  });
}

async function checkSources(t) {
  const { sts, start, run, signer } = await setUp(t);
  const token = tempFile('token', '\ufeffa.b+c\r\n');
  const profiles = {
    AWS_SHARED_CREDENTIALS_FILE: tempFile('credentials', `\ufeff# Keys\n[default]\n${keysOf('AKIAD')}[ base ] ; ours\n${keysOf('AKIAB')}[own]\n${keysOf('AKIAO')}`.replaceAll('\n', '\r\n')),
    AWS_CONFIG_FILE: tempFile('config', `[base]\nrole_arn = not-a-profile\n[profile first]\nrole_arn = one # a role\nsource_profile = base
[profile second]\nrole_arn = two\nsource_profile = first\nexternal_id = e\nduration_seconds = 900\n[profile own]\nrole_arn = self\nsource_profile = own
[profile web]\nrole_arn = web\nweb_identity_token_file = ${token}\n[profile circle]\nrole_arn = r\nsource_profile = circle\n[profile sso]\nsso_session = s`),
  };
  const identity = { AWS_WEB_IDENTITY_TOKEN_FILE: token, AWS_ROLE_ARN: 'pod', AWS_ROLE_SESSION_NAME: 'pod-1' };
  const environment = { AWS_ACCESS_KEY_ID: 'ASIAE', AWS_SECRET_ACCESS_KEY: secretOf('ASIAE'), AWS_SESSION_TOKEN: tokenOf('ASIAE') };
  const describe = (request) => {
    if (request.method === 'GET') return `GET ${request.target} ${request.headers.authorization}`;
    const { Version, ...form } = request.form;
    assert.equal(Version, '2011-06-15');
    return Object.values(form).join() + (request.headers.authorization ? ` by ${signerOf(request)}` : '');
  };

  for (const [name, all, env, keyId, asked] of [
    ['the environment, before all else', chain(), { ...environment, ...profiles, ...identity }, 'ASIAE', []],
    ['the default profile', chain(), { ...profiles, ...identity }, 'AKIAD', []],
    ["the config's profile, before the variable's", chain({ profile_name: 'base' }), { ...profiles, AWS_PROFILE: 'own' }, 'AKIAB', []],
    ['a chain of profiles', chain(), { ...profiles, AWS_PROFILE: 'second' }, 'ASIA2',
      ['AssumeRole,one,router by AKIAB eu-west-1 sts', 'AssumeRole,two,router,900,e by ASIA1 eu-west-1 sts']],
    ['a profile that is its own source', chain({ profile_name: 'own' }), profiles, 'ASIA1', ['AssumeRole,self,router by AKIAO eu-west-1 sts']],
    ["a profile's web identity", chain({ profile_name: 'web' }), profiles, 'ASIA1', ['AssumeRoleWithWebIdentity,web,router,a.b+c']],
    ['a web identity that assumes a role', chain({ assume_role: ROLE }), identity, 'ASIA2',
      ['AssumeRoleWithWebIdentity,pod,pod-1,a.b+c', `AssumeRole,${ROLE.role_arn},a@b,x y&z by ASIA1 eu-west-1 sts`]],
    ["the config's key, which assumes a role", hardcoded('AKIA1', { assume_role: ROLE }), environment, 'ASIA1', [`AssumeRole,${ROLE.role_arn},a@b,x y&z by AKIA1 eu-west-1 sts`]],
    ["a container's endpoint that the config names", chain({ credentials_url: `${sts.url}/v2/c` }), { AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: token }, 'ASIA1', ['GET /v2/c a.b+c']],
  ]) {
    await t.test(name, async (context) => {
      Object.assign(sts, { requests: [], issued: 0 });
      assert.equal(await signer(await start(context, forAll(all), env)), `${keyId} eu-west-1 lambda`);
      assert.deepEqual(sts.requests.map(describe), asked);
    });
  }

  const refusal = '<ErrorResponse><Error><Code>AccessDenied</Code><Message>Not yours.\nt0ken</Message></Error></ErrorResponse>';
  const closed = await holdPort(t);
  for (const [name, all, env, message, answer] of [
    ['an endpoint that only the environment names', chain(), { AWS_CONTAINER_CREDENTIALS_FULL_URI: sts.url }, /no AWS credentials for the subgraph "a".*only if credentials_url/],
    ['half a key', chain(), { AWS_ACCESS_KEY_ID: 'AKIA1' }, /secret is missing from the environment/],
    ['a token with a line break', chain(), { ...environment, AWS_SESSION_TOKEN: 't0ken\r\nx: y' }, /characters that it cannot have/],
    ['a profile that is missing', chain({ profile_name: 'nobody' }), profiles, /no profile "nobody"/],
    ['a circle of profiles', chain({ profile_name: 'circle' }), profiles, /in a circle/],
    ['a profile for SSO', chain({ profile_name: 'sso' }), profiles, /sso_session, which is not supported/],
    ['a token file that is missing', chain(), { ...identity, AWS_WEB_IDENTITY_TOKEN_FILE: `${token}.gone` }, /token\.gone: Cannot read/],
    ['a refusal', chain(), identity, /refused the role pod with status 403: AccessDenied Not yours\.\n/, (response) => response.writeHead(403).end(refusal)],
    ['an answer that is not of STS', chain(), identity, /no time of expiry/, (response) => response.end('<html>')],
    ['no STS', chain(), { ...identity, AWS_ENDPOINT_URL_STS: `http://127.0.0.1:${closed.port}` }, /No answer came from STS/],
    ['two sources', { aws_sig_v4: { ...chain().aws_sig_v4, ...hardcoded('AKIA1').aws_sig_v4 } }, {}, /takes either "hardcoded" or "default_chain"/],
    ['no source', { aws_sig_v4: {} }, {}, /takes either/],
    ['no service', chain({ service_name: undefined }), {}, /needs "service_name"/],
    ['a region that would name another host', chain({ region: 'a/b' }), {}, /must be a region such as/],
  ]) {
    await t.test(`${name} stops the start`, async () => {
      Object.assign(sts, { requests: [], answer });
      const { status, stdout, stderr } = await run(['--listen', '127.0.0.1:0'], forAll(all), env);
      assert.match(stderr, message);
      assert.deepEqual([status, sts.requests.length], [1, answer ? 1 : 0]);
      assert.doesNotMatch(stdout + stderr, /t0ken|s3cret/);
    });
  }
}

async function checkRenewal(t) {
  const { a, sts, start, signer } = await setUp(t);
  const token = tempFile('token', 'first');
  sts.lifetimeMs = 2000;
  const router = await start(t, forAll(chain(), METRICS), { AWS_WEB_IDENTITY_TOKEN_FILE: token, AWS_ROLE_ARN: 'pod' });
  writeFileSync(token, 'second');
  await eventually('a renewal', async () => sts.requests.at(-1).form.WebIdentityToken === 'second' && (await signer(router)) !== 'ASIA1 eu-west-1 lambda');

  sts.answer = (response) => response.writeHead(500).end();
  await router.waitForLog(/AWS credentials cannot be renewed.*status 500/);
  await reconfigure(router, forAll(chain(), { ...METRICS, supergraph: { introspection: true } }));
  const last = `ASIA${sts.issued} eu-west-1 lambda`;
  assert.equal(await signer(router), last);
  const signed = async (failed) => (await scrape(router))
    .get('apollo_router_operations_authentication_aws_sigv4_total', { subgraph_service_name: 'a', authentication_aws_sigv4_failed: failed }) ?? 0;
  await eventually('the credentials to expire', async () => (await signer(router)) && signed('true'));
  assert.equal((await signed('false')) + (await signed('true')), a.requests.length);
  assert.ok((await signed('false')) > 0);

  sts.answer = null;
  await router.waitForLog(/can be renewed again/);
  assert.notEqual(await signer(router), last);

  // A renewal that hangs holds up neither requests nor the end of the process.
  await new Promise((resolve) => (sts.answer = resolve));
  await signer(router);
  await router.stop();
  assert.doesNotMatch(router.log, /t0ken|s3cret/);
}

// Each has its own servers, and mostly waits.
test('signing', { concurrency: true }, (t) => Promise.all([
  t.test('what is signed', checkSignatures),
  t.test('where credentials come from', checkSources),
  t.test('credentials are renewed before they expire, for all workers, and outlast a reload and an outage of STS', checkRenewal),
]));
