/** Runs the command `delegate serve` in this process, which never outlives its parent. */
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { joinParent } from '../support/child.js';
import { until } from '../support/flow.js';
import { API_KEY, WEBHOOK_SECRET } from './http.js';

const { settings, callParent } = joinParent();
const serve = {
  keys: [{ key: API_KEY }],
  webhooks: { webhook: { url: `${settings.webhookUrl}/${process.pid}`, secret: WEBHOOK_SECRET } },
};
process.chdir(settings.folder);
await writeFile('delegate.config.mjs', `export default ${JSON.stringify({ store: settings.store, serve })};`);

const probe = createServer();
await once(probe.listen(0, '127.0.0.1'), 'listening');
const { port } = probe.address();
await once(probe.close(), 'close');

process.env.DELEGATE_ID_SECRET = 'chaos';
process.argv.splice(2, Infinity, 'serve', `--port=${port}`, `--address=${settings.address}`);
// The command prints "ready" once it has subscribed its webhooks.
let printed = '';
process.stdout.write = (text) => Boolean((printed += text));
void import('../../dist/cli/main.js');
await until('the HTTP API', () => /^ready$/m.test(printed));
await callParent('listening', { url: `http://127.0.0.1:${port}` });
await callParent('ready');
