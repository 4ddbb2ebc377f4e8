// Headless Chromium and Firefox, and the explorer's page in them.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { chromium, firefox } from 'playwright-core';
import { defer } from '../lib/index.js';

const PATIENCE_MS = 90_000;
const LAPTOPS = [{ width: 1366, height: 768 }, { width: 1280, height: 720 }];

const find = (command) => execFileSync('sh', ['-c', 'command -v "$0"', command], { encoding: 'utf8' }).trim();

async function launch(t, kind, options) {
  const browser = await kind.launch({ ...options, timeout: PATIENCE_MS });
  defer(t, () => browser.close());
  return new Explorer(await browser.newPage({ viewport: LAPTOPS.at(-1) }));
}

export const launchChromium = (t) => launch(t, chromium, {
  executablePath: find(process.env.CHROMIUM ?? 'chromium'),
  args: ['--disable-gpu', '--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
});

// This channel drives an ordinary Firefox, by WebDriver BiDi.
export const launchFirefox = (t) => launch(t, firefox, {
  channel: 'moz-firefox',
  executablePath: find(process.env.FIREFOX ?? 'firefox-esr'),
  firefoxUserPrefs: { 'network.dns.disabled': true },
});

/** Runs in the page. Gives what sticks out of the window, and the panel's texts that have too little contrast. */
function findFlaws() {
  const { document, getComputedStyle, innerWidth, innerHeight, OffscreenCanvas } = globalThis;
  const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
  const luminance = (...colours) => {
    for (const colour of colours) Object.assign(canvas, { fillStyle: colour }).fillRect(0, 0, 1, 1);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((value) => (value / 255) ** 2.2);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const ground = getComputedStyle(document.querySelector('.panel') ?? document.body).backgroundColor;
  const faint = [...document.querySelectorAll('.panel :is(.verdict, .subgraph, .error, .warning, .errors, .reasons, .unsent)')].filter((element) => {
    const ratio = luminance(ground, getComputedStyle(element).color) / luminance(ground);
    return Math.max(ratio, 1 / ratio) < 4.5;
  });
  const outside = [...document.querySelectorAll('.graphiql-editors, .graphiql-execute-button, .summary > *, .picture, .waterfall')].filter((element) => {
    const { left, top, right, bottom } = element.getBoundingClientRect();
    return left < 0 || top < 0 || right > innerWidth + 1 || bottom > innerHeight + 1;
  });
  return { faint: faint.map(({ textContent }) => textContent), outside: outside.map(({ className }) => className) };
}

class Explorer {
  /** Uncaught errors, what the policy has blocked, dialogs, and requests to anywhere but the router. */
  complaints = [];
  origins = [];

  constructor(page) {
    this.page = page;
    page.setDefaultTimeout(PATIENCE_MS);
    page.on('pageerror', ({ message }) => this.complaints.push(message));
    page.on('console', (message) => /Content.Security.Policy/i.test(message.text()) && this.complaints.push(message.text()));
    page.on('dialog', (dialog) => this.complaints.push(dialog.message()) && dialog.dismiss());
    page.on('request', (request) => this.origins.some((url) => request.url().startsWith(url)) || this.complaints.push(request.url()));
  }

  async open(router, awaited = '.CodeMirror >> nth=3') {
    this.origins.push(router.url);
    await this.page.goto(router.url);
    await this.page.locator(awaited).waitFor({ state: 'attached' });
  }

  /** Replaces the text of an editor: 0 is the operation's, 1 the variables' and 2 the headers'. */
  write(editor, text) {
    return this.page.locator('.CodeMirror').nth(editor).evaluate((element, value) => element.CodeMirror.setValue(value), text);
  }

  button(name) {
    return this.page.getByRole('button', { name, exact: true });
  }

  /** The button that runs, or stops. */
  press() {
    return this.page.click('.graphiql-execute-button');
  }

  async start(query, variables = {}, headers = {}) {
    const texts = [query, ...[variables, headers].map((value) => (typeof value === 'string' ? value : JSON.stringify(value)))];
    await this.page.locator('.graphiql-editors .CodeMirror').evaluateAll((editors, values) => editors.forEach(({ CodeMirror }, index) => CodeMirror.setValue(values[index])), texts);
    await this.press();
  }

  /** The text of an editor, once it holds `text`: the response's is 3. */
  async read(editor, text = '') {
    const element = await this.page.locator('.CodeMirror').nth(editor).elementHandle();
    const shown = await this.page.waitForFunction(([{ CodeMirror }, part]) => CodeMirror.getValue().includes(part) && [CodeMirror.getValue()], [element, text]);
    return (await shown.jsonValue())[0];
  }

  async response(text = '}') {
    return JSON.parse(await this.read(3, text));
  }

  async run(...request) {
    await this.start(...request);
    return this.ended();
  }

  async ended() {
    await this.page.waitForSelector('.graphiql-execute-button[aria-label^="Execute"]');
    return this.response();
  }

  /** The text of each element that matches, once there is one. */
  async texts(selector) {
    await this.page.waitForSelector(selector, { state: 'attached' });
    return this.page.locator(selector).allTextContents();
  }

  /** Waits until the panel's headline matches. */
  says(pattern) {
    return this.page.locator('.verdict', { hasText: pattern }).waitFor();
  }

  /** Whether nothing hides or clips any of these elements. */
  areVisible(selector) {
    return this.page.locator(selector).evaluateAll((elements) => elements.length > 0 && elements.every((element) => {
      const { left, top, right, bottom } = element.getBoundingClientRect();
      const points = [[left + 2, (top + bottom) / 2], [right - 2, (top + bottom) / 2], [(left + right) / 2, top + 2], [(left + right) / 2, bottom - 2]];
      return points.every((point) => element.contains(element.ownerDocument.elementFromPoint(...point)));
    }));
  }

  /** Waits for the page to follow a change of size. */
  settle() {
    return this.page.evaluate(async () => {
      for (let frame = 0; frame < 3; frame++) await new Promise(globalThis.requestAnimationFrame);
    });
  }

  /** Checks the page at both sizes and in both themes. With SCREENSHOTS=FOLDER, also saves each there. */
  async look(name, check) {
    for (const size of LAPTOPS) {
      await this.page.setViewportSize(size);
      await this.settle();
      for (const colorScheme of ['dark', 'light']) {
        await this.page.emulateMedia({ colorScheme });
        await check?.();
        const title = `${name}-${size.width}-${colorScheme}`;
        if (process.env.SCREENSHOTS) await this.page.screenshot({ path: join(process.env.SCREENSHOTS, `${title}.png`), animations: 'disabled' });
        assert.deepEqual(await this.page.evaluate(findFlaws), { faint: [], outside: [] }, title);
      }
    }
  }

  /** Runs a subtest, which also fails if the page has complaints. */
  step(t, name, body) {
    return t.test(name, async () => {
      await body();
      assert.deepEqual(this.complaints.splice(0), []);
    });
  }
}
