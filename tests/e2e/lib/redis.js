// Debian's Redis, on a free loopback port and with nothing on disk.
import { execFileSync } from 'node:child_process';
import { existsSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { defer } from './cleanup.js';
import { tempPath } from './files.js';
import { freePort } from './ports.js';
import { Child } from './process.js';

/** Installing redis-server would start one. It is only a link to this program, which looks at its own name. */
function linkServer() {
  const candidates = process.env.PATH.split(delimiter).map((folder) => join(folder, 'redis-check-rdb'));
  const program = candidates.find(existsSync);
  if (!program) throw new Error('redis-check-rdb, of the package redis-tools, is not installed');
  const link = tempPath('redis-server');
  symlinkSync(program, link);
  return link;
}

class Redis {
  #command;
  #child;

  /** `url` has no password. `socket` is a unix socket, which serves too. */
  constructor(port, { password, tls, args = [], host = '127.0.0.1', sentinel }) {
    const program = linkServer();
    this.port = port;
    this.url = `${tls ? 'rediss' : 'redis'}://${host}:${port}`;
    this.socket = join(dirname(program), 'socket');
    this.password = password;
    const settings = {
      bind: host, port: tls ? 0 : port, unixsocket: this.socket, dir: dirname(program), save: '',
      ...(password && { requirepass: password }),
      ...(tls && { 'tls-port': port, 'tls-cert-file': tls.certFile, 'tls-key-file': tls.keyFile, 'tls-ca-cert-file': tls.caFile }),
    };
    const file = join(dirname(program), 'sentinel.conf');
    if (sentinel) writeFileSync(file, sentinel.map((line) => `sentinel ${line}\n`).join(''));
    this.#command = [program, ...(sentinel ? [file, '--sentinel'] : []), ...Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]), ...args];
  }

  /** Also after `stop`, on the same port and empty. */
  async start() {
    this.#child = new Child(this.#command);
    await this.#child.waitForLog(/ready to accept connections|\+monitor/i);
  }

  async stop() {
    this.#child.killGroup();
    await this.#child.waitForExit();
  }

  /** Connections stay open, but nothing is answered until `thaw`. */
  freeze() {
    this.#child.signal('SIGSTOP');
  }

  thaw() {
    this.#child.signal('SIGCONT');
  }

  /** What redis-cli prints for a command, as lines. */
  call(...words) {
    const env = { PATH: process.env.PATH, ...(this.password && { REDISCLI_AUTH: this.password }) };
    const output = execFileSync('redis-cli', ['-s', this.socket, ...words.map(String)], { env, encoding: 'utf8' });
    return output.split(/\r?\n/).filter(Boolean);
  }
}

/**
 * Options: `password`; `tls: { certFile, keyFile, caFile }`, which asks clients for a certificate; more `args`; a loopback `host`
 * and a `port`; and `sentinel`, the directives that make it one.
 */
export async function startRedis(t, options = {}) {
  const port = options.port ?? await freePort(t);
  const redis = new Redis(port, options);
  defer(t, () => redis.stop());
  await redis.start();
  return redis;
}
