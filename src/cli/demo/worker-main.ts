/** A worker of the demo. Its current folder is the demo's scratch folder. */
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { sha256 } from '../../store/sha256.js';
import { scriptedModel } from '../../testing/scripted-model.js';
import { defineTool } from '../../worker/index.js';
import { serveParent } from '../worker-child.js';
import { writeEntry } from './logbook.js';
import { coder, librarian, webReader } from './script.js';
import type { DemoWorkerSettings } from './stage.js';

const THINKING_MS = 400;

const CODER = {
  name: 'coder',
  description: 'Fixes failing tests.',
  instructions: 'Run the tests, fix the code, and run them again. Then answer briefly.',
  tools: ['Read', 'Edit', 'Bash'],
  shareIn: { allow: ['**'], gitignore: true },
};

const { model, holdStep, pageHost, sandbox } = JSON.parse(
  process.env.DELEGATE_DEMO ?? '',
) as DemoWorkerSettings;
const digests = new Set<string>();

/** Logs a request. The one at `holdStep` then stays in flight, so that the kill always lands in the same place. */
async function logRequest(request: string): Promise<void> {
  const digest = sha256(request);
  writeEntry('.', 'requests', { pid: process.pid, digest });
  if (digests.add(digest).size === holdStep) await new Promise(() => undefined);
}

const scripted = scriptedModel(async (request) => {
  await logRequest(JSON.stringify(request.messages));
  await sleep(THINKING_MS);
  if (request.tools.includes('Bash')) return coder(request);
  return request.tools.includes('WebFetch') ? webReader(request) : librarian(request);
});

// A real model's requests are logged as they leave this process.
const send = globalThis.fetch;
globalThis.fetch = async (url, init) => {
  if (typeof init?.body === 'string') await logRequest(init.body);
  return send(url, init);
};

await serveParent({
  providers: { scripted },
  defaultModel: model ?? 'scripted/demo',
  agents: [
    {
      name: 'librarian',
      description: 'Reads the files that it is given.',
      instructions: 'Read the files that you were given, a few at a time, then answer briefly.',
      tools: ['Glob', 'Read'],
      shareIn: { allow: ['docs/**'] },
    },
    {
      name: 'web-reader',
      description: 'Reads web pages, and can send mail.',
      instructions: 'Read the page that you are pointed to, then answer briefly.',
      tools: ['WebFetch', 'send_email'],
    },
    ...(sandbox ? [CODER] : []),
  ],
  sandbox: sandbox && { kind: sandbox },
  tools: {
    send_email: defineTool({
      description: 'Sends an email.',
      inputSchema: z.object({ to: z.string(), body: z.string() }),
      capabilities: ['mutate-external'],
      execute(mail) {
        writeEntry('.', 'outbox', mail);
        return 'Sent.';
      },
    }),
  },
  webFetch: { allowHosts: [pageHost] },
  store: resolve('store'),
  limits: { heartbeatTimeoutSeconds: 4, timeoutSeconds: 300 },
});
