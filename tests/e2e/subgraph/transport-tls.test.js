// Certificates, protocol choice, proxies and addresses of subgraphs.
import assert from 'node:assert/strict';
import http2 from 'node:http2';
import https from 'node:https';
import { networkInterfaces } from 'node:os';
import test from 'node:test';
import { outsideTest } from '../lib/cleanup.js';
import { compose, runRouter, startSubgraph, tempFile, tempPath } from '../lib/index.js';
import { createAuthority, createCertificate, hashedFolderOf } from './certificates.js';
import { ECHO, startEcho, times } from './echo.js';
import { startProxy } from './proxy.js';

const authority = createAuthority('ours');
const stranger = createAuthority('theirs');
const intermediate = createAuthority('between', stranger);
const identity = createCertificate(authority);
const trusting = (more) => ({ tls: { subgraph: { all: { certificate_authorities: authority.cert, ...more } } } });
const secure = (options) => ({ scheme: 'https', createServer: (handler) => https.createServer({ ...identity, ...options }, handler) });
const negotiating = { scheme: 'https', createServer: (handler) => http2.createSecureServer({ ...identity, allowHTTP1: true }, handler) };
const presenting = ({ cert, key }) => trusting({ client_authentication: { certificate_chain: cert, key } });
const named = (host) => (url) => url.replace('127.0.0.1', host);
const holding = (names, commonName, host = '127.0.0.1') =>
  ({ server: secure(createCertificate(authority, names, commonName)), config: trusting(), url: named(host) });
const demanding = secure({ requestCert: true, ca: authority.cert });

const HANDSHAKES = {
  'an authority of our own, and a name': [{ server: secure(), config: trusting(), url: named('localhost') }, /^hello$/],
  'an authority that the system does not know': [{ server: secure() }, /certificate/],
  'an authority in SSL_CERT_FILE': [{ server: secure(), env: { SSL_CERT_FILE: authority.certFile } }, /^hello$/],
  'an authority in SSL_CERT_DIR': [{ server: secure(), env: { SSL_CERT_DIR: hashedFolderOf(authority) } }, /^hello$/],
  'our own authorities replace those': [{
    server: secure(createCertificate(stranger)),
    config: trusting(),
    env: { SSL_CERT_FILE: stranger.certFile, SSL_CERT_DIR: hashedFolderOf(stranger) },
  }, /certificate/],
  'another authority than ours': [{ server: secure(createCertificate(stranger)), config: trusting() }, /certificate/],
  'a certificate for another name': [{ server: secure(createCertificate(authority, 'DNS:other.test')), config: trusting() }, /subject name/],
  'verification turned off': [{ server: secure(), config: { tls: { subgraph: { all: { insecure_skip_verify: true } } } } }, /^hello$/],
  'a client certificate': [{ server: demanding, config: presenting(createCertificate(authority)) }, /^hello$/],
  'a client certificate that is missing': [{ server: demanding, config: trusting() }, /^SUBREQUEST_HTTP_ERROR/],
  'http2only against HTTP/1.1': [{ server: secure(), config: trusting(), shaping: { experimental_http2: 'http2only' } }, /HTTP\/2/],
  'an intermediate authority of our own': [{
    server: secure(createCertificate(intermediate)),
    config: trusting({ certificate_authorities: intermediate.cert }),
  }, /^hello$/],
  'TLS 1.2': [{ server: secure({ maxVersion: 'TLSv1.2' }), config: trusting() }, /^hello$/],
  'TLS 1.1': [{ server: secure({ minVersion: 'TLSv1', maxVersion: 'TLSv1.1', ciphers: 'DEFAULT@SECLEVEL=0' }), config: trusting() }, /protocol version/],
  'an address, and only a name': [holding('DNS:127.0.0.1'), /subject name/],
  'an address as the common name': [holding(null, '127.0.0.1'), /^hello$/],
  'a name as the common name': [holding(null, 'localhost', 'localhost'), /^hello$/],
  'a common name beside an address': [holding('IP:127.0.0.1', 'localhost', 'localhost'), /subject name/],
};

for (const [name, [options, expected]] of Object.entries(HANDSHAKES)) {
  test(`TLS: ${name}`, () => Promise.all(['auto', 'curl'].map((client) => outsideTest(async (t) => {
    const { subgraph, echo } = await startEcho(t, { ...options, shaping: { ...options.shaping, http_client: client } });
    const answer = await echo();
    assert.match(answer, expected, `${client}: ${answer}`);
    assert.equal(subgraph.requests.length, answer === 'hello' ? 1 : 0);
  }))));
}

test('a burst shares one HTTP/2 connection, unless HTTP/2 is disabled', async (t) => {
  for (const [setting, version, connections] of [['enable', '2.0', 1], ['disable', '1.1', 8]]) {
    const { subgraph, echo } = await startEcho(t, { server: negotiating, config: trusting(), shaping: { experimental_http2: setting }, workers: 1 });
    const release = subgraph.hold();
    const answers = times(8, () => echo());
    await subgraph.waitForRequests(8);
    release();
    assert.deepEqual(await answers, Array(8).fill('hello'));
    assert.deepEqual([subgraph.requests[0].httpVersion, subgraph.connections], [version, connections]);
    assert.match(subgraph.requests[0].headers['accept-encoding'], /gzip/);
  }
});

test('cleartext HTTP/2 opens another connection when one has no streams left', async (t) => {
  const server = { createServer: (handler) => http2.createServer({ settings: { maxConcurrentStreams: 2 } }, handler) };
  const { subgraph, echo } = await startEcho(t, { server, shaping: { experimental_http2: 'http2only' }, workers: 1 });
  await echo();
  const release = subgraph.hold();
  const answers = times(4, () => echo());
  await subgraph.waitForRequests(5);
  release();
  assert.deepEqual(await answers, Array(4).fill('hello'));
  assert.equal(subgraph.connections, 2);
});

test("a proxy gets the subgraph's name and its own credentials, whatever the environment says", async (t) => {
  const proxy = await startProxy(t);
  const shaping = { proxy: proxy.url.replace('//', '//ada:p%40ss@') };
  const { subgraph, echo } = await startEcho(t, { shaping, url: named('localhost'), env: { no_proxy: '*' } });
  assert.equal(await echo(), 'hello');
  assert.equal(proxy.requests[0].url, `http://localhost:${subgraph.port}/graphql`);
  assert.equal(proxy.requests[0].headers['proxy-authorization'], `Basic ${btoa('ada:p@ss')}`);
});

test("the environment's proxy is never used", async (t) => {
  const proxy = await startProxy(t);
  const env = { http_proxy: proxy.url, https_proxy: proxy.url, all_proxy: proxy.url };
  const { echo } = await startEcho(t, { server: secure(), config: trusting(), env });
  assert.equal(await echo(), 'hello');
  assert.equal(proxy.requests.length, 0);
});

const hasIpv6 = Object.values(networkInterfaces()).flat().some(({ address }) => address === '::1');

for (const client of ['auto', 'curl']) {
  const shaping = { http_client: client };

  test(`http_client ${client}: IPv6`, { skip: !hasIpv6 }, async (t) => {
    const { subgraph, echo } = await startEcho(t, { shaping, server: { address: { host: '::1', port: 0 } } });
    assert.equal(await echo(), 'hello');
    assert.equal(subgraph.requests[0].headers.host, `[::1]:${subgraph.port}`);
  });

  test(`http_client ${client}: a name, credentials and a query in the URL`, async (t) => {
    const { subgraph, echo } = await startEcho(t, { shaping, url: (url) => `${named('ada:secret@localhost')(url)}?a=b` });
    assert.equal(await echo(), 'hello');
    const [{ target, headers }] = subgraph.requests;
    assert.deepEqual([target, headers.host], ['/graphql?a=b', `localhost:${subgraph.port}`]);
    assert.equal(headers.authorization, `Basic ${btoa('ada:secret')}`);
  });
}

test('override_subgraph_url, to a path on a unix socket', async (t) => {
  const other = await startSubgraph(t, { ...ECHO, address: { path: tempPath('other.sock') } });
  const { subgraph, echo } = await startEcho(t, { config: { override_subgraph_url: { echo: `${other.url}?path=/api` } } });
  assert.equal(await echo(), 'hello');
  assert.deepEqual([subgraph.requests.length, other.requests[0].target], [0, '/api']);
});

test('what cannot work is refused at the start', async () => {
  const cases = [
    ['localhost:4001', {}, /supergraph\.graphql:\d+:\d+: .*"echo" has no usable URL.*override_subgraph_url/],
    ['https://localhost/', presenting({ ...identity, key: stranger.key }), /key does not belong/],
    ['https://localhost/', trusting({ certificate_authorities: authority.cert.replace(/\n.{8}/, '\n') }), /damaged/],
    ['http://localhost/', { traffic_shaping: { all: { experimental_http2: 'http2only', http_client: 'curl' } } }, /HTTP\/2 without TLS/],
  ];
  for (const [url, config, message] of cases) {
    const supergraph = tempFile('supergraph.graphql', compose({ echo: { sdl: ECHO.sdl, url } }));
    const { status, stderr } = await runRouter(['-s', supergraph, '-c', tempFile('router.yaml', JSON.stringify(config)), '--listen', '127.0.0.1:0']);
    assert.notEqual(status, 0);
    assert.match(stderr, message);
  }
});
