import { join, resolve } from 'node:path';
import { defer } from './cleanup.js';
import { Client } from './client.js';
import { ROOT, tempFile } from './files.js';
import { Child } from './process.js';

/** The binary under test. */
export const BINARY = resolve(process.env.ROUTER ?? join(ROOT, 'build/router'));

const LISTENING = /(?:exposed at|listening on) https?:\/\/\[?([\w.:]+?)\]?:(\d+)[^\d:.\]]/i;
const SANITIZER_REPORT = /(?:ERROR|WARNING|FATAL|SUMMARY): \w+Sanitizer|: runtime error: /;

/** The developer's own router and proxy settings must not reach a test. */
function environment(extra) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(APOLLO|AWS|HIVE|OTEL|KUBERNETES)_|^RUST_LOG$|_proxy$/i.test(name));
  return { UBSAN_OPTIONS: 'print_stacktrace=1', ...Object.fromEntries(inherited), ...extra };
}

function checkSanitizers(child) {
  if (SANITIZER_REPORT.test(child.log)) throw child.failure('a sanitizer reported a fault');
}

/** Runs the binary to its end and gives `{ status, stdout, stderr }`. Fails if it crashes. */
export async function runRouter(args, { env, cwd, input, wrapper = [] } = {}) {
  const child = new Child([...wrapper, BINARY, ...args], { env: environment(env), cwd, input });
  const { status, signal } = await child.waitForExit();
  checkSanitizers(child);
  if (signal || status < 0) throw child.failure(`the router ended with ${signal ?? status}`);
  return { status, stdout: child.stdout, stderr: child.stderr };
}

class Router extends Client {
  #stopped;

  constructor(child, files) {
    super();
    /** `child.pid`, `child.signal(name)`, `child.stdout`, `child.waitForExit()` and so on. */
    this.child = child;
    /** The paths `supergraph` and `config`, for tests that change them. */
    this.files = files;
  }

  get log() {
    return this.child.log;
  }

  waitForLog(pattern, from) {
    return this.child.waitForLog(pattern, from);
  }

  /** Sends SIGTERM, and fails unless the router exits with status 0 and no sanitizer report. */
  stop() {
    return (this.#stopped ??= this.#stop());
  }

  async #stop() {
    this.dropConnections();
    this.child.signal('SIGTERM');
    const { status, signal } = await this.child.waitForExit();
    checkSanitizers(this.child);
    if (status !== 0) throw this.child.failure(`the router ended with ${signal ?? `status ${status}`}`);
  }
}

/**
 * Starts the router on a free port and gives a `Client` for it.
 *
 *   supergraph  SDL, as text or bytes
 *   config      an object, or YAML text
 *   workers     2 by default, so that ThreadSanitizer has something to see; null leaves the flag out
 *   listen      the value of --listen; null leaves the flag out
 *   address     where to connect, for when the log will not say: `{ host, port }` or `{ path }`
 *   args, env   more flags and variables
 *   wrapper     a command to run the binary through, such as ['prlimit', '--nofile=64']
 *   binary      another copy of the router
 */
export async function startRouter(t, options) {
  const { supergraph, config, workers = 2, listen = '127.0.0.1:0', address, args = [], env, wrapper = [], binary = BINARY } = options;
  const files = {
    supergraph: supergraph && tempFile('supergraph.graphql', supergraph),
    // JSON is YAML.
    config: config && tempFile('router.yaml', typeof config === 'string' ? config : JSON.stringify(config, null, 2)),
  };
  const flags = Object.entries({ ...files, workers, listen })
    .filter(([name, value]) => value && !args.includes(`--${name}`))
    .flatMap(([name, value]) => [`--${name}`, String(value)]);
  const child = new Child([...wrapper, binary, ...flags, ...args], { env: environment(env) });
  const router = new Router(child, files);
  defer(t, () => router.stop());

  if (address) {
    router.address = address;
    await child.waitUntil('an answer', () => router.get('/health').catch(() => null));
  } else {
    const [, host, port] = await child.waitForLog(LISTENING);
    router.address = { host, port: Number(port) };
  }
  return router;
}
