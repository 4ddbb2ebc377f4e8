// Headless Chromium, and the explorer's page in it.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { defer } from '../lib/index.js';

const PATIENCE_MS = 90_000;

export async function launchBrowser(t) {
  const browser = await chromium.launch({
    executablePath: execFileSync('sh', ['-c', 'command -v "${CHROMIUM:-chromium}"'], { encoding: 'utf8' }).trim(),
    args: ['--disable-gpu', '--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
    timeout: PATIENCE_MS,
  });
  defer(t, () => browser.close());
  return browser;
}

class Explorer {
  /** Uncaught errors, what the policy has blocked, dialogs, and requests to anywhere but the router. */
  complaints = [];

  constructor(page) {
    this.page = page;
    page.setDefaultTimeout(PATIENCE_MS);
    page.on('pageerror', ({ message }) => this.complaints.push(message));
    page.on('console', (message) => /Content.Security.Policy/i.test(message.text()) && this.complaints.push(message.text()));
    page.on('dialog', (dialog) => this.complaints.push(dialog.message()) && dialog.dismiss());
    page.on('request', (request) => request.url().startsWith(this.url) || this.complaints.push(request.url()));
  }

  async open(router) {
    this.url = router.url;
    await this.page.goto(this.url);
    await this.page.waitForSelector('.result-window .CodeMirror');
  }

  /** Replaces the text of an editor: 0 is the operation's, 1 the variables' and 2 the headers'. */
  write(editor, text) {
    return this.page.locator('.CodeMirror').nth(editor).evaluate((element, value) => element.CodeMirror.setValue(value), text);
  }

  async start(query, variables = {}, headers = {}) {
    for (const [editor, text] of [query, JSON.stringify(variables), JSON.stringify(headers)].entries()) await this.write(editor, text);
    // GraphiQL parses an operation only a moment after its last change.
    const editor = await this.page.locator('.CodeMirror').first().elementHandle();
    await this.page.waitForFunction(([{ CodeMirror }, text]) => CodeMirror.documentAST?.loc.source.body === text, [editor, query]);
    await this.page.getByRole('button', { name: /^Execute query/ }).click();
  }

  /** The response that the page shows, once it holds `text`. */
  async response(text = '}') {
    const editor = await this.page.locator('.result-window .CodeMirror').elementHandle();
    const shown = await this.page.waitForFunction(([{ CodeMirror }, part]) => CodeMirror.getValue().includes(part) && CodeMirror.getValue(), [editor, text]);
    return JSON.parse(await shown.jsonValue());
  }

  async run(...request) {
    await this.start(...request);
    return this.response();
  }

  /** The text of each element that matches, once there is one. */
  async texts(selector) {
    await this.page.waitForSelector(selector, { state: 'attached' });
    return this.page.locator(selector).allTextContents();
  }

  /** With SCREENSHOTS=FOLDER, saves the page there in light and in dark. */
  async screenshot(name) {
    for (const colorScheme of process.env.SCREENSHOTS ? ['dark', 'light'] : []) {
      await this.page.emulateMedia({ colorScheme });
      await this.page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${colorScheme}.png`), animations: 'disabled' });
    }
  }

  assertNoComplaints() {
    assert.deepEqual(this.complaints.splice(0), []);
  }
}

export async function newExplorer(browser) {
  return new Explorer(await browser.newPage({ viewport: { width: 1280, height: 800 } }));
}
