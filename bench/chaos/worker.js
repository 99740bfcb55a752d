import { createWorker } from 'durable-delegate/worker';
import { joinParent } from '../support/child.js';
import { LIMITS } from './limits.js';
import { AGENTS } from './story.js';

const { settings, callParent } = joinParent();
const agents = AGENTS.slice(0, settings.release + 1);

/** A tool's effect is its entry in the parent's log, which no kill can reach. `at` is when the tool began. */
const tool = (kind, declaration) => ({
  description: `Runs the ${kind} of an order.`,
  inputSchema: { type: 'object', properties: { order: { type: 'string' } }, required: ['order'] },
  taints: false,
  requiresApproval: false,
  ...declaration,
  execute: ({ order }, { idempotencyKey: key, delegationId: delegation_id, grant }) =>
    callParent('report', { at: Date.now(), kind, order, key, delegation_id, grant_ref: grant?.grant_ref }),
});
const lookup = tool('lookup', { capabilities: ['fixed-connector-read'], idempotent: true });
const charge = tool('charge', {
  capabilities: ['mutate-external'],
  idempotent: false,
  requiresApproval: true,
});

const providerEntry = (name) => ({
  baseUrl: settings.providerUrl,
  headers: { 'x-pid': String(process.pid), 'x-provider': name },
});

const worker = await createWorker(
  {
    providers: Object.fromEntries(agents.map(({ provider }) => [provider, providerEntry(provider)])),
    agents: agents.map(({ name, provider, chargeTool }) => ({
      name,
      description: 'Settles orders.',
      instructions: 'Settle the order.',
      model: `${provider}/model`,
      tools: ['Read', 'Write', 'lookup', chargeTool],
      delegates: [name],
      shareIn: { allow: ['orders/**', 'invoices/**'] },
    })),
    tools: { lookup, ...Object.fromEntries(agents.map(({ chargeTool }) => [chargeTool, charge])) },
    store: settings.store,
    limits: LIMITS,
  },
  { address: settings.address },
);
await callParent('ready');
await worker.run();
process.exit();
