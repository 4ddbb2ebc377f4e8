// Debian's nginx, as one process on free loopback ports.
import { dirname } from 'node:path';
import { defer } from './cleanup.js';
import { ROOT, tempFile } from './files.js';
import { holdPort } from './ports.js';
import { Child } from './process.js';

/**
 * Serves `location /` with the given directives. Gives `{ url, child }`.
 *
 *   identity  `{ cert, key }`, for TLS
 *   http2     whether it speaks that
 *   http      more directives for the `http` block
 */
export async function startNginx(t, location, { identity, http2, http = '' } = {}) {
  const { port, release } = await holdPort(t);
  await release();
  const folders = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path ${name};`);
  const config = tempFile('nginx.conf', `
    daemon off; master_process off; pid nginx.pid; error_log stderr notice;
    events { worker_connections 1000; }
    http {
      access_log off; ${folders.join(' ')} ${http}
      server {
        listen 127.0.0.1:${port} ${identity ? 'ssl' : ''} ${http2 ? 'http2' : ''};
        ssl_protocols TLSv1.2 TLSv1.3;
        ${identity ? `ssl_certificate ${tempFile('cert.pem', identity.cert)}; ssl_certificate_key ${tempFile('key.pem', identity.key)};` : ''}
        location / { ${location} }
      }
    }`);
  const env = { PATH: `${ROOT}/build/tools:${process.env.PATH}` };
  const child = new Child(['nginx', '-e', 'stderr', '-p', dirname(config), '-c', config], { env });
  defer(t, () => {
    child.killGroup();
    return child.waitForExit();
  });
  await child.waitForLog(/getrlimit/);
  return { url: `${identity ? 'https' : 'http'}://127.0.0.1:${port}/graphql`, child };
}
