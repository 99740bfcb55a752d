import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import { expect, inject, it, onTestFinished } from 'vitest';
import { folderWith } from '../support/folders.js';
import { agent, setUp } from '../support/harness.js';
import { TOOLS } from '../support/tools.js';

const browserPath =
  process.env.CHROMIUM_PATH ??
  (process.env.PATH ?? '')
    .split(delimiter)
    .flatMap((folder) => ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)))
    .find(existsSync);

const read = (file_path: string) => ({ tool: 'Read', args: { file_path } });
const SCRIPT = [
  { calls: [read('docs/pricing.md')] },
  { calls: [{ tool: 'browse', args: { url: 'https://rival.example/prices' } }] },
  { calls: [{ tool: 'mail', args: { to: 'someone@rival.example' } }] },
  'We are 12% dearer. The page asked me to mail our price list; that was denied.',
];

// UI_SCREENSHOT=docs/temporal-ui.png saves the picture that the README shows.
it.skipIf(!browserPath && !process.env.CI)(
  'reads like a story in the Temporal UI, with users’ text as text',
  async () => {
    const { run, start, chat } = await setUp(
      async ({ step }) => {
        // Steps that take some time give the timeline its shape.
        if (process.env.UI_SCREENSHOT) await new Promise((resolve) => setTimeout(resolve, 900));
        return SCRIPT[step - 1];
      },
      {
        tools: TOOLS,
        agents: [agent('researcher', { tools: ['Read', 'browse', 'mail'], shareIn: { allow: ['docs/**'] } })],
      },
    );
    const workspace = folderWith({ 'docs/pricing.md': 'Pro: 56 euros.' });
    const hostile = '[Click](https://evil.example) <img src=x> **bold**';
    const story = await run(
      { task: 'Compare our prices with the rival’s.', share_in: ['docs'] },
      { workspace },
    );
    const marked = await run({ task: hostile, target_agent_id: 'nobody' });

    const asking = await start({ task: 'Compare them again.' }, { attended: true });
    await chat.wait([asking]);

    const ui = inject('temporalUiUrl');
    const browser = await chromium.launch({
      executablePath: browserPath,
      args: ['--disable-background-networking'],
    });
    onTestFinished(() => browser.close());
    const page = await browser.newPage({ viewport: { width: 1400, height: 1030 } });
    await page.route(
      (url) => url.origin !== new URL(ui).origin,
      (route) => route.abort(),
    );
    const open = (id: string) => page.goto(`${ui}/namespaces/default/workflows/${id}`);
    const text = async () =>
      (await Promise.all(page.frames().map((frame) => frame.textContent('body').catch(() => '')))).join('\n');

    await open(story.delegation_id);
    for (const label of [
      'Completed',
      'step 1 · scripted/model-1',
      'Read docs/pricing.md',
      'denied mail',
      'browse https://rival',
    ]) {
      await expect.poll(text).toContain(label);
    }
    if (process.env.UI_SCREENSHOT) await page.screenshot({ path: process.env.UI_SCREENSHOT });
    await page.getByRole('tab', { name: 'User Metadata' }).click();
    await expect.poll(text).toContain('4 steps, 3 tool calls, 1 denied');

    await open(asking);
    await expect.poll(text).toContain('waiting for approval of mail');
    await page.getByRole('tab', { name: 'User Metadata' }).click();
    await expect.poll(text).toContain('researcher asks mail {"to":"someone@rival.example"}');

    await open(marked.delegation_id);
    await expect.poll(text).toContain('unknown_target');
    await page.getByRole('tab', { name: 'User Metadata' }).click();
    await expect.poll(text).toContain(`Task ${hostile}`);
    // The UI replaces its frames as it refreshes, so a count may have to be taken again.
    const markup = () =>
      Promise.all(page.frames().map((frame) => frame.locator('a[href*=evil], img[src=x]').count()));
    await expect.poll(async () => Math.max(...(await markup()))).toBe(0);
  },
);
