import { spawn } from 'node:child_process';
import { eventually, within } from './time.js';

const MAX_OUTPUT = 16 * 1024 * 1024;
const running = new Set();

// A test file that dies or is interrupted leaves no process behind.
process.on('exit', () => running.forEach((child) => child.killGroup()));
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(1));

/** A child process in a process group of its own, with its output captured. */
export class Child {
  #process;
  #name;
  #closed;
  stdout = '';
  stderr = '';
  /** Both streams, in order of arrival. */
  log = '';
  /** `{ status, signal }` once it has ended. */
  ending = null;

  constructor([command, ...args], { env = process.env, cwd, input } = {}) {
    this.#name = command;
    this.#process = spawn(command, args, { env, cwd, detached: true });
    running.add(this);
    for (const stream of ['stdout', 'stderr']) {
      this.#process[stream].setEncoding('utf8').on('data', (text) => {
        if (this.log.length > MAX_OUTPUT) this.stdout = this.stderr = this.log = '';
        this[stream] += text;
        this.log += text;
      });
    }
    // A child is free to exit without reading its input.
    this.#process.stdin.on('error', () => {}).end(input);
    this.#process.on('error', (error) => (this.log += `${error.message}\n`));
    this.#closed = new Promise((resolve) => {
      this.#process.on('close', (status, signal) => {
        running.delete(this);
        resolve((this.ending = { status, signal }));
      });
    });
  }

  get pid() {
    return this.#process.pid;
  }

  signal(name) {
    this.#process.kill(name);
  }

  killGroup(signal = 'SIGKILL') {
    try {
      if (!this.ending) process.kill(-this.pid, signal);
    } catch {
      // It ended meanwhile.
    }
  }

  /** Like `eventually`, but fails at once if the process ends, and shows its output. */
  async waitUntil(what, probe) {
    try {
      return await eventually(what, async () => {
        const { ending } = this;
        const value = await probe();
        if (!value && ending) throw new Error(`${this.#name} ended with ${JSON.stringify(ending)} before ${what}`);
        return value;
      });
    } catch (error) {
      throw this.failure(error.message);
    }
  }

  /** The match of `pattern` in the output from offset `from` on, once it is there. */
  waitForLog(pattern, from = 0) {
    return this.waitUntil(`output that matches ${pattern}`, () => this.log.slice(from).match(pattern));
  }

  /** Resolves to `{ status, signal }`. */
  async waitForExit() {
    try {
      return await within(`${this.#name} to exit`, this.#closed);
    } catch (error) {
      this.killGroup();
      throw this.failure(error.message);
    }
  }

  /** An error that ends with the last of the output. */
  failure(message) {
    return new Error(`${message}\n--- output of ${this.#name} ---\n${this.log.slice(-12_000)}`);
  }
}
