// AWS's side, on loopback: a check of signatures, and a mock of STS and of a container's endpoint.
import assert from 'node:assert/strict';
import { createHash, createHmac } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { buffer } from 'node:stream/consumers';
import { defer } from '../lib/index.js';

const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
const hmac = (key, text) => createHmac('sha256', key).update(text).digest();
const escape = (text) => encodeURIComponent(text).replace(/[!'()*]/g, (c) => `%${c.charCodeAt(0).toString(16).toUpperCase()}`);

export const secretOf = (keyId) => `s3cret/of+${keyId}`;
export const tokenOf = (keyId) => `t0ken/of+${keyId}==`;

/** Fails unless the request is signed with its key's `secretOf`. Gives "KEY REGION SERVICE". */
export function signerOf({ method = 'POST', target, headers, body = '' }) {
  const form = /^AWS4-HMAC-SHA256 Credential=([^/]+)\/(\S+), SignedHeaders=(\S+), Signature=(\w+)$/;
  assert.match(headers.authorization ?? '', form);
  const [, keyId, scope, names, signature] = form.exec(headers.authorization);
  const [, region, service] = scope.split('/');
  const time = headers['x-amz-date'];
  assert(Math.abs(Date.parse(time.replace(/(....)(..)(..)T(..)(..)/, '$1-$2-$3T$4:$5:')) - Date.now()) < 300_000, time);
  assert.deepEqual(names.split(';'), ['host', ...Object.keys(headers).filter((name) => name.startsWith('x-amz-')).sort()]);
  assert.equal(headers['x-amz-security-token'], keyId.startsWith('ASIA') ? tokenOf(keyId) : undefined);
  const payload = service === 'vpc-lattice-svcs' ? 'UNSIGNED-PAYLOAD' : sha256(body);
  assert.equal(headers['x-amz-content-sha256'], ['appsync', 'vpc-lattice-svcs'].includes(service) ? payload : undefined);

  const [path, query] = target.split('?');
  const canonical = [
    method,
    path.split('/').map(escape).join('/'),
    [...new URLSearchParams(query)].map((pair) => pair.map(escape).join('=')).sort().join('&'),
    names.split(';').map((name) => `${name}:${headers[name]}\n`).join(''),
    names,
    payload,
  ].join('\n');
  const key = [time.slice(0, 8), region, service, 'aws4_request'].reduce(hmac, `AWS4${secretOf(keyId)}`);
  assert.equal(signature, hmac(key, ['AWS4-HMAC-SHA256', time, scope, sha256(canonical)].join('\n')).toString('hex'));
  return `${keyId} ${region} ${service}`;
}

/** Gives out the keys ASIA1, ASIA2 and so on, which last `lifetimeMs`. If `answer` is set, it answers instead. */
export async function startSts(t) {
  const sts = { requests: [], issued: 0, lifetimeMs: 3_600_000, answer: null };
  const server = http.createServer(async (incoming, response) => {
    const { method, url: target, headers } = incoming;
    const body = await buffer(incoming);
    sts.requests.push({ method, target, headers, body, form: Object.fromEntries(new URLSearchParams(`${body}`)) });
    if (sts.answer) return sts.answer(response);
    const AccessKeyId = `ASIA${++sts.issued}`;
    const given = { AccessKeyId, SecretAccessKey: secretOf(AccessKeyId), Expiration: new Date(Date.now() + sts.lifetimeMs).toISOString() };
    if (method === 'GET') return response.end(JSON.stringify({ ...given, Token: tokenOf(AccessKeyId) }));
    const elements = Object.entries({ ...given, SessionToken: tokenOf(AccessKeyId) }).map(([name, text]) => `<${name}>${text}</${name}>`);
    return response.end(`<AssumeRoleResponse><AssumeRoleResult><Credentials>\n${elements.join('\n')}</Credentials></AssumeRoleResult></AssumeRoleResponse>`);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(t, () => server.close().closeAllConnections());
  return Object.assign(sts, { url: `http://127.0.0.1:${server.address().port}` });
}
