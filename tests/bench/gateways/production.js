// What the production workloads turn on: gzip, JWT, header rules, metrics, tracing and the access log.
import { generateKeyPairSync, sign } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { exchangeText, HOST } from './loopback.js';

const ISSUER = 'https://login.example.com';
const AUDIENCE = 'graph';
const SAMPLED_SHARE = 0.1;
export const EXPORT_DELAY_MS = 250;

const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');

// Gives the clients' headers, and each gateway's settings for the port that it listens on.
export function prepareProduction(directory, collectorPort) {
  const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const keys = join(directory, 'jwks.json');
  writeFileSync(keys, JSON.stringify({ keys: [{ ...publicKey.export({ format: 'jwk' }), kid: 'one', alg: 'RS256', use: 'sig' }] }));
  const claims = { iss: ISSUER, aud: AUDIENCE, sub: 'user-1', scope: 'read write', exp: Math.floor(Date.now() / 1000) + 86_400 };
  const signed = `${encode({ alg: 'RS256', kid: 'one', typ: 'JWT' })}.${encode(claims)}`;
  const authorization = `Bearer ${signed}.${sign('sha256', Buffer.from(signed), privateKey).toString('base64url')}`;

  const endpoint = `http://${HOST}:${collectorPort}/v1/traces`;
  const otlp = { enabled: true, protocol: 'http', endpoint, batch_processor: { scheduled_delay: `${EXPORT_DELAY_MS}ms` } };
  const accepted = { issuers: [ISSUER], audiences: [AUDIENCE] };
  const headers = {
    all: { request: [{ propagate: { named: 'authorization' } }, { propagate: { named: 'x-tenant' } }, { insert: { name: 'x-gateway', value: 'bench' } }] },
  };
  return {
    authorization,
    headers: { authorization, 'accept-encoding': 'gzip', 'x-tenant': 'acme' },
    router: (port) => ({
      server: { http: { compression: { enabled: true } } },
      authentication: { router: { jwt: { jwks: [{ url: `file://${keys}`, ...accepted }] } } },
      authorization: { require_authentication: true },
      headers: { all: { request: { operations: headers.all.request } } },
      telemetry: {
        access_log: true,
        exporters: {
          metrics: { prometheus: { enabled: true, listen: `${HOST}:${port}` } },
          tracing: { common: { sampler: SAMPLED_SHARE }, otlp },
        },
      },
    }),
    // It compresses by default. With a port of their own, its metrics would be served on every address.
    hiveRouter: {
      jwt: { enabled: true, require_authentication: true, jwks_providers: [{ source: 'file', path: keys }], ...accepted },
      headers,
      log: { level: 'info', format: 'json' },
      telemetry: {
        metrics: { exporters: [{ kind: 'prometheus', enabled: true }] },
        tracing: { collect: { sampling: SAMPLED_SHARE }, exporters: [{ kind: 'otlp', ...otlp }] },
      },
    },
  };
}

// Throws unless the gateway has shown each of the six at work, over `totals` of its runs.
export async function checkProduction(port, totals) {
  const anonymous = await exchangeText(port, '/graphql', { query: '{__typename}' }).catch((error) => error.message);
  const evidence = {
    gzip: totals.uncompressedSamples === 0,
    JWT: /^status 40[13]/.test(anonymous),
    'header rules': totals.withTenant === totals.fetches,
    metrics: /^http_server_request_duration\w*_count/m.test(await exchangeText(port, '/metrics')),
    tracing: totals.spanBytes > 0,
    'the access log': totals.logLines >= totals.requests,
  };
  const lacking = Object.keys(evidence).filter((name) => !evidence[name]);
  if (lacking.length > 0) throw new Error(`skipped work: no sign of ${lacking.join(', ')}`);
}
