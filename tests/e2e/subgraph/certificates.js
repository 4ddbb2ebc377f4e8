// Throw-away certificates, made by the openssl command.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { tempPath } from '../lib/index.js';

function issue(name, extensions, authority) {
  const [keyFile, certFile] = [tempPath('key.pem'), tempPath('cert.pem')];
  execFileSync('openssl', [
    ...['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-days', '2'],
    ...['-subj', `/CN=${name}`, '-keyout', keyFile, '-out', certFile],
    ...extensions.flatMap((extension) => ['-addext', extension]),
    ...(authority ? ['-CA', authority.certFile, '-CAkey', authority.keyFile] : []),
  ], { stdio: 'pipe' });
  return { keyFile, certFile, key: readFileSync(keyFile, 'utf8'), cert: readFileSync(certFile, 'utf8') };
}

/** A root, or with a `parent` an intermediate one. */
export const createAuthority = (name, parent) => issue(name, [], parent);

/** A folder in which OpenSSL finds the authority. */
export function hashedFolderOf({ certFile }) {
  execFileSync('openssl', ['rehash', dirname(certFile)]);
  return dirname(certFile);
}

/** `{ key, cert }` for a server or a client. `names` may be null. */
export function createCertificate(authority, names = 'DNS:localhost,IP:127.0.0.1', commonName = 'leaf') {
  const { key, cert } = issue(commonName, ['basicConstraints=CA:FALSE', ...(names ? [`subjectAltName=${names}`] : [])], authority);
  return { key, cert };
}
